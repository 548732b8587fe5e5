//! A forge's deliveries. Nothing is parsed until its signature holds.

use super::Answer;
use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::hmac;
use healhost_core::text::one_line;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::{HeaderMap, Request, StatusCode};
use serde::Deserialize;
use sha2::{Digest, Sha256};
use std::time::Duration;
use tokio::sync::{Semaphore, SemaphorePermit, mpsc, oneshot};
use tokio::time::{Instant, timeout, timeout_at};

/// The most that GitHub sends.
pub(super) const MAX_BODY: usize = 25 << 20;
/// For all the bodies that are being read.
const MAX_MEMORY: usize = 64 << 20;
const MAX_ID: usize = 100;
const MAX_REPO: usize = 256;
const ANSWER_TIME: Duration = Duration::from_secs(5);

const IGNORED: Answer = (StatusCode::ACCEPTED, "ignored: no run has ended");
const TOO_LARGE: Answer = (StatusCode::PAYLOAD_TOO_LARGE, "the body is over 25 MiB");
const BUSY: Answer = (StatusCode::SERVICE_UNAVAILABLE, "busy; try again later");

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
    /// One permit for each byte.
    memory: Semaphore,
    deliveries: mpsc::Sender<Delivery>,
}

/// A body whose signature holds, with its share of the memory.
struct Signed<'a> {
    bytes: Vec<u8>,
    _memory: SemaphorePermit<'a>,
}

impl Webhook {
    pub fn new(secret: &str, deliveries: mpsc::Sender<Delivery>) -> Self {
        Self {
            key: hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()),
            memory: Semaphore::new(MAX_MEMORY),
            deliveries,
        }
    }

    pub async fn receive(
        &self,
        request: Request<Incoming>,
        read_by: Instant,
    ) -> Result<Answer, Answer> {
        let (head, body) = request.into_parts();
        let headers = &head.headers;
        let event = header(headers, ["x-github-event", "x-gitea-event"]);
        let is_wanted = matches!(event, Some("workflow_run" | "status"));
        let body = timeout_at(read_by, self.read(headers, body, is_wanted)).await;
        let body = body.map_err(|_| (StatusCode::REQUEST_TIMEOUT, "the body is too slow"))??;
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
        let handed = async {
            self.deliveries.send(delivery).await.ok()?;
            receipt.await.ok()
        };
        match timeout(ANSWER_TIME, handed).await.ok().flatten() {
            Some(Receipt::Accepted) => Ok((StatusCode::ACCEPTED, "accepted")),
            Some(Receipt::Duplicate) => Ok((StatusCode::OK, "already received")),
            Some(Receipt::NotWatched) => Ok((
                StatusCode::ACCEPTED,
                "ignored: the repository is not watched",
            )),
            None => Err(BUSY),
        }
    }

    /// Reads to the end even without a signature, because a sender that is cut off while it writes
    /// sees a reset instead of the answer. Memory is taken as bytes arrive, not as they are promised.
    async fn read(
        &self,
        headers: &HeaderMap,
        mut body: Incoming,
        is_kept: bool,
    ) -> Result<Signed<'_>, Answer> {
        if body.size_hint().lower() > MAX_BODY as u64 {
            return Err(TOO_LARGE);
        }
        let (mut signer, mut length) = (hmac::Context::with_key(&self.key), 0);
        let (mut bytes, mut memory) = (Vec::new(), self.take(0)?);
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|_| (StatusCode::BAD_REQUEST, "the body was cut"))?;
            let data = frame.into_data().unwrap_or_default();
            length += data.len();
            if length > MAX_BODY {
                return Err(TOO_LARGE);
            }
            signer.update(&data);
            if is_kept {
                memory.merge(self.take(data.len())?);
                bytes.extend_from_slice(&data);
            }
        }
        let claimed = signature(headers).unwrap_or_default();
        verify_slices_are_equal(signer.sign().as_ref(), &claimed).map_err(|_| {
            (
                StatusCode::UNAUTHORIZED,
                "the signature is missing or wrong",
            )
        })?;
        Ok(Signed {
            bytes,
            _memory: memory,
        })
    }

    fn take(&self, bytes: usize) -> Result<SemaphorePermit<'_>, Answer> {
        let bytes = u32::try_from(bytes).map_err(|_| TOO_LARGE)?;
        self.memory.try_acquire_many(bytes).map_err(|_| BUSY)
    }
}

fn header<'a, const N: usize>(headers: &'a HeaderMap, names: [&str; N]) -> Option<&'a str> {
    let value = names.into_iter().find_map(|name| headers.get(name))?;
    value.to_str().ok().filter(|value| !value.is_empty())
}

fn signature(headers: &HeaderMap) -> Option<Vec<u8>> {
    let digits = match header(headers, ["x-hub-signature-256"]) {
        Some(value) => value.strip_prefix("sha256=")?,
        None => header(headers, ["x-gitea-signature"])?,
    };
    hex::decode(digits).ok()
}

/// The repository, if the event says that something has ended there.
fn ended_in(mut body: Signed, is_status: bool) -> Result<Option<String>, Answer> {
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
