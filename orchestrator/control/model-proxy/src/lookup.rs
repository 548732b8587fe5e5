//! The host's own questions to a provider, which spend no tokens.

use super::{Api, Backend};
use bytes::Bytes;
use healhost_base::{Context, Result};
use healhost_net::transport::Connection;
use hyper::header::{ACCEPT, HOST, USER_AGENT};
use hyper::{Request, StatusCode};
use serde_json::Value;

/// A gateway can list thousands of models.
const MAX_ANSWER: usize = 16 << 20;

impl Backend {
    pub fn api(&self) -> Api {
        self.api
    }

    pub async fn reach(&self) -> Result<Connection> {
        self.transport.connect().await.context("connect")
    }

    /// Gets `path` below the base URL. The answer holds no secret, and is null unless it is JSON.
    pub async fn look_up(&self, path: &str) -> Result<(StatusCode, Value)> {
        let endpoint = &self.transport.endpoint;
        let mut head = Request::get(format!("{}{path}", endpoint.path))
            .header(HOST, &endpoint.authority)
            .header(ACCEPT, "application/json")
            .header(USER_AGENT, concat!("healhost/", env!("CARGO_PKG_VERSION")));
        if self.api == Api::Anthropic {
            head = head.header("anthropic-version", "2023-06-01");
        }
        let request = self.authorise(head.body(Bytes::new()).context("address the request")?)?;
        let answer = self.reach().await?.send(request).await;
        let (head, body) = answer.context("get an answer")?;
        let body = body.whole(MAX_ANSWER).await.context("get an answer")?;
        let json = self.scrubber.json(body).map(|(json, _)| json);
        Ok((head.status, json.unwrap_or_default()))
    }
}
