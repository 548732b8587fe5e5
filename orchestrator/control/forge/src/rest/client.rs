//! Sends a call: within the rate limit, again where that is safe, and with its reply bounded.

use super::cache::Cache;
use super::call::{Call, CallError, CallResult};
use super::rate_limit::{LimitHeaders, RateLimit};
use super::transport::{BoxError, Transport, header, within};
use crate::config::ForgeConfig;
use crate::error::{ForgeError, Result};
use crate::now;
use crate::secrets::{NEVER, Secrets, basic_credentials};
use bytes::Bytes;
use healhost_base::text::one_line;
use healhost_git::mirror::Source;
use healhost_net::Endpoint;
use healhost_net::client::read_at_most;
use healhost_secrets::scrub;
use hyper::Request;
use hyper::header::{CACHE_CONTROL, CONTENT_TYPE, HeaderMap, HeaderValue, IF_NONE_MATCH};
use reqwest::Response;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

/// A page of 100 pull requests, each with the longest body, is about half of this.
const MAX_REPLY_BYTES: usize = 32 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;
pub const BACKOFF: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];

pub struct Client {
    pub config: ForgeConfig,
    /// The API's root.
    pub api: Endpoint,
    pub transport: Transport,
    pub secrets: Secrets,
    /// The id of the token's account, once it has been read.
    pub(super) own_id: OnceLock<u64>,
    cache: Cache,
    rate_limit: RateLimit,
}

/// A reply that has been read whole.
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// [`Call::context`].
    context: String,
}

impl Client {
    pub fn new(
        config: &ForgeConfig,
        api_url: &str,
        cache: Option<&Path>,
        may_write_cache: bool,
    ) -> std::result::Result<Self, String> {
        let transport = Transport::new(api_url, config)?;
        let secrets = Secrets::default();
        for secret in &transport.secrets {
            secrets.add(secret, NEVER);
        }
        // Only the file's name, because systemd gives each unit its own credentials directory.
        let token = config.token_file.as_deref().and_then(Path::file_name);
        let identity = format!("{api_url} {:?} {token:?}", config.app_id);
        Ok(Self {
            config: config.clone(),
            api: Endpoint::parse(api_url)?,
            transport,
            secrets,
            own_id: OnceLock::new(),
            cache: Cache::new(cache, &identity, may_write_cache),
            rate_limit: RateLimit::default(),
        })
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_secs(self.config.timeout)
    }

    pub fn source(&self, repo: &str, token: &str) -> Source {
        Source::with_authorization(
            self.config.address(repo),
            format!("Basic {}", basic_credentials(token)),
            self.config.ca_file.clone(),
        )
    }

