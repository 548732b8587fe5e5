//! The headers of each forge's webhooks. Nothing else in the listener depends on the forge.

use super::body::header;
use axum::http::HeaderMap;

struct Names {
    event: &'static str,
    delivery: &'static str,
    signature: &'static str,
    /// What comes before the signature's hex digits.
    signature_prefix: &'static str,
}

/// Gitea sends GitHub's headers as well as its own, so the first that is present is used.
const FORGES: [Names; 2] = [
    Names {
        event: "x-github-event",
        delivery: "x-github-delivery",
        signature: "x-hub-signature-256",
        signature_prefix: "sha256=",
    },
    Names {
        event: "x-gitea-event",
        delivery: "x-gitea-delivery",
        signature: "x-gitea-signature",
        signature_prefix: "",
    },
];

pub fn event(headers: &HeaderMap) -> Option<&str> {
    FORGES.iter().find_map(|names| header(headers, names.event))
}

pub fn delivery_id(headers: &HeaderMap) -> Option<&str> {
    FORGES
        .iter()
        .find_map(|names| header(headers, names.delivery))
}

/// The HMAC-SHA256 that the sender gives for the body.
pub fn signature(headers: &HeaderMap) -> Option<Vec<u8>> {
    let (value, prefix) = FORGES
        .iter()
        .find_map(|names| Some((header(headers, names.signature)?, names.signature_prefix)))?;
    hex::decode(value.strip_prefix(prefix)?).ok()
}
