//! A registry's answer on its way to the guest: bounded, hashed and recorded, a piece at a time.

use super::journal::ABANDONED;
use super::refusal::Refusal;
use super::request::DownloadRequest;
use super::state::State;
use super::upstream::timed_out;
use aws_lc_rs::digest::{self, SHA256};
use bytes::Bytes;
use healhost_domain::downloads::Fetch;
use hyper::Response;
use hyper::body::{Body, Frame, Incoming};
use hyper::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use memchr::memmem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use tokio::time::{Instant, Sleep, sleep};

/// These describe the registry's connection, or would give the guest a session.
const DROPPED_HEADERS: [&str; 10] = [
    "alt-svc",
    "authentication-info",
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-connection",
    "set-cookie",
    "trailer",
    "transfer-encoding",
    "upgrade",
];
const ECHOED_CREDENTIAL: &str = "its answer repeats the credential";

/// A fetch under way. It is recorded once, however it ends.
pub struct FetchRecorder {
    state: Arc<State>,
    fetch: Option<Fetch>,
}

impl FetchRecorder {
    pub fn start(request: &DownloadRequest, state: &Arc<State>) -> Result<Self, Refusal> {
        state.journal.reserve()?;
        let fetch = Fetch {
            method: request.method.to_string(),
            url: request.url(),
            ..Fetch::default()
        };
        Ok(Self {
            state: state.clone(),
            fetch: Some(fetch),
        })
    }

    /// Records the fetch, with the body's hash or why there is none.
    pub fn end(&mut self, result: Result<String, &str>) {
        if let Some(mut fetch) = self.fetch.take() {
            fetch.error = result.as_ref().err().map(|why| (*why).to_owned());
            fetch.sha256 = result.ok();
            self.state.journal.fetched(fetch);
        }
    }
}

impl Drop for FetchRecorder {
    fn drop(&mut self) {
        self.end(Err(ABANDONED));
    }
}

pub struct Download {
    body: Incoming,
    recorder: FetchRecorder,
    hash: digest::Context,
    bytes: u64,
    /// What the request carried, and the guest must not see.
    secrets: Vec<String>,
    /// The last bytes, which may be the start of a secret.
    held: Bytes,
    idle_timer: Pin<Box<Sleep>>,
}

impl Download {
    pub fn begin(
        response: Response<Incoming>,
        mut recorder: FetchRecorder,
        secrets: Vec<String>,
    ) -> Result<Response<Self>, Refusal> {
        let (mut head, body) = response.into_parts();
        if let Some(fetch) = &mut recorder.fetch {
            fetch.status = Some(head.status.as_u16());
        }
        if head.headers.contains_key(TRANSFER_ENCODING) {
            head.headers.remove(CONTENT_LENGTH);
        }
        for name in DROPPED_HEADERS {
            head.headers.remove(name);
        }
        let mut download = Self {
            idle_timer: Box::pin(sleep(recorder.state.rules.timeout())),
            hash: digest::Context::new(&SHA256),
            bytes: 0,
            held: Bytes::new(),
            body,
            recorder,
            secrets,
        };
        let mut values = head.headers.values();
        let verdict = if head.status.is_informational() {
            Err("it switched to another protocol".into())
        } else if values.any(|value| download.has_secret(value.as_bytes())) {
            Err(ECHOED_CREDENTIAL.into())
        } else {
            download.check_size(download.body.size_hint().lower())
        };
        if let Err(why) = verdict {
            download.recorder.end(Err(&why));
            return Err(Refusal::Forbidden(why));
        } else if download.body.is_end_stream() {
            download.finish();
        }
        // A new head, so that the registry's HTTP version and reason phrase are not passed on.
        let mut response = Response::new(download);
        (*response.status_mut(), *response.headers_mut()) = (head.status, head.headers);
        Ok(response)
    }

    fn check_size(&self, bytes: u64) -> Result<(), String> {
        let mib = self.recorder.state.rules.config.file_mib;
        if bytes > u64::from(mib) << 20 {
            Err(format!("it is over {mib} MiB (gateway.file_mib)"))
        } else {
            Ok(())
        }
    }

    fn has_secret(&self, bytes: &[u8]) -> bool {
        let mut secrets = self.secrets.iter();
        secrets.any(|secret| memmem::find(bytes, secret.as_bytes()).is_some())
    }

    /// Takes a piece from the registry, and returns what the guest may have now.
    fn pass(&mut self, mut piece: Bytes) -> Result<Bytes, String> {
        self.bytes += piece.len() as u64;
        if let Some(fetch) = &mut self.recorder.fetch {
            fetch.bytes = self.bytes;
        }
        self.recorder.state.journal.spend(piece.len() as u64)?;
        self.check_size(self.bytes)?;
        self.hash.update(&piece);
        if let Some(longest) = self.secrets.iter().map(String::len).max() {
            piece = [&*self.held, &*piece].concat().into();
            if self.has_secret(&piece) {
                return Err(ECHOED_CREDENTIAL.into());
            }
            self.held = piece.split_off(piece.len().saturating_sub(longest));
        }
        // The fetch is recorded before the guest has the last byte.
        if self.body.is_end_stream() {
            piece = [piece, self.finish()].concat().into();
        }
        Ok(piece)
    }

    /// Records the fetch, and returns what was held back.
    fn finish(&mut self) -> Bytes {
        self.recorder
            .end(Ok(hex::encode(self.hash.clone().finish())));
        std::mem::take(&mut self.held)
    }

    fn poll_piece(&mut self, context: &mut Context<'_>) -> Poll<Result<Bytes, String>> {
        let Poll::Ready(frame) = Pin::new(&mut self.body).poll_frame(context) else {
            ready!(self.idle_timer.as_mut().poll(context));
            return Poll::Ready(Err(timed_out(&self.recorder.state.rules)));
        };
        let deadline = Instant::now() + self.recorder.state.rules.timeout();
        self.idle_timer.as_mut().reset(deadline);
        Poll::Ready(match frame {
            Some(Ok(frame)) => self.pass(frame.into_data().unwrap_or_default()),
            Some(Err(cause)) => Err(format!("its answer was cut: {cause}")),
            None => Ok(self.finish()),
        })
    }
}

impl Body for Download {
    type Data = Bytes;
    type Error = String;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, String>>> {
        if self.is_end_stream() {
            return Poll::Ready(None);
        }
        let piece = ready!(self.poll_piece(context));
        if let Err(why) = &piece {
            self.recorder.end(Err(why));
        }
        Poll::Ready(Some(piece.map(Frame::data)))
    }

    fn is_end_stream(&self) -> bool {
        self.recorder.fetch.is_none()
    }
}
