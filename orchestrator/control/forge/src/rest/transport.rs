//! The connections to one server. Requests name only a path, so none can reach another origin.

use crate::config::ForgeConfig;
use healhost_net::client::{self, describe};
use healhost_net::{Endpoint, Environment, Trust};
use hyper::{HeaderMap, Method, Request};
use reqwest::{Body, Response};
use std::time::Duration;

const MAX_IDLE_CONNECTIONS: usize = 4;
const IDLE_TIMEOUT: Duration = Duration::from_secs(15);

pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Clones share their connections.
#[derive(Clone)]
pub struct Transport {
    /// The URL that each request's path is appended to.
    root: String,
    pooled: reqwest::Client,
    /// For requests that change something. The server may close an idle connection at any time,
    /// and such a request could not then be sent again.
    unpooled: reqwest::Client,
    /// The credentials of the host's proxy.
    pub secrets: Vec<String>,
}

impl Transport {
    pub fn new(root: &str, config: &ForgeConfig) -> Result<Self, String> {
        let env = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        Self::with_environment(root, config, &env)
    }

    pub fn with_environment(
        root: &str,
        config: &ForgeConfig,
        env: Environment,
    ) -> Result<Self, String> {
        let endpoint = Endpoint::parse(root)?;
        let trust = Trust::new(config.ca_file.as_deref(), "forge.ca_file", endpoint.is_tls)?;
        let build = |max_idle| {
            let builder = client::builder(&trust, env)?.pool_idle_timeout(IDLE_TIMEOUT);
            let builder = builder.pool_max_idle_per_host(max_idle);
            builder.build().map_err(describe)
        };
        Ok(Self {
            root: root.to_owned(),
            pooled: build(MAX_IDLE_CONNECTIONS)?,
            unpooled: build(0)?,
            secrets: healhost_net::client::proxy_secret(&endpoint, env)?
                .into_iter()
                .collect(),
        })
    }

    pub async fn send(&self, request: Request<impl Into<Body>>) -> Result<Response, BoxError> {
        let (head, body) = request.into_parts();
        let path = head.uri.path_and_query().map_or("", |path| path.as_str());
        let client = match head.method {
            Method::GET => &self.pooled,
            _ => &self.unpooled,
        };
        let request = client.request(head.method, format!("{}{path}", self.root));
        let sent = request.headers(head.headers).body(body).send();
        Ok(sent.await.map_err(describe)?)
    }
}

pub async fn within<T>(
    timeout: Duration,
    work: impl Future<Output = Result<T, String>>,
) -> Result<T, String> {
    let late = |_| format!("it did not answer within {} s", timeout.as_secs());
    tokio::time::timeout(timeout, work).await.map_err(late)?
}

pub fn header<T: std::str::FromStr>(headers: &HeaderMap, name: &str) -> Option<T> {
    headers.get(name)?.to_str().ok()?.trim().parse().ok()
}
