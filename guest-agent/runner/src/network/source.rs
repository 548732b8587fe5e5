//! Where answers come from: the gateway while a job is recorded, and the recording after that.

use crate::tools::installers;
use bytes::Bytes;
use healhost_base::{Context, Result};
use healhost_jobs::recording::{self, DIRECTORY, Exchange, INDEX, Recording, SERVICES, service};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Frame;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::header::{CONTENT_LENGTH, CONTENT_TYPE, USER_AGENT};
use hyper::http::request::Parts;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use tokio::net::TcpStream;

const PIECE: u64 = 256 << 10;
const MAX_NOTES: usize = 8;

pub type Reply = Response<UnsyncBoxBody<Bytes, io::Error>>;

pub struct Source {
    gateway: Option<String>,
    pub recording: Recording,
    /// A host that is not allowed, and the URL of the registry that stands in for it.
    alias: OnceLock<(String, String)>,
    notes: Mutex<Notes>,
}

/// What the job asked for and did not get.
#[derive(Default)]
pub struct Notes {
    pub missed: BTreeSet<String>,
    pub denied: BTreeSet<String>,
    /// The last URL that was answered with a client error.
    pub refused: Option<String>,
}

/// One client's way to the gateway.
#[derive(Default)]
pub struct Connection(Option<SendRequest<Full<Bytes>>>);

impl Source {
    pub fn new(gateway: Option<&str>) -> Result<Self> {
        let read = || -> io::Result<_> {
            Ok(serde_json::from_slice(&fs::read(format!(
                "{DIRECTORY}/{INDEX}"
            ))?)?)
        };
        Ok(Self {
            gateway: gateway.map(str::to_owned),
            recording: match gateway {
                Some(_) => Recording::default(),
                None => read().context("read the recording")?,
            },
            alias: OnceLock::new(),
            notes: Mutex::default(),
        })
    }

    /// Those since the last call.
    pub fn take_notes(&self) -> Notes {
        std::mem::take(&mut self.notes())
    }

    pub(super) fn set_alias(&self, alias: (String, String)) {
        self.alias.get_or_init(|| alias);
    }

    /// The start of the URL of a request to `host`.
    pub(super) fn origin(&self, scheme: &str, host: &str) -> String {
        match self.alias.get() {
            Some((alias, registry)) if alias == host => registry.trim_end_matches('/').to_owned(),
            _ => format!("{scheme}://{host}"),
        }
    }

    pub(super) async fn has_host(&self, name: &str) -> bool {
        if self.alias.get().is_some_and(|(alias, _)| alias == name) {
            return true;
        }
        let Ok(request) = Request::get(format!("{SERVICES}{}{name}", service::HOST)).body(())
        else {
            return false;
        };
        let connection = &mut Connection::default();
        let reply = (self.find(&request.into_parts().0, Bytes::new(), connection)).await;
        let is_allowed = reply.as_ref().map(|reply| reply.status().is_success());
        match is_allowed {
            None => note(&mut self.notes().missed, name),
            Some(false) if installers::HOSTS.contains(&name) => return true,
            Some(false) => note(&mut self.notes().denied, name),
            Some(true) => {}
        }
        is_allowed == Some(true)
    }

    /// `head` has the whole URL.
    pub(super) async fn answer(&self, head: Parts, body: Bytes, via: &mut Connection) -> Reply {
        let reply = self.find(&head, body, via).await;
        let url = head.uri.to_string();
        let url = url.split('?').next().unwrap_or_default();
        let is_denied = (reply.iter()).any(|it| it.headers().contains_key(recording::NOT_ALLOWED));
        let host = head.uri.host().unwrap_or(url);
        if is_denied && let Some(script) = installers::script(host, head.uri.path()) {
            return text_reply(StatusCode::OK, &script);
        }
        match reply.as_ref().map(|reply| reply.status()) {
            _ if is_denied => note(&mut self.notes().denied, host),
            Some(status) if recording::is_lasting(status.as_u16()) => {
                if status.is_client_error() {
                    self.notes().refused = Some(url.to_owned());
                }
            }
            _ => note(&mut self.notes().missed, url.trim_start_matches(SERVICES)),
        }
        reply.unwrap_or_else(|| {
            // A client gives up at once on this status, and cannot take it for "no such package".
            let why = "healhost did not record this when it ran the job with a network";
            text_reply(StatusCode::FAILED_DEPENDENCY, why)
        })
    }

