//! The optional listener: a forge's webhooks, and a probe for whatever watches the service.
//!
//! Anyone may connect, so connections, memory and time are bounded before anyone is believed.

mod config;
pub(crate) mod exchange;
#[cfg(test)]
mod tests;
mod webhook;

pub use config::ServerConfig;
pub use webhook::{Delivery, Receipt};

use crate::listener;
use exchange::{Answer, NO_ROUTE, READ_TIME, Reply, only, reply};
use healhost_sandbox::{Error, Result};
use hyper::body::Incoming;
use hyper::{Method, Request, StatusCode};
use std::future::pending;
use std::net::SocketAddr;
use std::sync::Arc;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};
use tokio_rustls::TlsAcceptor;
use webhook::Webhook;

const MAX_CONNECTIONS: usize = 128;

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
        let (socket, address) = listener::bind(address).await?;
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
    async fn serve(&self, socket: impl AsyncRead + AsyncWrite + Unpin, start: Instant) {
        let respond = |request| self.respond(request, start + READ_TIME);
        exchange::serve(socket, start, respond).await;
    }

    async fn respond(&self, request: Request<Incoming>, read_by: Instant) -> Reply {
        match (request.uri().path(), request.method()) {
            ("/healthz", &Method::GET | &Method::HEAD) => reply((StatusCode::OK, "ok")),
            ("/healthz", _) => only("GET, HEAD"),
            ("/v1/webhooks/forge", &Method::POST) => {
                let answer = self.webhook.receive(request, read_by).await;
                reply(answer.unwrap_or_else(|refusal| refusal))
            }
            ("/v1/webhooks/forge", _) => only("POST"),
            _ => reply(NO_ROUTE),
        }
    }
}
