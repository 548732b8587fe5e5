//! Reads a request's body, in bounded time and memory.

use super::Answer;
use super::connection_limit::Visit;
use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::hmac;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::{HeaderMap, StatusCode};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{timeout, timeout_at};

/// What each body may hold outside the shared memory, so that large ones cannot starve the usual.
const OWN_MEMORY: usize = 128 << 10;
/// How long a sender that is already refused has to finish.
const DISCARD_TIME: Duration = Duration::from_millis(500);

pub const BUSY: Answer = (StatusCode::SERVICE_UNAVAILABLE, "busy; try again later");

/// The limits of one route's bodies.
pub struct Bodies {
    largest: usize,
    /// One permit for each byte.
    memory: Arc<Semaphore>,
}

/// A body from a sender that is believed, with its share of the memory.
pub struct Held {
    pub bytes: Vec<u8>,
    pub share: OwnedSemaphorePermit,
}

pub enum Unread {
    /// It is over this many bytes.
    TooLarge(usize),
    TooSlow,
    Cut,
    Busy,
    Unsigned,
}

impl Unread {
    pub fn answer(&self) -> Answer {
        match self {
            Self::TooLarge(_) => (StatusCode::PAYLOAD_TOO_LARGE, "the body is too large"),
            Self::TooSlow => (StatusCode::REQUEST_TIMEOUT, "the body is too slow"),
            Self::Cut => (StatusCode::BAD_REQUEST, "the body was cut"),
            Self::Busy => BUSY,
            Self::Unsigned => (
                StatusCode::UNAUTHORIZED,
                "the signature is missing or wrong",
            ),
        }
    }
}

impl Bodies {
    pub fn new(largest: usize, memory: usize) -> Self {
        let memory = Arc::new(Semaphore::new(memory));
        Self { largest, memory }
    }

    /// For a sender whose headers have proved who it is.
    pub async fn read(&self, body: Incoming, visit: &Visit) -> Result<Held, Unread> {
        let held = timeout_at(visit.read_by(), self.take_in(body, true, |_| {})).await;
        held.map_err(|_| Unread::TooSlow)?
            .inspect(|_| visit.believe())
    }

    /// For a sender that claims this HMAC of the body. The bytes are empty unless `is_kept`.
    pub async fn read_signed(
        &self,
        body: Incoming,
        (key, claimed): (&hmac::Key, Option<Vec<u8>>),
        is_kept: bool,
        visit: &Visit,
    ) -> Result<Held, Unread> {
        let mut signer = hmac::Context::with_key(key);
        let held = self.take_in(body, is_kept, |data| signer.update(data));
        let held = timeout_at(visit.read_by(), held).await;
        let held = held.map_err(|_| Unread::TooSlow)??;
        verify_slices_are_equal(signer.sign().as_ref(), &claimed.unwrap_or_default())
            .map_err(|_| Unread::Unsigned)?;
        visit.believe();
        Ok(held)
    }

    /// A sender that is cut off while it writes sees a reset instead of the answer.
    pub async fn discard(&self, body: Incoming) {
        let _ = timeout(DISCARD_TIME, self.take_in(body, false, |_| {})).await;
    }

    /// Memory is taken as bytes arrive, not as they are promised.
    async fn take_in(
        &self,
        mut body: Incoming,
        is_kept: bool,
        mut see: impl FnMut(&[u8]),
    ) -> Result<Held, Unread> {
        if body.size_hint().lower() > self.largest as u64 {
            return Err(Unread::TooLarge(self.largest));
        }
        let (mut bytes, mut share, mut length) = (Vec::new(), self.take(0)?, 0);
        while let Some(frame) = body.frame().await {
            let data = (frame.map_err(|_| Unread::Cut)?.into_data()).unwrap_or_default();
            length += data.len();
            if length > self.largest {
                return Err(Unread::TooLarge(self.largest));
            }
            see(&data);
            if is_kept {
                share.merge(self.take(length.saturating_sub(OWN_MEMORY) - share.num_permits())?);
                bytes.extend_from_slice(&data);
            }
        }
        Ok(Held { bytes, share })
    }

    fn take(&self, bytes: usize) -> Result<OwnedSemaphorePermit, Unread> {
        let bytes = u32::try_from(bytes).map_err(|_| Unread::Busy)?;
        (self.memory.clone().try_acquire_many_owned(bytes)).map_err(|_| Unread::Busy)
    }
}

/// The first of these headers, if it is text and not empty.
pub fn header<'a, const N: usize>(headers: &'a HeaderMap, names: [&str; N]) -> Option<&'a str> {
    let value = names.into_iter().find_map(|name| headers.get(name))?;
    value.to_str().ok().filter(|value| !value.is_empty())
}
