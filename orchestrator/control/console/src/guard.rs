//! What every request passes before it reaches a route, and every response on its way out.

use crate::app::{App, Visitor};
use crate::auth::is_same_secret;
use crate::backend::Client;
use crate::problem::{Problem, Result};
use crate::views::{self, Viewer};
use axum::Json;
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::header::{self, HeaderName, HeaderValue};
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Redirect, Response};
use governor::DefaultKeyedRateLimiter;
use healhost_base::text::one_line;
use healhost_net::server::Peer;
use std::sync::Arc;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout_at;

const MAX_BODY_BYTES: usize = 64 << 10;
/// Beyond this many, a rate limit forgets those who have been quiet.
const MAX_LIMITED_KEYS: usize = 10_000;
const CSRF_HEADER: &str = "x-csrf-token";

const SECURITY_HEADERS: [(&str, &str); 7] = [
    (
        "content-security-policy",
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; \
         connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    ("referrer-policy", "no-referrer"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// A route can set one of these itself.
pub async fn with_security_headers(mut response: Response) -> Response {
    for (name, value) in SECURITY_HEADERS {
        let entry = response.headers_mut().entry(HeaderName::from_static(name));
        entry.or_insert(HeaderValue::from_static(value));
    }
    response
}

pub async fn guard(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let is_json = request.uri().path().starts_with("/api/");
    let wanted = (request.method() == Method::GET).then(|| request.uri().to_string());
    let mut visitor = None;
    let mut response = match admit(&app, request, &mut visitor).await {
        Ok((request, _turn)) => next.run(request).await,
        Err(problem) => problem.into_response(),
    };
    if response.status().is_client_error() || response.status().is_server_error() {
        let (parts, body) = response.into_parts();
        let problem = match parts.extensions.get::<Problem>() {
            Some(problem) => problem.clone(),
            // axum's own refusals, as of a malformed form, are plain text.
            None => {
                let text = to_bytes(body, MAX_BODY_BYTES).await.unwrap_or_default();
                Problem::new(parts.status, one_line(&String::from_utf8_lossy(&text), 300))
            }
        };
        response = explain(problem, visitor.as_ref(), is_json, wanted);
        let allowed = parts.headers.get(header::ALLOW).cloned();
        (response.headers_mut()).extend(allowed.map(|it| (header::ALLOW, it)));
    }
    if app.auth.is_https {
        let year = HeaderValue::from_static("max-age=31536000");
        (response.headers_mut()).insert(header::STRICT_TRANSPORT_SECURITY, year);
    }
    response
}

/// Returns the request with its [`Visitor`], if it has one, and that one's turn. `found` gets the
/// visitor too, for an error page.
async fn admit(
    app: &App,
    request: Request,
    found: &mut Option<Visitor>,
) -> Result<(Request, Option<OwnedSemaphorePermit>)> {
    let (mut parts, body) = request.into_parts();
    let peer = parts.extensions.get::<Peer>().cloned();
    let peer = peer.ok_or_else(|| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "no peer"))?;
    let is_change = !matches!(parts.method, Method::GET | Method::HEAD);
    let credential = app.auth.credential(&parts.headers);
    match &credential {
        Some(known) if is_change => limit(&app.limits.changes, known.person().to_string())?,
        Some(known) => limit(&app.limits.reads, known.person().to_string())?,
        None => limit(&app.limits.anonymous, peer.network.to_string())?,
    }
    let body = match timeout_at(peer.read_deadline(), to_bytes(body, MAX_BODY_BYTES)).await {
        Ok(Ok(body)) => body,
        _ => {
            let why = "the request is too large, or was too slow";
            return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, why));
        }
    };
    let mut turn = None;
    if let Some(credential) = credential {
        let begun = app
            .limits
            .begin_request(&credential.person().to_string())
            .await;
        turn = Some(begun.ok_or_else(too_many)?);
        let csrf = credential.csrf().map(str::to_owned);
        if let Some(expected) = csrf.as_ref().filter(|_| is_change) {
            require_own_page(&parts.headers, &body, expected)?;
        }
        // These routes must work while the provider is down.
        let is_sign_in = parts.uri.path().starts_with("/sign-");
        if !is_sign_in && let Some(standing) = app.auth.standing(&credential).await? {
            *found = Some(Visitor {
                api: Client::new(standing.caller, app.calls.clone()),
                csrf,
                lacks_rights: standing.is_partial,
            });
        }
    }
    if let Some(visitor) = found {
        // Anyone can sign in, so the connections of others must still give way to new ones.
        if is_change || visitor.api.caller.sees_host() {
            peer.mark_authenticated();
        }
        parts.extensions.insert(visitor.clone());
    }
    Ok((Request::from_parts(parts, Body::from(body)), turn))
}

fn limit(limiter: &DefaultKeyedRateLimiter<String>, key: String) -> Result<()> {
    if limiter.len() > MAX_LIMITED_KEYS {
        limiter.retain_recent();
    }
    limiter.check_key(&key).map_err(|_| too_many())
}

fn too_many() -> Problem {
    let why = "there have been too many requests; wait a minute";
    Problem::new(StatusCode::TOO_MANY_REQUESTS, why)
}

/// A browser sends the cookie with another site's form too. Only the console's own pages have the
/// session's token, and browsers also say where a request comes from.
fn require_own_page(headers: &header::HeaderMap, body: &[u8], expected: &str) -> Result<()> {
    let is_foreign = (headers.get("sec-fetch-site")).is_some_and(|site| site != "same-origin");
    let in_header = headers.get(CSRF_HEADER).and_then(|it| it.to_str().ok());
    let in_form = url::form_urlencoded::parse(body).find(|(name, _)| name == "csrf");
    let given = in_header.or(in_form.as_ref().map(|(_, value)| &**value));
    if is_foreign || !given.is_some_and(|given| is_same_secret(given, expected)) {
        let why = "the request did not come from a page of this session; reload the page";
        return Err(Problem::new(StatusCode::FORBIDDEN, why));
    }
    Ok(())
}

/// `wanted` is the address to come back to after signing in.
fn explain(
    mut problem: Problem,
    visitor: Option<&Visitor>,
    is_json: bool,
    wanted: Option<String>,
) -> Response {
    if problem.status == StatusCode::INTERNAL_SERVER_ERROR {
        tracing::error!("console: {}", one_line(&problem.message, 1000));
        if !visitor.is_some_and(|it| it.api.caller.sees_host()) {
            problem.message = "the host met a fault, which its operator can look up".to_owned();
        }
    } else if problem.message.is_empty() {
        problem.message = problem.status.to_string().to_lowercase();
    }
    let Problem { status, message } = problem;
    let mut response = if is_json {
        (status, Json(crate::json::Failure { error: message })).into_response()
    } else if let Some(next) = wanted.filter(|_| status == StatusCode::UNAUTHORIZED) {
        return Redirect::to(&views::href("/sign-in", [("next", &*next)])).into_response();
    } else {
        let viewer = visitor.map(Viewer::from);
        let page = views::error_page(viewer.as_ref(), status, &message);
        (status, Html(page.into_string())).into_response()
    };
    let advice = match status {
        StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
        StatusCode::TOO_MANY_REQUESTS => Some((header::RETRY_AFTER, "60")),
        _ => None,
    };
    let advice = advice.map(|(name, value)| (name, HeaderValue::from_static(value)));
    response.headers_mut().extend(advice);
    response
}
