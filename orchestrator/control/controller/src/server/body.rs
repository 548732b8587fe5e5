//! Reads a request's body, in bounded time and memory.

use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::hmac;
use axum::body::{Body, HttpBody};
use axum::http::{HeaderMap, StatusCode};
use healhost_net::server::Peer;
use healhost_net::server::TextResponse;
use http_body_util::BodyExt;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{timeout, timeout_at};

/// Each body may hold this much outside the shared memory, so large bodies cannot starve small ones.
const UNSHARED_BYTES: usize = 128 << 10;
/// How long a sender that is already refused has to finish.
const DISCARD_TIME: Duration = Duration::from_millis(500);

pub const BUSY: TextResponse =
    TextResponse(StatusCode::SERVICE_UNAVAILABLE, "busy; try again later");

/// The limits of one route's bodies.
pub struct BodyReader {
    max_bytes: usize,
    /// One permit for each byte.
    memory: Arc<Semaphore>,
}

/// An authenticated sender's body, with the permits for the shared memory that it takes.
pub struct BufferedBody {
    pub bytes: Vec<u8>,
    pub memory: OwnedSemaphorePermit,
}

/// An HMAC that is ready for the body, and the results that the sender says it may have.
pub struct ExpectedMac {
    pub signer: hmac::Context,
    pub signatures: Vec<Vec<u8>>,
}

impl ExpectedMac {
    fn verify(self) -> bool {
        let mac = self.signer.sign();
        (self.signatures.iter()).any(|it| verify_slices_are_equal(mac.as_ref(), it).is_ok())
    }
}

pub enum BodyError {
    /// It is over this many bytes.
    TooLarge(usize),
    TooSlow,
    Cut,
    Busy,
    Unsigned,
}

impl BodyError {
    pub fn text_response(&self) -> TextResponse {
        match self {
            Self::TooLarge(_) => {
                TextResponse(StatusCode::PAYLOAD_TOO_LARGE, "the body is too large")
            }
            Self::TooSlow => TextResponse(StatusCode::REQUEST_TIMEOUT, "the body is too slow"),
            Self::Cut => TextResponse(StatusCode::BAD_REQUEST, "the body was cut"),
            Self::Busy => BUSY,
            Self::Unsigned => TextResponse(
                StatusCode::UNAUTHORIZED,
                "the signature is missing or wrong",
            ),
        }
    }
}

impl BodyReader {
    pub fn new(max_bytes: usize, memory: usize) -> Self {
        let memory = Arc::new(Semaphore::new(memory));
        Self { max_bytes, memory }
    }

    /// Reads the body of a sender whose headers have authenticated it.
    pub async fn read(&self, body: Body, peer: &Peer) -> Result<BufferedBody, BodyError> {
        let read = timeout_at(peer.read_deadline(), self.read_frames(body, true, |_| {})).await;
        read.map_err(|_| BodyError::TooSlow)?
            .inspect(|_| peer.mark_authenticated())
    }

    /// Reads a body, and checks that `signature` is its HMAC. The bytes are empty unless `is_kept`.
    pub async fn read_signed(
        &self,
        body: Body,
        key: &hmac::Key,
        signature: &[u8],
        is_kept: bool,
        peer: &Peer,
    ) -> Result<BufferedBody, BodyError> {
        let expected = ExpectedMac {
            signer: hmac::Context::with_key(key),
            signatures: vec![signature.to_vec()],
        };
        let read = self.read_signed_by_any(body, vec![expected], is_kept, peer);
        Ok(read.await?.0)
    }

    /// As [`Self::read_signed`], for one of several keys. It also says which HMACs were right.
    pub async fn read_signed_by_any(
        &self,
        body: Body,
        mut macs: Vec<ExpectedMac>,
        is_kept: bool,
        peer: &Peer,
    ) -> Result<(BufferedBody, Vec<bool>), BodyError> {
        let sign = |data: &[u8]| macs.iter_mut().for_each(|mac| mac.signer.update(data));
        let read = self.read_frames(body, is_kept, sign);
        let read = timeout_at(peer.read_deadline(), read).await;
        let read = read.map_err(|_| BodyError::TooSlow)??;
        let are_met: Vec<_> = macs.into_iter().map(ExpectedMac::verify).collect();
        if !are_met.contains(&true) {
            return Err(BodyError::Unsigned);
        }
        peer.mark_authenticated();
        Ok((read, are_met))
    }

    /// Reads a refused sender's body. Cut off while it writes, it would see a reset, not the refusal.
    pub async fn discard(&self, body: Body) {
        let _ = timeout(DISCARD_TIME, self.read_frames(body, false, |_| {})).await;
    }

    /// Memory is taken as bytes arrive, not as `Content-Length` promises them.
    async fn read_frames(
        &self,
        mut body: Body,
        is_kept: bool,
        mut inspect: impl FnMut(&[u8]),
    ) -> Result<BufferedBody, BodyError> {
        if body.size_hint().lower() > self.max_bytes as u64 {
            return Err(BodyError::TooLarge(self.max_bytes));
        }
        let mut bytes = Vec::new();
        let mut memory = self.take(0)?;
        let mut length = 0;
        while let Some(frame) = body.frame().await {
            let data = (frame.map_err(|_| BodyError::Cut)?.into_data()).unwrap_or_default();
            length += data.len();
            if length > self.max_bytes {
                return Err(BodyError::TooLarge(self.max_bytes));
            }
            inspect(&data);
            if is_kept {
                memory.merge(
                    self.take(length.saturating_sub(UNSHARED_BYTES) - memory.num_permits())?,
                );
                bytes.extend_from_slice(&data);
            }
        }
        Ok(BufferedBody { bytes, memory })
    }

    fn take(&self, bytes: usize) -> Result<OwnedSemaphorePermit, BodyError> {
        let bytes = u32::try_from(bytes).map_err(|_| BodyError::Busy)?;
        (self.memory.clone().try_acquire_many_owned(bytes)).map_err(|_| BodyError::Busy)
    }
}

/// A header's value, if it is text and not empty.
pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let value = headers.get(name)?.to_str().ok()?;
    (!value.is_empty()).then_some(value)
}
