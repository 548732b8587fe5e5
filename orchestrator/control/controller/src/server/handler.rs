//! What dispatches and alerts share: parsing in bounded memory, the letter, and replies in JSON.

use super::body::{Held, Unread};
use super::hand_over;
use super::intake::{Ask, Letter, Told};
use healhost_net::exchange::{Reply, document};
use hyper::StatusCode;
use hyper::header::{HeaderValue, RETRY_AFTER};
use serde::Serialize;
use std::sync::Arc;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

/// Parsed, a value of two bytes can take 640. The largest valid dispatch has about 1,400.
pub(super) const MAX_VALUES: usize = 50_000;

pub struct Desk {
    letters: mpsc::Sender<Letter>,
    /// One body is parsed at a time.
    turn: Arc<Semaphore>,
}

/// Senders depend on these field names.
#[derive(Serialize)]
pub struct Refusal {
    #[serde(skip)]
    status: StatusCode,
    error: &'static str,
    message: String,
}

impl Refusal {
    pub fn new(status: StatusCode, error: &'static str, message: impl Into<String>) -> Self {
        Self {
            status,
            error,
            message: message.into(),
        }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid_body", message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", message)
    }

    fn too_large(message: String) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", message)
    }

    pub fn reply(self) -> Reply {
        let mut reply = json(self.status, &self);
        if self.error == "busy" {
            (reply.headers_mut()).insert(RETRY_AFTER, HeaderValue::from_static("5"));
        }
        reply
    }
}

impl From<Unread> for Refusal {
    fn from(unread: Unread) -> Self {
        let (status, message) = unread.answer();
        let error = match unread {
            Unread::TooLarge(most) => {
                return Self::too_large(format!("the body is over {} MiB", most >> 20));
            }
            Unread::TooSlow => "too_slow",
            Unread::Cut => "invalid_body",
            Unread::Busy => "busy",
            Unread::Unsigned => "unauthorized",
        };
        Self::new(status, error, message)
    }
}

impl Desk {
    pub fn new(letters: mpsc::Sender<Letter>) -> Self {
        let turn = Arc::new(Semaphore::new(1));
        Self { letters, turn }
    }

    /// What `parse` makes of a body, with the body's share of the memory, which now stands for that.
    pub async fn parse<T: Send + 'static>(
        &self,
        Held { bytes, share }: Held,
        parse: impl FnOnce(&[u8]) -> Result<T, Refusal> + Send + 'static,
    ) -> Result<(T, OwnedSemaphorePermit), Refusal> {
        let turn = self.turn.clone().acquire_owned().await;
        // The thread holds the turn, because it goes on if the sender hangs up.
        let parsed = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            if values(&bytes) > MAX_VALUES {
                let message = format!("the body holds over {MAX_VALUES} values");
                return Err(Refusal::too_large(message));
            }
            Ok((parse(&bytes)?, share))
        });
        parsed.await.map_err(|_| Unread::Busy)?
    }

    pub async fn ask(&self, ask: Ask) -> Result<Told, Refusal> {
        let (answer, told) = oneshot::channel();
        let told = hand_over(&self.letters, Letter { ask, answer }, told).await;
        Ok(told.ok_or(Unread::Busy)?)
    }
}

pub fn tell(told: Told) -> Reply {
    match told {
        Told::Taken(taken) => json(StatusCode::ACCEPTED, &taken),
        Told::State(standing) => json(StatusCode::OK, &standing),
        Told::Unknown => Refusal::not_found("no execution, incident or heal has this id").reply(),
        Told::Refused(why) => Refusal::new(StatusCode::BAD_REQUEST, "invalid_target", why).reply(),
    }
}

fn json(status: StatusCode, value: &impl Serialize) -> Reply {
    // Structures of strings and numbers always serialise.
    let body = serde_json::to_vec(value).unwrap_or_default();
    let mut reply = document("application/json", body.into());
    *reply.status_mut() = status;
    reply
}

/// No fewer than the values in JSON text, as each but the first follows a comma or a bracket.
pub(super) fn values(text: &[u8]) -> usize {
    let (mut count, mut is_in_string, mut bytes) = (1, false, text.iter());
    while let Some(byte) = bytes.next() {
        match (byte, is_in_string) {
            (b'"', _) => is_in_string = !is_in_string,
            (b'\\', true) => _ = bytes.next(),
            (b',' | b'[' | b'{', false) => count += 1,
            _ => {}
        }
    }
    count
}
