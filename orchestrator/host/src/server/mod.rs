//! The optional listener: a forge's webhooks, and a probe for whatever watches the service.
//!
//! Anyone may connect, so connections, memory and time are bounded before anyone is believed.

mod config;
#[cfg(test)]
mod tests;
mod webhook;

pub use config::ServerConfig;
pub use webhook::{Delivery, Receipt};

use crate::listener;
use bytes::Bytes;
use healhost_sandbox::{Doing, Error, Result};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue};
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use std::convert::Infallible;
use std::future::pending;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};
use tokio_rustls::TlsAcceptor;
use webhook::Webhook;

const MAX_CONNECTIONS: usize = 128;
const MAX_BUFFER: usize = 64 << 10;
/// For the handshake, the head and the body together.
const READ_TIME: Duration = Duration::from_secs(4);
/// GitHub gives up after ten seconds.
const LIFE: Duration = Duration::from_millis(9500);

/// A status, and a line that the forge shows beside the delivery.
type Answer = (StatusCode, &'static str);

/// Dropping it closes the listener and its connections.
pub struct Server {
    address: SocketAddr,
    secret: String,
    _listener: JoinSet<()>,
}

struct Shared {
    tls: Option<TlsAcceptor>,
    webhook: Webhook,
}

impl Server {
    /// Nothing, if the configuration gives no address.
    pub async fn start(
        config: &ServerConfig,
        deliveries: mpsc::Sender<Delivery>,
    ) -> Result<Option<Self>> {
        let Some(address) = config.listen else {
            return Ok(None);
        };
        config.validate().map_err(Error::Unusable)?;
        let tls = config.tls().map_err(Error::Unusable)?;
        let secret = config.webhook_secret().map_err(Error::Unusable)?;
        let webhook = Webhook::new(&secret, deliveries);
        let socket = TcpListener::bind(address).await;
        let socket = socket
            .map_err(|cause| Error::Unusable(format!("cannot listen on {address}: {cause}")))?;
        let address = socket.local_addr().doing("read the server's address")?;
        let shared = Arc::new(Shared { tls, webhook });
        let serve = move |socket| serve(socket, shared.clone());
        let mut _listener = JoinSet::new();
        _listener.spawn(listener::accept(socket, MAX_CONNECTIONS, pending(), serve));
        Ok(Some(Self {
            address,
            secret,
            _listener,
        }))
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// What no patch or log may hold.
    pub fn secrets(&self) -> Vec<String> {
        vec![self.secret.clone()]
    }
}

async fn serve(socket: TcpStream, shared: Arc<Shared>) -> Option<()> {
    let start = Instant::now();
    let _ = socket.set_nodelay(true);
    match &shared.tls {
        None => shared.serve(socket, start).await,
        Some(tls) => {
            let socket = timeout_at(start + READ_TIME, tls.accept(socket)).await;
            shared.serve(socket.ok()?.ok()?, start).await;
        }
    }
    Some(())
}

impl Shared {
    /// Serves one request, so that no idle connection holds a place.
    async fn serve(&self, socket: impl AsyncRead + AsyncWrite + Unpin, start: Instant) {
        let service = service_fn(|request| async move {
            Ok::<_, Infallible>(self.respond(request, start + READ_TIME).await)
        });
        let mut http = hyper::server::conn::http1::Builder::new();
        http.timer(TokioTimer::new());
        http.header_read_timeout(READ_TIME.saturating_sub(start.elapsed()));
        http.keep_alive(false).max_buf_size(MAX_BUFFER);
        let connection = http.serve_connection(TokioIo::new(socket), service);
        let _ = timeout_at(start + LIFE, connection).await;
    }

    async fn respond(&self, request: Request<Incoming>, read_by: Instant) -> Response<Full<Bytes>> {
        match (request.uri().path(), request.method()) {
            ("/healthz", &Method::GET | &Method::HEAD) => reply((StatusCode::OK, "ok")),
            ("/healthz", _) => only("GET, HEAD"),
            ("/v1/webhooks/forge", &Method::POST) => {
                let answer = self.webhook.receive(request, read_by).await;
                reply(answer.unwrap_or_else(|refusal| refusal))
            }
            ("/v1/webhooks/forge", _) => only("POST"),
            _ => reply((StatusCode::NOT_FOUND, "there is no such route")),
        }
    }
}

fn reply((status, text): Answer) -> Response<Full<Bytes>> {
    let mut reply = Response::new(Full::from(format!("{text}\n")));
    *reply.status_mut() = status;
    let kind = HeaderValue::from_static("text/plain; charset=utf-8");
    reply.headers_mut().insert(CONTENT_TYPE, kind);
    reply
}

fn only(methods: &'static str) -> Response<Full<Bytes>> {
    let mut reply = reply((StatusCode::METHOD_NOT_ALLOWED, "that method is not served"));
    let methods = HeaderValue::from_static(methods);
    reply.headers_mut().insert(ALLOW, methods);
    reply
}
