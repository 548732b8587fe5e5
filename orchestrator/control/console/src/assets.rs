//! The files that pages load. They are in the program, and nothing comes from elsewhere.

use axum::Router;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::routing::get;
use healhost_base::sha256;
use std::sync::LazyLock;

pub const STYLE: &str = include_str!("../assets/console.css");

const FILES: [(&str, &str, &str); 3] = [
    ("console.css", "text/css; charset=utf-8", STYLE),
    (
        "console.js",
        "text/javascript; charset=utf-8",
        include_str!("../assets/console.js"),
    ),
    (
        "icon.svg",
        "image/svg+xml",
        include_str!("../assets/icon.svg"),
    ),
];

/// The address changes with the files, so that a browser may keep them for good.
pub fn url(name: &str) -> String {
    static VERSION: LazyLock<String> =
        LazyLock::new(|| sha256(FILES.map(|(.., text)| text).concat().as_bytes()));
    format!("/assets/{name}?v={}", &VERSION[..12])
}

pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    FILES
        .into_iter()
        .fold(Router::new(), |router, (name, kind, text)| {
            let headers = [
                (CONTENT_TYPE, kind),
                (CACHE_CONTROL, "max-age=31536000, immutable"),
            ];
            router.route(&format!("/assets/{name}"), get((headers, text)))
        })
}
