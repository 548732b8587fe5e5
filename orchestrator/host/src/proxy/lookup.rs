//! The host's own questions to a provider, which spend no tokens.

use super::{Api, Backend};
use crate::transport::Connection;
use bytes::Bytes;
use healhost_sandbox::{Doing, Result};
use hyper::header::{ACCEPT, HOST, USER_AGENT};
use hyper::{Request, StatusCode};
use serde_json::Value;

/// A gateway can list thousands of models.
const LONGEST_ANSWER: usize = 16 << 20;

impl Backend {
    pub(crate) fn api(&self) -> Api {
        self.api
    }

    pub(crate) async fn reach(&self) -> Result<Connection> {
        self.transport.connect().await.doing("connect")
    }

    /// Gets `path` below the base URL. The answer holds no secret, and is null unless it is JSON.
    pub(crate) async fn look_up(&self, path: &str) -> Result<(StatusCode, Value)> {
        let endpoint = &self.transport.endpoint;
        let mut head = Request::get(format!("{}{path}", endpoint.path))
            .header(HOST, &endpoint.authority)
            .header(ACCEPT, "application/json")
            .header(USER_AGENT, concat!("healhost/", env!("CARGO_PKG_VERSION")));
        if self.api == Api::Anthropic {
            head = head.header("anthropic-version", "2023-06-01");
        }
        let request = self.authorise(head.body(Bytes::new()).doing("address the request")?)?;
        let answer = self.reach().await?.send(request).await;
        let (head, body) = answer.doing("get an answer")?;
        let body = body.whole(LONGEST_ANSWER).await.doing("get an answer")?;
        let json = self.scrubber.json(body).map(|(json, _)| json);
        Ok((head.status, json.unwrap_or_default()))
    }
}
