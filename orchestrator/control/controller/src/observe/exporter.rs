//! `GET /metrics`. Connections have tasks of their own, and ask `serve`'s task, which has the ledger.

use super::FleetStatus;
use super::Status;
use super::exposition::{CONTENT_TYPE, Metrics};
use crate::live::Live;
use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use bytes::Bytes;
use healhost_base::{Error, Result};
use healhost_config::{Config, TelemetryConfig};
use healhost_ledger::StateDir;
use healhost_net::listener;
use healhost_net::server::{
    MAX_SENDER_TIME, NO_ROUTE, TextResponse, method_not_allowed, serve_one,
};
use healhost_port::Port;
use std::cell::RefCell;
use std::convert::Infallible;
use std::future::pending;
use std::net::SocketAddr;
use std::time::Duration;
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

pub(super) const MAX_CONNECTIONS: usize = 16;
/// How long a scrape waits for `serve`, which may be reloading.
const TIMEOUT: Duration = Duration::from_secs(5);
/// After a scrape, the next waits this many times as long as it took, so `serve` is never starved.
const PAUSE_FACTOR: u32 = 4;
const BUSY: TextResponse = TextResponse(StatusCode::SERVICE_UNAVAILABLE, "healhost is busy");

type Scrape = oneshot::Sender<Bytes>;

/// Dropping it closes the listener and its connections.
pub struct Exporter {
    address: SocketAddr,
    scrapes: Mutex<mpsc::Receiver<Scrape>>,
    _listener: JoinSet<()>,
}

impl Exporter {
    /// Returns `None` if the configuration gives no address. It also checks the trace collector's files.
    pub async fn bind(config: &TelemetryConfig) -> Result<Option<Self>> {
        config.validate().map_err(Error::InvalidInput)?;
        // A mistake there would otherwise show only as each heal's trace failing to send.
        super::collector::Collector::new(config).map_err(Error::InvalidInput)?;
        let Some(address) = config.listen else {
            return Ok(None);
        };
        let (socket, address) = listener::bind(address).await?;
        let (sender, scrapes) = mpsc::channel(MAX_CONNECTIONS);
        let router = Router::new()
            .route(
                "/metrics",
                get(metrics).fallback(method_not_allowed("GET, HEAD")),
            )
            .fallback(NO_ROUTE)
            .with_state(sender);
        let serve =
            move |socket| serve_one(socket, Instant::now(), router.clone(), MAX_SENDER_TIME);
        Ok(Some(Self {
            address,
            scrapes: Mutex::new(scrapes),
            _listener: listener::spawn(Port::Socket(socket), MAX_CONNECTIONS, serve),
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
        let mut scrapes = self.scrapes.lock().await;
        let mut waiting = Vec::new();
        while scrapes.recv_many(&mut waiting, MAX_CONNECTIONS).await > 0 {
            let fleet = FleetStatus::of(state.store.root()).await;
            let began = Instant::now();
            let mut status = Status::of(config, state, Some(&live.borrow()));
            status.fleet = fleet;
            let text = Bytes::from(Metrics::of(&status).to_string());
            for scrape in waiting.drain(..) {
                // Its client may have left.
                let _ = scrape.send(text.clone());
            }
            sleep((began.elapsed() * PAUSE_FACTOR).min(TIMEOUT / 2)).await;
        }
        pending().await
    }
}

async fn metrics(
    State(scrapes): State<mpsc::Sender<Scrape>>,
) -> std::result::Result<impl IntoResponse, TextResponse> {
    let (scrape, response) = oneshot::channel();
    let call = async { scrapes.send(scrape).await.ok().and(response.await.ok()) };
    let text = timeout(TIMEOUT, call).await.ok().flatten().ok_or(BUSY)?;
    Ok(([(header::CONTENT_TYPE, CONTENT_TYPE)], text))
}
