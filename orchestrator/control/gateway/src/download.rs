//! A registry's answer on its way to the guest: bounded, hashed and recorded, a piece at a time.

use super::Shared;
use super::journal::ABANDONED;
use super::refusal::Refusal;
use super::request::Wanted;
use super::upstream::silence;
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
const DROPPED: [&str; 10] = [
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
const ECHO: &str = "its answer repeats the credential";

/// A fetch under way. It is recorded once, however it ends.
pub struct Ticket {
    shared: Arc<Shared>,
    fetch: Option<Fetch>,
}

impl Ticket {
    pub fn take(wanted: &Wanted, shared: &Arc<Shared>) -> Result<Self, Refusal> {
        shared.journal.reserve()?;
        let fetch = Fetch {
            method: wanted.method.to_string(),
            url: wanted.url(),
            ..Fetch::default()
        };
        Ok(Self {
            shared: shared.clone(),
            fetch: Some(fetch),
        })
    }

    /// Takes the body's hash, or why there is none.
    pub fn end(&mut self, result: Result<String, &str>) {
        if let Some(mut fetch) = self.fetch.take() {
            fetch.error = result.as_ref().err().map(|why| (*why).to_owned());
            fetch.sha256 = result.ok();
            self.shared.journal.fetched(fetch);
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.end(Err(ABANDONED));
    }
}

pub struct Download {
    body: Incoming,
    ticket: Ticket,
    hash: digest::Context,
    bytes: u64,
    /// What the request carried, and the guest must not see.
    secrets: Vec<String>,
    /// The last bytes, which may be the start of a secret.
    held: Bytes,
    silence: Pin<Box<Sleep>>,
}

impl Download {
    pub fn begin(
        response: Response<Incoming>,
        mut ticket: Ticket,
        secrets: Vec<String>,
    ) -> Result<Response<Self>, Refusal> {
        let (mut head, body) = response.into_parts();
        if let Some(fetch) = &mut ticket.fetch {
            fetch.status = Some(head.status.as_u16());
        }
        if head.headers.contains_key(TRANSFER_ENCODING) {
            head.headers.remove(CONTENT_LENGTH);
        }
        for name in DROPPED {
            head.headers.remove(name);
        }
        let mut download = Self {
            silence: Box::pin(sleep(ticket.shared.rules.patience())),
            hash: digest::Context::new(&SHA256),
            bytes: 0,
            held: Bytes::new(),
            body,
            ticket,
            secrets,
        };
        let mut values = head.headers.values();
        let verdict = if head.status.is_informational() {
            Err("it switched to another protocol".into())
        } else if values.any(|value| download.has_secret(value.as_bytes())) {
            Err(ECHO.into())
        } else {
            download.check_size(download.body.size_hint().lower())
        };
        if let Err(why) = verdict {
            download.ticket.end(Err(&why));
            return Err(Refusal::Forbidden(why));
        } else if download.body.is_end_stream() {
            download.finish();
        }
        // A new head, so that the registry's HTTP version and reason phrase stay behind.
        let mut response = Response::new(download);
        (*response.status_mut(), *response.headers_mut()) = (head.status, head.headers);
        Ok(response)
    }

    fn check_size(&self, bytes: u64) -> Result<(), String> {
        let mib = self.ticket.shared.rules.config.file_mib;
        match bytes > u64::from(mib) << 20 {
            true => Err(format!("it is over {mib} MiB (gateway.file_mib)")),
            false => Ok(()),
        }
    }

    fn has_secret(&self, bytes: &[u8]) -> bool {
        let mut secrets = self.secrets.iter();
        secrets.any(|secret| memmem::find(bytes, secret.as_bytes()).is_some())
    }

    /// Takes a piece from the registry, and returns what the guest may have now.
    fn pass(&mut self, mut piece: Bytes) -> Result<Bytes, String> {
        self.bytes += piece.len() as u64;
        if let Some(fetch) = &mut self.ticket.fetch {
            fetch.bytes = self.bytes;
        }
        self.ticket.shared.journal.spend(piece.len() as u64)?;
        self.check_size(self.bytes)?;
        self.hash.update(&piece);
        if let Some(longest) = self.secrets.iter().map(String::len).max() {
            piece = [&*self.held, &*piece].concat().into();
            if self.has_secret(&piece) {
                return Err(ECHO.into());
            }
            self.held = piece.split_off(piece.len().saturating_sub(longest));
        }
        // The entry is made before the guest has the last byte.
        if self.body.is_end_stream() {
            piece = [piece, self.finish()].concat().into();
        }
        Ok(piece)
    }

    /// Records the fetch, and returns what was held back.
    fn finish(&mut self) -> Bytes {
        self.ticket.end(Ok(hex::encode(self.hash.clone().finish())));
        std::mem::take(&mut self.held)
    }

    fn poll_piece(&mut self, context: &mut Context<'_>) -> Poll<Result<Bytes, String>> {
        let Poll::Ready(frame) = Pin::new(&mut self.body).poll_frame(context) else {
            ready!(self.silence.as_mut().poll(context));
            return Poll::Ready(Err(silence(&self.ticket.shared.rules)));
        };
        let deadline = Instant::now() + self.ticket.shared.rules.patience();
        self.silence.as_mut().reset(deadline);
        Poll::Ready(match frame {
            Some(Ok(frame)) => self.pass(frame.into_data().unwrap_or_default()),
            Some(Err(cause)) => Err(format!("its answer was cut: {cause}")),
            None => Ok(self.finish()),
        })
    }
}

impl Body for Download {
    type Data = Bytes;
    /// An error breaks the guest's connection, so a part is never taken for the whole.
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
            self.ticket.end(Err(why));
        }
        Poll::Ready(Some(piece.map(Frame::data)))
    }

    fn is_end_stream(&self) -> bool {
        self.ticket.fetch.is_none()
    }
}
