//! `doctor`'s requests to a provider. They take the same path as a model call, and spend no tokens.

use super::{Api, Backend};
use bytes::Bytes;
use healhost_base::{Context, Result};
use healhost_net::client::{USER_AGENT, read_at_most};
use healhost_net::transport::Connection;
use hyper::header::{self, ACCEPT, HOST};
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
            .header(header::USER_AGENT, USER_AGENT);
        if self.api == Api::Anthropic {
            head = head.header("anthropic-version", "2023-06-01");
        }
        let request = self.authorise(head.body(Bytes::new()).context("address the request")?)?;
        let answer = self.reach().await?.send(request).await;
        let response = answer.context("get an answer")?;
        let status = response.status();
        let body = read_at_most(response, MAX_ANSWER)
            .await
            .context("get an answer")?;
        let json = self.scrubber.json(body.into()).map(|(json, _)| json);
        Ok((status, json.unwrap_or_default()))
    }
}
