//! A forge's deliveries. Nothing is parsed until its signature holds.

use super::body::{BUSY, Bodies, Held, Unread, header};
use super::connection_limit::Visit;
use super::{Answer, hand_over};
use aws_lc_rs::hmac;
use healhost_base::text::one_line;
use hyper::body::Incoming;
use hyper::{HeaderMap, Request, StatusCode};
use serde::Deserialize;
use sha2::{Digest, Sha256};
use tokio::sync::{mpsc, oneshot};

/// The most that GitHub sends.
pub(super) const MAX_BODY: usize = 25 << 20;
/// For all the bodies that are being read.
const MAX_MEMORY: usize = 64 << 20;
const MAX_ID: usize = 100;
const MAX_REPO: usize = 256;

const IGNORED: Answer = (StatusCode::ACCEPTED, "ignored: no run has ended");
const TOO_LARGE: Answer = (StatusCode::PAYLOAD_TOO_LARGE, "the body is over 25 MiB");

/// A signed word that a run has ended in `repo`.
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

pub struct Webhook {
    key: hmac::Key,
    bodies: Bodies,
    deliveries: mpsc::Sender<Delivery>,
}

impl Webhook {
    pub fn new(secret: &str, deliveries: mpsc::Sender<Delivery>) -> Self {
        Self {
            key: hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()),
            bodies: Bodies::new(MAX_BODY, MAX_MEMORY),
            deliveries,
        }
    }

    pub async fn receive(
        &self,
        request: Request<Incoming>,
        visit: &Visit,
    ) -> Result<Answer, Answer> {
        let (head, body) = request.into_parts();
        let headers = &head.headers;
        let event = header(headers, ["x-github-event", "x-gitea-event"]);
        let is_wanted = matches!(event, Some("workflow_run" | "status"));
        let signed = (&self.key, signature(headers));
        let body = self.bodies.read_signed(body, signed, is_wanted, visit);
        let body = body.await.map_err(|unread| match unread {
            Unread::TooLarge(_) => TOO_LARGE,
            other => other.answer(),
        })?;
        match event {
            None => return Err((StatusCode::BAD_REQUEST, "no header names the event")),
            Some("ping") => return Ok((StatusCode::OK, "pong")),
            Some(_) if !is_wanted => return Ok(IGNORED),
            Some(_) => {}
        }
        let body_sha256 = hex::encode(Sha256::digest(&body.bytes));
        let Some(repo) = ended_in(body, event == Some("status"))? else {
            return Ok(IGNORED);
        };
        let id = header(headers, ["x-github-delivery", "x-gitea-delivery"]);
        let id = id.ok_or((StatusCode::BAD_REQUEST, "no header names the delivery"))?;
        let (answer, receipt) = oneshot::channel();
        let delivery = Delivery {
            id: one_line(id, MAX_ID),
            body_sha256,
            repo,
            answer,
        };
        match hand_over(&self.deliveries, delivery, receipt).await {
            Some(Receipt::Accepted) => Ok((StatusCode::ACCEPTED, "accepted")),
            Some(Receipt::Duplicate) => Ok((StatusCode::OK, "already received")),
            Some(Receipt::NotWatched) => Ok((
                StatusCode::ACCEPTED,
                "ignored: the repository is not watched",
            )),
            None => Err(BUSY),
        }
    }
}

fn signature(headers: &HeaderMap) -> Option<Vec<u8>> {
    let digits = match header(headers, ["x-hub-signature-256"]) {
        Some(value) => value.strip_prefix("sha256=")?,
        None => header(headers, ["x-gitea-signature"])?,
    };
    hex::decode(digits).ok()
}

/// The repository, if the event says that something has ended there.
fn ended_in(mut body: Held, is_status: bool) -> Result<Option<String>, Answer> {
    const MALFORMED: Answer = (StatusCode::BAD_REQUEST, "the payload names no repository");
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
    let has_ended = match is_status {
        true => payload.state.is_some_and(|state| state != "pending"),
        false => payload.action.is_some_and(|action| action == "completed"),
    };
    Ok(has_ended.then_some(repo))
}
