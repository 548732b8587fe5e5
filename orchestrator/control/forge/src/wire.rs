//! One exchange with one server. Octocrab makes the request, and is given no client of its own:
//! that would bring a second TLS stack, follow redirects and repeat POSTs.

use super::{ForgeConfig, lock};
use bytes::Bytes;
use healhost_net::transport::{Connection, Endpoint, Transport, Trust};
use http_body_util::BodyExt;
use http_body_util::combinators::BoxBody;
use hyper::body::Incoming;
use hyper::header::{HOST, HeaderMap, USER_AGENT};
use hyper::http::request::Builder;
use hyper::{Method, Request, Response};
use octocrab::{AuthState, OctoBody, OctocrabBuilder};
use serde_json::Value;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

const AGENT: &str = concat!("healhost/", env!("CARGO_PKG_VERSION"));
const MAX_IDLE: usize = 4;
const IDLE_TIMEOUT: Duration = Duration::from_secs(15);

/// A connection, as the service that octocrab sends through.
#[derive(Clone)]
struct Line(Arc<tokio::sync::Mutex<Connection>>);

impl tower_service::Service<Request<OctoBody>> for Line {
    type Response = Response<Incoming>;
    type Error = Box<dyn std::error::Error + Send + Sync>;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, Self::Error>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<OctoBody>) -> Self::Future {
        let connection = self.0.clone();
        Box::pin(async move {
            let (head, body) = request.into_parts();
            let request = Request::from_parts(head, body.collect().await?.to_bytes());
            Ok(connection.lock().await.request(request).await?)
        })
    }
}

pub struct Wire {
    transport: Transport,
    idle: Mutex<Vec<(Instant, Line)>>,
}

pub struct Answer {
    pub status: u16,
    headers: HeaderMap,
    body: BoxBody<Bytes, octocrab::Error>,
    line: Line,
}

impl Wire {
    pub fn new(endpoint: Endpoint, config: &ForgeConfig) -> Result<Self, String> {
        let trust = Trust::new(config.ca_file.as_deref(), "forge.ca_file", endpoint.is_tls)?;
        let env = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        Ok(Self {
            transport: Transport::new(endpoint, None, trust, &env)?,
            idle: Mutex::default(),
        })
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.transport.endpoint
    }

    pub fn secrets(&self) -> Vec<String> {
        self.transport.secrets()
    }

    pub async fn send(
        &self,
        request: impl Fn() -> Builder,
        body: Option<&Value>,
        token: Option<&str>,
    ) -> Result<Answer, String> {
        // The server may have closed an idle connection. Only a GET can then be sent again.
        if request().method_ref() == Some(&Method::GET)
            && let Some(line) = self.take_idle()
            && let Ok(answer) = self.send_on(line, request(), body, token).await
        {
            return Ok(answer);
        }
        let connection = self.transport.connect().await;
        let connection = connection.map_err(|cause| cause.to_string())?;
        let line = Line(Arc::new(connection.into()));
        self.send_on(line, request(), body, token).await
    }

    fn take_idle(&self) -> Option<Line> {
        let mut idle = lock(&self.idle);
        idle.retain(|(since, _)| since.elapsed() < IDLE_TIMEOUT);
        idle.pop().map(|(_, line)| line)
    }

    async fn send_on(
        &self,
        line: Line,
        request: Builder,
        body: Option<&Value>,
        token: Option<&str>,
    ) -> Result<Answer, String> {
        let auth = token.map_or(AuthState::None, |token| AuthState::AccessToken {
            token: token.to_owned().into(),
        });
        let builder = OctocrabBuilder::new_empty().with_service(line.clone());
        let Ok(octocrab) = builder.with_auth(auth).build();
        let request = request.header(HOST, &self.endpoint().authority);
        let request = octocrab.build_request(request.header(USER_AGENT, AGENT), body);
        let answer = octocrab.execute(request.map_err(root_cause)?).await;
        let (head, body) = answer.map_err(root_cause)?.into_parts();
        Ok(Answer {
            status: head.status.as_u16(),
            headers: head.headers,
            body,
            line,
        })
    }

    /// Reads the body, which frees its connection for another request.
    pub async fn whole(&self, mut answer: Answer, max_bytes: usize) -> Result<Vec<u8>, String> {
        let mut bytes = Vec::new();
        while let Some(chunk) = answer.chunk().await? {
            if bytes.len() + chunk.len() > max_bytes {
                return Err(format!("its answer is longer than {max_bytes} bytes"));
            }
            bytes.extend_from_slice(&chunk);
        }
        let mut idle = lock(&self.idle);
        if idle.len() < MAX_IDLE {
            idle.push((Instant::now(), answer.line));
        }
        Ok(bytes)
    }
}

impl Answer {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn number<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        self.header(name)?.trim().parse().ok()
    }

    pub async fn chunk(&mut self) -> Result<Option<Bytes>, String> {
        let frame = self.body.frame().await.transpose();
        let frame = frame.map_err(|error| format!("its answer was cut: {}", root_cause(error)))?;
        Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
    }
}

/// Octocrab's own text can hold a backtrace.
fn root_cause(error: octocrab::Error) -> String {
    let mut cause: &dyn std::error::Error = &error;
    while let Some(deeper) = cause.source() {
        cause = deeper;
    }
    cause.to_string()
}

pub async fn within<T>(
    patience: Duration,
    work: impl Future<Output = Result<T, String>>,
) -> Result<T, String> {
    let late = |_| format!("it did not answer within {} s", patience.as_secs());
    tokio::time::timeout(patience, work).await.map_err(late)?
}