    async fn find(&self, head: &Parts, body: Bytes, via: &mut Connection) -> Option<Reply> {
        if let Some(gateway) = &self.gateway {
            let sent = via.send(gateway, head, body).await;
            return Some(
                sent.unwrap_or_else(|why| text_reply(StatusCode::BAD_GATEWAY, &why.to_string())),
            );
        }
        replay(look_up(&self.recording, head, &body)?)
    }

    fn notes(&self) -> MutexGuard<'_, Notes> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Connection {
    async fn send(&mut self, gateway: &str, head: &Parts, body: Bytes) -> io::Result<Reply> {
        let mut request = Request::new(Full::new(body));
        (*request.method_mut(), *request.uri_mut()) = (head.method.clone(), head.uri.clone());
        let others = [CONTENT_TYPE, USER_AGENT];
        for (name, value) in &head.headers {
            if recording::VARYING.contains(&name.as_str()) || others.contains(name) {
                request.headers_mut().append(name, value.clone());
            }
        }
        // The gateway closes an idle connection, and a download can be repeated.
        if let Some(sender) = &mut self.0
            && sender.ready().await.is_ok()
            && let Ok(reply) = sender.send_request(request.clone()).await
        {
            return Ok(reply.map(|body| body.map_err(io::Error::other).boxed_unsync()));
        }
        let socket = TcpStream::connect(gateway).await?;
        socket.set_nodelay(true)?;
        let (sender, driver) = (handshake(TokioIo::new(socket)).await).map_err(io::Error::other)?;
        tokio::spawn(driver);
        let reply = self.0.insert(sender).send_request(request).await;
        let reply = reply.map_err(io::Error::other)?;
        Ok(reply.map(|body| body.map_err(io::Error::other).boxed_unsync()))
    }
}

fn note(notes: &mut BTreeSet<String>, text: &str) {
    if notes.len() < MAX_NOTES {
        notes.insert(healhost_base::text::one_line(text, 200));
    }
}

/// A recorded GET also answers a HEAD. Which files uv sends a HEAD for first varies from run to run.
fn look_up<'a>(recording: &'a Recording, head: &Parts, body: &[u8]) -> Option<&'a Exchange> {
    let varying = recording::VARYING;
    let varying = varying.map(|it| head.headers.get(it).map_or(&[][..], |it| it.as_bytes()));
    let recorded = |method: &Method| {
        let key = recording::key(method.as_str(), &head.uri.to_string(), varying, body);
        recording.exchanges.get(&key)
    };
    recorded(&head.method)
        .or_else(|| recorded(&Method::GET).filter(|_| head.method == Method::HEAD))
}

fn replay(exchange: &Exchange) -> Option<Reply> {
    let file = File::open(format!("{DIRECTORY}/{}", exchange.body)).ok()?;
    let mut reply = Response::builder().status(exchange.status);
    for (name, value) in &exchange.headers {
        reply = reply.header(name, value);
    }
    if !reply.headers_ref()?.contains_key(CONTENT_LENGTH) {
        reply = reply.header(CONTENT_LENGTH, file.metadata().ok()?.len());
    }
    let pieces = std::iter::from_fn(move || {
        let mut piece = Vec::new();
        match (&file).take(PIECE).read_to_end(&mut piece) {
            Ok(0) => None,
            read => Some(read.map(|_| Frame::data(piece.into()))),
        }
    });
    let body = StreamBody::new(futures_util::stream::iter(pieces));
    reply.body(body.boxed_unsync()).ok()
}

pub fn text_reply(status: StatusCode, text: &str) -> Reply {
    let body = Full::from(format!("{text}\n")).map_err(|never| match never {});
    let mut reply = Response::new(body.boxed_unsync());
    *reply.status_mut() = status;
    reply
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_recorded_get_answers_a_head_and_no_other_method() {
        let url = "https://files.test/a.whl";
        let exchange = Exchange {
            url: url.to_owned(),
            status: 200,
            headers: Vec::new(),
            body: String::new(),
        };
        let recording = Recording {
            exchanges: [(recording::key("GET", url, [b"", b""], b""), exchange)].into(),
            ..Recording::default()
        };
        let is_answered = |method| {
            let request = Request::builder().method(method).uri(url).body(());
            look_up(&recording, &request.unwrap().into_parts().0, b"").is_some()
        };
        assert_eq!(
            ["GET", "HEAD", "POST"].map(is_answered),
            [true, true, false]
        );
    }
}
