//! The route for a forge's webhooks. Nothing is parsed before its sender is verified.

use super::body::{BUSY, BodyError, BodyReader, BufferedBody};
use super::forge_headers;
use super::handler::call_watcher;
use super::webhook_secret::WebhookSecret;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use axum::{Extension, Router};
use healhost_base::text::one_line;
use healhost_net::server::Peer;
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
/// GitLab's event.
const PIPELINE: &str = "Pipeline Hook";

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

#[derive(Deserialize)]
struct ForgejoPayload {
    run: Payload,
}

/// GitLab's payload.
#[derive(Deserialize)]
struct PipelinePayload {
    object_attributes: Pipeline,
    project: Project,
}

#[derive(Deserialize)]
struct Pipeline {
    status: String,
}

#[derive(Deserialize)]
struct Project {
    path_with_namespace: String,
}

struct Webhook {
    /// Empty if webhooks are off.
    secrets: Vec<WebhookSecret>,
    bodies: BodyReader,
    deliveries: mpsc::Sender<Delivery>,
}

pub fn routes(secrets: Vec<WebhookSecret>, deliveries: mpsc::Sender<Delivery>) -> Router {
    let webhook = Webhook {
        secrets,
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
    if webhook.secrets.is_empty() {
        return Err(NO_ROUTE);
    }
    let event = forge_headers::event(&headers);
    let is_wanted = matches!(
        event,
        Some("workflow_run" | "check_run" | "status" | PIPELINE)
    ) || is_forgejos_run(event);
    let read = webhook.read(&headers, body, is_wanted, &peer);
    let (body, are_proven) = read.await.map_err(|cause| match cause {
        BodyError::TooLarge(_) => TOO_LARGE,
        other => other.text_response(),
    })?;
    match event.ok_or(NO_EVENT)? {
        "ping" => return Ok(TextResponse(StatusCode::OK, "pong")),
        _ if !is_wanted => return Ok(IGNORED),
        _ => {}
    }
    let body_sha256 = hex::encode(Sha256::digest(&body.bytes));
    let Some(repo) = ended_in(body, event)? else {
        return Ok(IGNORED);
    };
    let mut secrets = webhook.secrets.iter().zip(are_proven);
    if !secrets.any(|(secret, is_proven)| is_proven && secret.speaks_for(&repo)) {
        return Ok(NOT_WATCHED);
    }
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

impl Webhook {
    /// The body, and for each secret whether the sender has it. It has at least one.
    async fn read(
        &self,
        headers: &HeaderMap,
        body: Body,
        is_kept: bool,
        peer: &Peer,
    ) -> Result<(BufferedBody, Vec<bool>), BodyError> {
        let secrets = self.secrets.iter();
        let are_shown: Vec<_> = secrets.clone().map(|it| it.is_shown_in(headers)).collect();
        if are_shown.contains(&true) {
            return Ok((self.bodies.read(body, peer).await?, are_shown));
        }
        let macs = secrets.map(|it| it.expected_mac(headers)).collect();
        (self.bodies.read_signed_by_any(body, macs, is_kept, peer)).await
    }
}

/// Forgejo has an event for each way in which a run can end.
fn is_forgejos_run(event: Option<&str>) -> bool {
    event.is_some_and(|event| event.starts_with("action_run_"))
}

/// The repository, if the event says that something has ended there.
fn ended_in(mut body: BufferedBody, event: Option<&str>) -> Result<Option<String>, TextResponse> {
    // GitHub's default content type is a form with the JSON in one field.
    if let Some(form) = body.bytes.strip_prefix(b"payload=") {
        let spaced = form.iter().map(|&b| if b == b'+' { b' ' } else { b });
        body.bytes = spaced.collect();
        body.bytes = percent_encoding::percent_decode(&body.bytes).collect();
    }
    let (repo, has_ended) = if event == Some(PIPELINE) {
        let payload: PipelinePayload =
            serde_json::from_slice(&body.bytes).map_err(|_| MALFORMED)?;
        let status = &*payload.object_attributes.status;
        let has_ended = matches!(status, "success" | "failed" | "canceled" | "manual");
        (payload.project.path_with_namespace, has_ended)
    } else if is_forgejos_run(event) {
        let payload: ForgejoPayload = serde_json::from_slice(&body.bytes).map_err(|_| MALFORMED)?;
        (payload.run.repository.full_name, true)
    } else {
        let payload: Payload = serde_json::from_slice(&body.bytes).map_err(|_| MALFORMED)?;
        let has_ended = match event {
            Some("status") => payload.state.is_some_and(|state| state != "pending"),
            _ => payload.action.is_some_and(|action| action == "completed"),
        };
        (payload.repository.full_name, has_ended)
    };
    if !(1..=MAX_REPO).contains(&repo.len()) || !repo.bytes().all(|b| b.is_ascii_graphic()) {
        return Err(MALFORMED);
    }
    Ok(has_ended.then_some(repo))
}
