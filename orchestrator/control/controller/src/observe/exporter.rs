//! `GET /metrics`. Connections have tasks of their own, and ask `serve`'s task, which has the ledger.

use super::Status;
use super::exposition::{CONTENT_TYPE, Metrics};
use crate::live::Live;
use bytes::Bytes;
use healhost_base::{Error, Result};
use healhost_config::{Config, TelemetryConfig};
use healhost_ledger::StateDir;
use healhost_net::exchange::{self, NO_ROUTE, Reply, document, only, reply};
use healhost_net::listener;
use hyper::body::Incoming;
use hyper::{Method, Request, StatusCode};
use std::cell::RefCell;
use std::convert::Infallible;
use std::future::pending;
use std::net::SocketAddr;
use std::time::Duration;
use tokio::net::TcpStream;
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

pub(super) const MAX_CONNECTIONS: usize = 16;
/// How long a scrape waits for `serve`, which may be reloading.
const TIMEOUT: Duration = Duration::from_secs(5);
/// After reading the ledger, `serve` is left alone for this many times as long.
const REST: u32 = 4;

type Scrape = oneshot::Sender<Bytes>;

/// Dropping it closes the listener and its connections.
pub struct Exporter {
    address: SocketAddr,
    scrapes: Mutex<mpsc::Receiver<Scrape>>,
    _listener: JoinSet<()>,
}

impl Exporter {
    /// Nothing, if the configuration gives no address. It refuses unusable files of traces too.
    pub async fn bind(config: &TelemetryConfig) -> Result<Option<Self>> {
        config.validate().map_err(Error::InvalidInput)?;
        // Finds now what would otherwise cost each heal its trace.
        super::collector::Collector::new(config).map_err(Error::InvalidInput)?;
        let Some(address) = config.listen else {
            return Ok(None);
        };
        let (socket, address) = listener::bind(address).await?;
        let (sender, scrapes) = mpsc::channel(MAX_CONNECTIONS);
        let serve = move |socket| converse(socket, sender.clone());
        let mut _listener = JoinSet::new();
        _listener.spawn(listener::accept(socket, MAX_CONNECTIONS, pending(), serve));
        Ok(Some(Self {
            address,
            scrapes: Mutex::new(scrapes),
            _listener,
        }))
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Answers scrapes. It can be dropped and called again, and a scrape in between waits.
    pub async fn serve(
        &self,
        config: &Config,
        state: &StateDir,
        live: &RefCell<Live>,
    ) -> Infallible {
        let (mut scrapes, mut waiting) = (self.scrapes.lock().await, Vec::new());
        while scrapes.recv_many(&mut waiting, MAX_CONNECTIONS).await > 0 {
            let began = Instant::now();
            let status = Status::of(config, state, Some(&live.borrow()));
            let text = Bytes::from(Metrics::of(&status).to_string());
            for scrape in waiting.drain(..) {
                // Its client may have left.
                let _ = scrape.send(text.clone());
            }
            sleep((began.elapsed() * REST).min(TIMEOUT / 2)).await;
        }
        pending().await
    }
}

async fn converse(socket: TcpStream, scrapes: mpsc::Sender<Scrape>) {
    exchange::serve(socket, Instant::now(), |request| respond(request, &scrapes)).await;
}

async fn respond(request: Request<Incoming>, scrapes: &mpsc::Sender<Scrape>) -> Reply {
    match (request.uri().path(), request.method()) {
        ("/metrics", &Method::GET | &Method::HEAD) => {
            let (scrape, answer) = oneshot::channel();
            let ask = async { scrapes.send(scrape).await.ok().and(answer.await.ok()) };
            match timeout(TIMEOUT, ask).await {
                Ok(Some(text)) => document(CONTENT_TYPE, text),
                _ => reply((StatusCode::SERVICE_UNAVAILABLE, "healhost is busy")),
            }
        }
        ("/metrics", _) => only("GET, HEAD"),
        _ => reply(NO_ROUTE),
    }
}
