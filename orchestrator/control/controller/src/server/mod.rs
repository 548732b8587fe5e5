//! The optional listener: a forge's webhooks, dispatches, alerts, and a health probe.
//! `docs/reference/openapi.json` describes its routes.
//!
//! Anyone may connect, so connections, memory and time are bounded before anyone is authenticated.
//! Each group of routes is a `Router` with its own state, and [`Server::open`] merges them.

mod alerts;
mod body;
mod dispatch;
mod forge_headers;
mod handler;
pub(crate) mod intake;
#[cfg(test)]
mod tests;
mod webhook;
mod webhook_secret;

pub use webhook::{Delivery, Receipt};

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;
use handler::IntakeHandler;
use healhost_base::{Error, Result};
use healhost_config::Config;
use healhost_config::server::DISPATCH_KEY;
use healhost_net::server::{Listener, MAX_SENDER_TIME, NO_ROUTE, TextResponse, method_not_allowed};
use intake::IntakeMessage;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use tokio::sync::mpsc;

/// Dropping it closes the listener and its connections.
pub struct Server {
    secrets: Vec<String>,
    listener: Listener,
}

impl Server {
    /// Returns `None` if the configuration gives no address.
    pub(crate) async fn open(
        config: &Config,
        deliveries: mpsc::Sender<Delivery>,
        intake: mpsc::Sender<IntakeMessage>,
    ) -> Result<Option<Self>> {
        let Config {
            server, sources, ..
        } = config;
        let Some(address) = server.listen else {
            return Ok(None);
        };
        server.validate_for(sources).map_err(Error::InvalidInput)?;
        let mut secrets = Vec::new();
        let mut read = |path: &Path, key: &str| {
            let secret = healhost_config::server::secret(path, key).map_err(Error::InvalidInput);
            secret.inspect(|secret| secrets.push(secret.clone()))
        };
        let webhook_secrets = webhook_secret::WebhookSecret::all(config, &mut read)?;
        let dispatch_file = server.dispatch_secret_file.as_ref();
        let dispatch_secret = (dispatch_file.map(|path| read(path, DISPATCH_KEY))).transpose()?;
        let tls = server.tls().map_err(Error::InvalidInput)?;

        let intake = Arc::new(IntakeHandler::new(intake));
        let health = get(TextResponse(StatusCode::OK, "ok"));
        let router = Router::new()
            .route("/healthz", health.fallback(method_not_allowed("GET, HEAD")))
            .merge(webhook::routes(webhook_secrets, deliveries))
            .merge(dispatch::routes(dispatch_secret.as_deref(), intake.clone()))
            .merge(alerts::routes(sources, read, intake)?)
            .fallback(NO_ROUTE);

        let listener = Listener::open(address, tls, router, MAX_SENDER_TIME).await?;
        Ok(Some(Self { listener, secrets }))
    }

    pub fn address(&self) -> SocketAddr {
        self.listener.address
    }

    /// What no patch or log may hold.
    pub fn secrets(&self) -> Vec<String> {
        self.secrets.clone()
    }
}
