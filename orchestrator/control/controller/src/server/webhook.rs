//! The route for a forge's webhooks. Nothing is parsed before its signature is verified.

use super::body::{BUSY, BodyError, BodyReader, BufferedBody};
use super::connection_limit::Peer;
use super::forge_headers;
use super::handler::call_watcher;
use aws_lc_rs::hmac;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use axum::{Extension, Router};
use healhost_base::text::one_line;
use healhost_net::server::{NO_ROUTE, TextResponse, method_not_allowed};
use serde::Deserialize;
use sha2::{Digest, Sha256};
use std::sync::Arc;
use tokio::sync::{mpsc, oneshot};

/// The most that GitHub sends.
pub(super) const MAX_BODY: usize = 25 << 20;
/// For all the bodies that are being read.
const MAX_SHARED_MEMORY: usize = 64 << 20;
const MAX_ID: usize = 100;
const MAX_REPO: usize = 256;

const IGNORED: TextResponse = TextResponse(StatusCode::ACCEPTED, "ignored: no run has ended");
const TOO_LARGE: TextResponse =
    TextResponse(StatusCode::PAYLOAD_TOO_LARGE, "the body is over 25 MiB");
const MALFORMED: TextResponse =
    TextResponse(StatusCode::BAD_REQUEST, "the payload names no repository");
const NO_EVENT: TextResponse = TextResponse(StatusCode::BAD_REQUEST, "no header names the event");
const NO_DELIVERY: TextResponse =
    TextResponse(StatusCode::BAD_REQUEST, "no header names the delivery");
const NOT_WATCHED: TextResponse = TextResponse(
    StatusCode::ACCEPTED,
    "ignored: the repository is not watched",
);

/// A verified webhook, which says that a run has ended in `repo`.
#[derive(Debug)]
pub struct Delivery {
    /// The forge's name for it. The signature does not cover this, so a replay can change it.
    pub id: String,
    pub body_sha256: String,
    /// As `owner/name`.
    pub repo: String,
    pub answer: oneshot::Sender<Receipt>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Receipt {
    Accepted,
    Duplicate,
    NotWatched,
}

#[derive(Deserialize)]
struct Payload {
    action: Option<String>,
    state: Option<String>,
    repository: Repository,
}

#[derive(Deserialize)]
struct Repository {
    full_name: String,
}

struct Webhook {
    /// Absent if webhooks are off.
    key: Option<hmac::Key>,
    bodies: BodyReader,
    deliveries: mpsc::Sender<Delivery>,
}

pub fn routes(secret: Option<&str>, deliveries: mpsc::Sender<Delivery>) -> Router {
    let webhook = Webhook {
        key: secret.map(|secret| hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes())),
        bodies: BodyReader::new(MAX_BODY, MAX_SHARED_MEMORY),
        deliveries,
    };
    Router::new()
        .route(
            "/v1/webhooks/forge",
            post(receive).fallback(method_not_allowed("POST")),
        )
        .with_state(Arc::new(webhook))
}

async fn receive(
    State(webhook): State<Arc<Webhook>>,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
    body: Body,
) -> Result<TextResponse, TextResponse> {
    let key = webhook.key.as_ref().ok_or(NO_ROUTE)?;
    let event = forge_headers::event(&headers);
    let is_wanted = matches!(event, Some("workflow_run" | "status"));
    let signature = forge_headers::signature(&headers).unwrap_or_default();
    let body = webhook
        .bodies
        .read_signed(body, key, &signature, is_wanted, &peer);
    let body = body.await.map_err(|cause| match cause {
        BodyError::TooLarge(_) => TOO_LARGE,
        other => other.text_response(),
    })?;
    match event.ok_or(NO_EVENT)? {
        "ping" => return Ok(TextResponse(StatusCode::OK, "pong")),
        _ if !is_wanted => return Ok(IGNORED),
        _ => {}
    }
    let body_sha256 = hex::encode(Sha256::digest(&body.bytes));
    let Some(repo) = ended_in(body, event == Some("status"))? else {
        return Ok(IGNORED);
    };
    let id = forge_headers::delivery_id(&headers).ok_or(NO_DELIVERY)?;
    let delivery = |answer| Delivery {
        id: one_line(id, MAX_ID),
        body_sha256,
        repo,
        answer,
    };
    let receipt = call_watcher(&webhook.deliveries, delivery).await;
    Ok(match receipt.ok_or(BUSY)? {
        Receipt::Accepted => TextResponse(StatusCode::ACCEPTED, "accepted"),
        Receipt::Duplicate => TextResponse(StatusCode::OK, "already received"),
        Receipt::NotWatched => NOT_WATCHED,
    })
}

/// The repository, if the event says that something has ended there.
fn ended_in(mut body: BufferedBody, is_status: bool) -> Result<Option<String>, TextResponse> {
    // GitHub's default content type is a form with the JSON in one field.
    if let Some(form) = body.bytes.strip_prefix(b"payload=") {
        let spaced = form.iter().map(|&b| if b == b'+' { b' ' } else { b });
        body.bytes = spaced.collect();
        body.bytes = percent_encoding::percent_decode(&body.bytes).collect();
    }
    let payload: Payload = serde_json::from_slice(&body.bytes).map_err(|_| MALFORMED)?;
    let repo = payload.repository.full_name;
    if !(1..=MAX_REPO).contains(&repo.len()) || !repo.bytes().all(|b| b.is_ascii_graphic()) {
        return Err(MALFORMED);
    }
    let has_ended = if is_status {
        payload.state.is_some_and(|state| state != "pending")
    } else {
        payload.action.is_some_and(|action| action == "completed")
    };
    Ok(has_ended.then_some(repo))
}
