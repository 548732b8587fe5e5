//! The optional listener: a forge's webhooks, dispatches, alerts, and a probe for whatever watches
//! the service. `docs/reference/openapi.json` describes its routes.
//!
//! Anyone may connect, so connections, memory and time are bounded before anyone is believed.

mod alerts;
mod body;
mod connection_limit;
mod dispatch;
mod handler;
pub(crate) mod intake;
#[cfg(test)]
mod tests;
mod webhook;

pub use webhook::{Delivery, Receipt};

use alerts::Alerts;
use connection_limit::Visit;
use dispatch::Dispatches;
use handler::{Desk, Refusal};
use healhost_base::{Error, Result};
use healhost_config::server::{DISPATCH_KEY, NO_SECRET, WEBHOOK_KEY};
use healhost_config::{Config, ServerConfig, SignalSource};
use healhost_net::exchange::{self, Answer, NO_ROUTE, Reply, only, reply};
use healhost_net::listener;
use hyper::body::Incoming;
use hyper::{Method, Request, StatusCode};
use intake::Letter;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::{timeout, timeout_at};
use tokio_rustls::TlsAcceptor;
use webhook::Webhook;

const ANSWER_TIME: Duration = Duration::from_secs(5);
const MAX_CONNECTIONS: usize = 128;

/// Dropping it closes the listener and its connections.
pub struct Server {
    address: SocketAddr,
    secrets: Vec<String>,
    _listener: JoinSet<()>,
}

struct Shared {
    tls: Option<TlsAcceptor>,
    webhook: Option<Webhook>,
    dispatches: Dispatches,
    alerts: Alerts,
    desk: Desk,
}

impl Server {
    /// Serves a forge's webhooks alone. Nothing, if the configuration gives no address.
    pub async fn start(
        config: &ServerConfig,
        deliveries: mpsc::Sender<Delivery>,
    ) -> Result<Option<Self>> {
        if config.listen.is_some() && config.webhook_secret_file.is_none() {
            return Err(Error::InvalidInput(NO_SECRET.into()));
        }
        let mut config = config.clone();
        config.dispatch_secret_file = None;
        Self::listen(&config, &[], deliveries, mpsc::channel(1).0).await
    }

    /// As [`Server::start`], with the routes for dispatches and alerts.
    pub(crate) async fn open(
        config: &Config,
        deliveries: mpsc::Sender<Delivery>,
        letters: mpsc::Sender<Letter>,
    ) -> Result<Option<Self>> {
        Self::listen(&config.server, &config.sources, deliveries, letters).await
    }

    async fn listen(
        config: &ServerConfig,
        sources: &[SignalSource],
        deliveries: mpsc::Sender<Delivery>,
        letters: mpsc::Sender<Letter>,
    ) -> Result<Option<Self>> {
        let Some(address) = config.listen else {
            return Ok(None);
        };
        config.validate_for(sources).map_err(Error::InvalidInput)?;
        let mut secrets = Vec::new();
        let mut read = |path: &Path, key: &str| {
            let secret = healhost_config::server::secret(path, key).map_err(Error::InvalidInput);
            secret.inspect(|secret| secrets.push(secret.clone()))
        };
        let mut optional =
            |path: &Option<PathBuf>, key| path.as_ref().map(|path| read(path, key)).transpose();
        let webhook = optional(&config.webhook_secret_file, WEBHOOK_KEY)?;
        let dispatch = optional(&config.dispatch_secret_file, DISPATCH_KEY)?;
        let shared = Arc::new(Shared {
            tls: config.tls().map_err(Error::InvalidInput)?,
            webhook: webhook.map(|secret| Webhook::new(&secret, deliveries)),
            dispatches: Dispatches::new(dispatch.as_deref()),
            alerts: Alerts::new(sources, read)?,
            desk: Desk::new(letters),
        });
        let (socket, address) = listener::bind(address).await?;
        let serve = move |socket, visit| serve(socket, visit, shared.clone());
        let mut _listener = JoinSet::new();
        _listener.spawn(connection_limit::admit(socket, MAX_CONNECTIONS, serve));
        Ok(Some(Self {
            address,
            secrets,
            _listener,
        }))
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// What no patch or log may hold.
    pub fn secrets(&self) -> Vec<String> {
        self.secrets.clone()
    }
}

async fn serve(socket: TcpStream, visit: Visit, shared: Arc<Shared>) -> Option<()> {
    let _ = socket.set_nodelay(true);
    match &shared.tls {
        None => shared.serve(socket, &visit).await,
        Some(tls) => {
            let socket = timeout_at(visit.read_by(), tls.accept(socket)).await;
            shared.serve(socket.ok()?.ok()?, &visit).await;
        }
    }
    Some(())
}

impl Shared {
    async fn serve(&self, socket: impl AsyncRead + AsyncWrite + Unpin, visit: &Visit) {
        exchange::serve(socket, visit.start, |request| self.respond(request, visit)).await;
    }

    async fn respond(&self, request: Request<Incoming>, visit: &Visit) -> Reply {
        let (uri, method) = (request.uri().clone(), request.method().clone());
        let segments: Vec<_> = uri.path().split('/').skip(1).collect();
        let (dispatches, desk) = (&self.dispatches, &self.desk);
        let answered = match (&segments[..], method) {
            (["healthz"], Method::GET | Method::HEAD) => Ok(reply((StatusCode::OK, "ok"))),
            (["healthz"], _) => Ok(only("GET, HEAD")),
            (["v1", "webhooks", "forge"], Method::POST) => {
                let answer = match &self.webhook {
                    Some(webhook) => webhook.receive(request, visit).await,
                    None => Err(NO_ROUTE),
                };
                Ok(reply(answer.unwrap_or_else(|refusal| refusal)))
            }
            (["v1", "dispatch", run], Method::POST) => {
                dispatches.receive(run, request, visit, desk).await
            }
            (["v1", "heals", id], Method::GET) => dispatches.state(id, request, visit, desk).await,
            (["v1", "heals", _], _) => Ok(only("GET")),
            (["v1", "webhooks", "signals", name], Method::POST) => {
                self.alerts.receive(name, request, visit, desk).await
            }
            (["v1", "webhooks", "forge"] | ["v1", "webhooks", "signals", _], _)
            | (["v1", "dispatch", _], _) => Ok(only("POST")),
            _ => Ok(reply(NO_ROUTE)),
        };
        answered.unwrap_or_else(Refusal::reply)
    }
}

/// The service's answer to `message`, unless it is too busy to give one in time.
async fn hand_over<M, A>(
    service: &mpsc::Sender<M>,
    message: M,
    answer: oneshot::Receiver<A>,
) -> Option<A> {
    let handed = async {
        service.send(message).await.ok()?;
        answer.await.ok()
    };
    timeout(ANSWER_TIME, handed).await.ok().flatten()
}
