//! The routes by which a session starts and ends.

use crate::app::App;
use crate::problem::{Problem, Result};
use crate::views;
use axum::Router;
use axum::extract::{Path, Query, State};
use axum::http::header::SET_COOKIE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{AppendHeaders, Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use serde::Deserialize;
use std::sync::Arc;

const MAX_NEXT_BYTES: usize = 1000;

#[derive(Deserialize)]
struct Next {
    #[serde(default)]
    next: String,
}

#[derive(Deserialize)]
struct Callback {
    code: Option<String>,
    #[serde(default)]
    state: String,
}

pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/sign-in", get(choose))
        .route("/sign-in/with/{provider}", get(begin))
        .route("/sign-in/callback", get(finish))
        // A preview of the link must not use it up.
        .route("/sign-in/link", get(open_link).head(StatusCode::OK))
        .route("/sign-out", post(sign_out))
}

async fn choose(State(app): State<Arc<App>>, Query(next): Query<Next>) -> Html<String> {
    let labels: Vec<_> = app.auth.providers.iter().map(|it| &*it.label).collect();
    Html(views::sign_in_page(&labels, own_page(&next.next)).into_string())
}

async fn begin(
    State(app): State<Arc<App>>,
    headers: HeaderMap,
    Path(provider): Path<usize>,
    Query(next): Query<Next>,
) -> Result<Response> {
    let (url, cookie) = app
        .auth
        .begin(&headers, provider, own_page(&next.next).to_owned())
        .await?;
    Ok(redirect(&url, Some(cookie)))
}

async fn finish(
    State(app): State<Arc<App>>,
    headers: HeaderMap,
    Query(callback): Query<Callback>,
) -> Result<Response> {
    let denied = || Problem::new(StatusCode::FORBIDDEN, "the sign-in was cancelled or denied");
    let code = callback.code.ok_or_else(denied)?;
    let (next, cookie) = app.auth.finish(&headers, &callback.state, code).await?;
    Ok(redirect(&next, Some(cookie)))
}

async fn open_link(State(app): State<Arc<App>>, Query(link): Query<Callback>) -> Result<Response> {
    let cookie = app.auth.open_link(&link.code.unwrap_or_default())?;
    Ok(redirect("/", Some(cookie)))
}

async fn sign_out(State(app): State<Arc<App>>, headers: HeaderMap) -> Response {
    redirect("/sign-in", app.auth.sign_out(&headers))
}

fn redirect(to: &str, cookie: Option<String>) -> Response {
    let cookie = AppendHeaders(cookie.map(|cookie| (SET_COOKIE, cookie)));
    (cookie, Redirect::to(to)).into_response()
}

/// The address to go on to, unless a browser would read it as another site's.
pub fn own_page(next: &str) -> &str {
    let is_plain = |byte: u8| byte.is_ascii_graphic() && byte != b'\\';
    let is_own = next.starts_with('/') && !next.starts_with("//") && next.bytes().all(is_plain);
    if is_own && next.len() <= MAX_NEXT_BYTES {
        next
    } else {
        "/"
    }
}
