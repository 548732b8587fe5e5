//! Tells a person, through a webhook, that a heal needs one.

#[cfg(test)]
mod tests;

use aws_lc_rs::hmac;
use healhost_base::{Context, Error, Result, secret_file};
use healhost_config::NotifyConfig;
use healhost_domain::pull_request::span;
use healhost_net::{Endpoint, Environment, Trust, client, process_variable};
use healhost_secrets::scrubbed_line;
use reqwest::Url;
use reqwest::header::CONTENT_TYPE;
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
    /// Where to act on it. healhost builds this from its configuration.
    pub url: String,
}

pub struct Notifier {
    client: reqwest::Client,
    url: Url,
    signing_key: Option<hmac::Key>,
    /// The URL, the signing secret and the proxy's credential.
    secrets: Vec<String>,
    timeout: Duration,
}

impl Notifier {
    /// Returns `None` if no URL is configured.
    pub fn new(config: &NotifyConfig) -> Result<Option<Self>> {
        Self::with_env(config, &process_variable)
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
        let trust = Trust::new(config.ca_file.as_deref(), "notify.ca_file", endpoint.is_tls)?;
        let secret = load(&config.secret_file, "notify.secret_file")?;
        let key = |secret: &String| hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
        let proxy_secret = client::proxy_secret(&endpoint, env)?;
        Ok(Some(Self {
            client: client::unpooled(&trust, env)?,
            url: url.parse().map_err(|_| "its URL is malformed")?,
            signing_key: secret.as_ref().map(key),
            secrets: [Some(url), secret, proxy_secret]
                .into_iter()
                .flatten()
                .collect(),
            timeout: TIMEOUT,
        }))
    }

    /// What no patch or log may hold.
    pub fn secrets(&self) -> Vec<String> {
        self.secrets.clone()
    }

    /// Posts once. An error quotes neither the URL nor the answer, which may repeat it.
    pub async fn send(&self, notice: &Notice) -> Result<()> {
        let late = |_| Err(format!("no answer came in {:?}", self.timeout));
        let sent = tokio::time::timeout(self.timeout, self.post(notice)).await;
        // A certificate's error names the host, and some services put their key there.
        let host = self.url.host_str().unwrap_or_default();
        let host = host.trim_matches(['[', ']']);
        sent.unwrap_or_else(late)
            .map_err(|why| why.replace(host, "its host"))
            .context("send a notification")
    }

    async fn post(&self, notice: &Notice) -> std::result::Result<(), String> {
        let body = payload(notice, &self.secrets);
        let mut request = self
            .client
            .post(self.url.clone())
            .header(CONTENT_TYPE, "application/json");
        if let Some(key) = &self.signing_key {
            let digits = hex::encode(hmac::sign(key, body.as_bytes()));
            request = request.header(SIGNATURE, format!("sha256={digits}"));
        }
        let status = request
            .body(body)
            .send()
            .await
            .map_err(client::describe)?
            .status();
        tracing::debug!(event = notice.event, %status, "posted a notice");
        if !status.is_success() {
            return Err(format!("the receiver answered {status}"));
        }
        Ok(())
    }
}

fn payload(notice: &Notice, secrets: &[String]) -> String {
    let clear = |text: &str, max| scrubbed_line(text, max, secrets);
    let [event, repo] = [&notice.event, &notice.repo].map(|text| clear(text, MAX_NAME));
    let heal = notice.heal.as_ref().map(|heal| clear(heal, MAX_NAME));
    let reason = clear(&notice.reason, MAX_REASON);
    let of_heal = heal.iter().map(|heal| format!(", heal {}", quoted(heal)));
    let url = &notice.url;
    let text = format!(
        "healhost: {} in {}{}: {} {url}",
        quoted(&event),
        quoted(&repo),
        of_heal.collect::<String>(),
        quoted(&reason)
    );
    json!({"event": event, "repo": repo, "heal": heal, "reason": reason, "url": url, "text": text})
        .to_string()
}

/// Wraps untrusted text as inline code. Slack acts on `<!channel>` and links a bare domain even in
/// code, and Mattermost would print Slack's escapes literally, so look-alike characters are used.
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