    pub fn recall<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        self.cache.load(key)
    }

    /// Caches `value`, unless it holds a secret.
    pub fn remember(&self, key: &str, value: &impl Serialize) {
        self.cache.store(key, value, &self.secrets.list());
    }

    /// `exchange` adds the credentials and sends. The response is a success, a 302 or a 304.
    pub async fn send<F: Future<Output = std::result::Result<Response, BoxError>>>(
        &self,
        call: &Call<'_>,
        etag: Option<&str>,
        exchange: impl Fn(Request<String>) -> F,
    ) -> CallResult<Response> {
        let mut pauses = BACKOFF.into_iter();
        loop {
            self.rate_limit.check(&self.cache)?;
            let exchanged = exchange(request(call, etag)?);
            let sent = within(self.timeout(), async {
                exchanged.await.map_err(|error| root_cause(&*error))
            });
            let failed = match sent.await {
                Ok(response) => match self.check_status(call, response).await {
                    Ok(response) => return Ok(response),
                    Err(failed) => failed,
                },
                Err(why) => {
                    let server = &self.api.authority;
                    call.unavailable(format!("{server}: {why}")).into()
                }
            };
            let may_retry =
                call.is_repeatable && matches!(failed.error, ForgeError::Unavailable(_));
            match pauses.next() {
                Some(pause) if may_retry => tokio::time::sleep(pause).await,
                _ => return Err(failed),
            }
        }
    }

    pub async fn read(&self, call: &Call<'_>, response: Response) -> Result<Reply> {
        let status = response.status().as_u16();
        let headers = response.headers().clone();
        let body = within(self.timeout(), read_at_most(response, MAX_REPLY_BYTES)).await;
        Ok(Reply {
            status,
            headers,
            body: body.map_err(|why| call.unavailable(why))?,
            context: call.context(),
        })
    }

    async fn check_status(&self, call: &Call<'_>, response: Response) -> CallResult<Response> {
        let status = response.status().as_u16();
        let path = call.path.split('?').next().unwrap_or_default();
        tracing::debug!("the forge answered {status} to {} {path}", call.method);
        let limits = LimitHeaders::of(response.headers());
        if matches!(status, 200..300 | 302 | 304) {
            if let Some(until) = limits.exhausted_until(now()) {
                self.rate_limit.hold(until, &self.cache);
            }
            return Ok(response);
        }
        let body = within(self.timeout(), read_at_most(response, MAX_ERROR_BYTES)).await;
        let message = explanation(&body.unwrap_or_default());
        if limits.is_limit(status, &message) {
            let until = limits.refused_until(now());
            let until = until.unwrap_or_else(|| self.rate_limit.back_off(&self.cache));
            self.rate_limit.hold(until, &self.cache);
            return Err(ForgeError::RateLimited { until }.into());
        }
        let message = one_line(&scrub(&message, &self.secrets.list()), 400);
        let why = format!("the forge answered {status} {message}");
        let why = why.trim_end();
        let error = match status {
            408 | 500.. => call.unavailable(why),
            301 | 307 | 308 => call.refused(format!("{why}; if it has moved, use its new name")),
            _ => call.refused(why),
        };
        Err(CallError {
            status: Some(status),
            message,
            error,
        })
    }
}

impl Reply {
    pub fn header<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        header(&self.headers, name)
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.body).map_err(|cause| {
            let line = cause.line();
            let column = cause.column();
            self.malformed(&format!("{:?} error at {line}:{column}", cause.classify()))
        })
    }

    /// Never pass a parser's own message: it would quote the reply, which may hold a token.
    pub fn malformed(&self, detail: &str) -> ForgeError {
        ForgeError::Unavailable(format!(
            "{}: its answer is not what the API describes ({detail})",
            self.context
        ))
    }
}

fn request(call: &Call<'_>, etag: Option<&str>) -> Result<Request<String>> {
    let mut request = Request::builder().method(&call.method).uri(&call.path);
    // Otherwise a proxy may serve one of GitHub's replies for a minute.
    request = request.header(CACHE_CONTROL, "no-cache");
    if let Some(Ok(etag)) = etag.map(HeaderValue::try_from) {
        request = request.header(IF_NONE_MATCH, etag);
    }
    if call.body.is_some() {
        request = request.header(CONTENT_TYPE, "application/json");
    }
    let body = call.body.as_ref().map(Value::to_string).unwrap_or_default();
    request.body(body).map_err(|why| call.unavailable(why))
}

/// Only the innermost error, because octocrab's own text can hold a backtrace.
fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}

/// An error reply's `message`, and what its `errors` add.
pub(super) fn explanation(body: &[u8]) -> String {
    let body: Value = serde_json::from_slice(body).unwrap_or_default();
    let details = body["errors"].as_array().into_iter().flatten().take(5);
    let details = details.filter_map(|error| match error.as_str().or(error["message"].as_str()) {
        Some(text) => Some(text.to_owned()),
        None => Some(format!(
            "{} {}",
            error["field"].as_str()?,
            error["code"].as_str()?
        )),
    });
    // GitLab's may be a list or a table of complaints, or have another name.
    let mut fields = ["message", "error_description", "error"].into_iter();
    let message = fields.find_map(|name| match &body[name] {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    });
    let parts: Vec<_> = message.into_iter().chain(details).collect();
    parts.join(": ")
}
