//! Tells a person, through a webhook, that a heal needs one.

#[cfg(test)]
mod tests;

use aws_lc_rs::hmac;
use bytes::Bytes;
use healhost_base::{Context, Error, Result, secret_file};
use healhost_config::NotifyConfig;
use healhost_domain::pull_request::span;
use healhost_net::transport::{Endpoint, Environment, Transport, Trust};
use healhost_secrets::scrubbed_line;
use hyper::header::{CONTENT_TYPE, HOST, USER_AGENT};
use hyper::{Request, Uri};
use serde_json::json;
use std::path::PathBuf;
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(10);
const SIGNATURE: &str = "x-healhost-signature-256";
const MAX_NAME: usize = 200;
const MAX_REASON: usize = 1000;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Notice {
    /// Such as `approval-needed`, `needs-human` or `breaker-open`.
    pub event: String,
    pub repo: String,
    pub heal: Option<String>,
    pub reason: String,
}

pub struct Notifier {
    transport: Transport,
    url: String,
    /// The URL's path and query.
    target: String,
    secret: Option<String>,
    timeout: Duration,
}

impl Notifier {
    /// Nothing, if no URL is configured.
    pub fn new(config: &NotifyConfig) -> Result<Option<Self>> {
        Self::with_env(config, &|name| {
            std::env::var(name).ok().filter(|value| !value.is_empty())
        })
        .map_err(|why| Error::InvalidInput(format!("cannot set up notifications: {why}")))
    }

    fn with_env(
        config: &NotifyConfig,
        env: Environment,
    ) -> std::result::Result<Option<Self>, String> {
        config.validate()?;
        let load = |file: &Option<PathBuf>, key| {
            let secret = file.as_ref().map(|path| secret_file::read(path, key));
            secret.transpose()
        };
        let Some(url) = load(&config.url_file, "notify.url_file")? else {
            return Ok(None);
        };
        // Some services put their key in the query.
        let endpoint = Endpoint::parse(url.split_once('?').map_or(&url, |(start, _)| start))?;
        if !endpoint.is_tls && !endpoint.is_loopback() {
            return Err("its URL would be sent unencrypted; use https".into());
        }
        let uri: Uri = url.parse().map_err(|_| "its URL is malformed")?;
        let query = uri.query().map(|query| format!("?{query}"));
        let trust = Trust::new(config.ca_file.as_deref(), "notify.ca_file", endpoint.is_tls)?;
        Ok(Some(Self {
            transport: Transport::new(endpoint, None, trust, env)?,
            target: uri.path().to_owned() + &query.unwrap_or_default(),
            secret: load(&config.secret_file, "notify.secret_file")?,
            url,
            timeout: TIMEOUT,
        }))
    }

    /// What no patch or log may hold.
    pub fn secrets(&self) -> Vec<String> {
        let own = [&self.url].into_iter().chain(&self.secret).cloned();
        own.chain(self.transport.secrets()).collect()
    }

    /// Posts once. An error quotes neither the URL nor the answer, which may repeat it.
    pub async fn send(&self, notice: &Notice) -> Result<()> {
        let late = |_| Err(format!("no answer came in {:?}", self.timeout));
        let sent = tokio::time::timeout(self.timeout, self.post(notice)).await;
        // A certificate's error names the host, and some services put their key there.
        let host = &self.transport.endpoint.host;
        sent.unwrap_or_else(late)
            .map_err(|why| why.replace(host, "its host"))
            .context("send a notification")
    }

    async fn post(&self, notice: &Notice) -> std::result::Result<(), String> {
        let body = payload(notice, &self.secrets());
        let mut request = Request::post(&self.target)
            .header(HOST, &self.transport.endpoint.authority)
            .header(USER_AGENT, "healhost")
            .header(CONTENT_TYPE, "application/json");
        if let Some(secret) = &self.secret {
            let key = hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
            let digits = hex::encode(hmac::sign(&key, body.as_bytes()));
            request = request.header(SIGNATURE, format!("sha256={digits}"));
        }
        let request = request.body(Bytes::from(body));
        let request = request.map_err(|cause| cause.to_string())?;
        let connection = self.transport.connect().await;
        let connection = connection.map_err(|cause| cause.to_string())?;
        let answer = connection.send(request).await;
        match answer.map_err(|cause| cause.to_string())?.0.status {
            status if status.is_success() => Ok(()),
            status => Err(format!("the receiver answered {status}")),
        }
    }
}

fn payload(notice: &Notice, secrets: &[String]) -> String {
    let clear = |text: &str, max| scrubbed_line(text, max, secrets);
    let [event, repo] = [&notice.event, &notice.repo].map(|text| clear(text, MAX_NAME));
    let heal = notice.heal.as_ref().map(|heal| clear(heal, MAX_NAME));
    let reason = clear(&notice.reason, MAX_REASON);
    let of_heal = heal.iter().map(|heal| format!(", heal {}", quoted(heal)));
    let text = format!(
        "healhost: {} in {}{}: {}",
        quoted(&event),
        quoted(&repo),
        of_heal.collect::<String>(),
        quoted(&reason)
    );
    json!({"event": event, "repo": repo, "heal": heal, "reason": reason, "text": text}).to_string()
}

/// Slack reads `<!channel>` and links a bare domain even in code. Its escapes would show as they
/// are in Mattermost's code, so look-alikes stand in for them.
fn quoted(text: &str) -> String {
    let span = span(text, MAX_REASON);
    let next = span.chars().skip(1).chain([' ']);
    let swap = |pair: (char, char)| match pair {
        ('<', _) => '‹',
        ('>', _) => '›',
        ('&', _) => '＆',
        ('.', next) if next.is_alphanumeric() => '․',
        (other, _) => other,
    };
    span.chars().zip(next).map(swap).collect()
}
