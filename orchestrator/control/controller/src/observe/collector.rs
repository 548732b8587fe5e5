//! Sends a heal's trace to an OpenTelemetry collector, once. The ledger has it all in any case.

use super::spans;
use healhost_base::secret_file;
use healhost_base::text::one_line;
use healhost_config::TelemetryConfig;
use healhost_ledger::Record;
use healhost_net::{Endpoint, Trust, client, process_variable};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;
use std::time::Duration;
use tokio::sync::oneshot;

const TIMEOUT: Duration = Duration::from_secs(3);
const ROUTE: &str = "/v1/traces";
const MAX_ANSWER: usize = 64 << 10;
const HEADERS: &str = "telemetry.otlp_headers_file";
/// healhost sets these, because they describe the body that it writes.
const RESERVED: [&str; 4] = [
    "content-encoding",
    "content-length",
    "content-type",
    "transfer-encoding",
];

/// Does nothing unless a collector is configured. A failure is only a warning.
pub async fn export_trace(config: &TelemetryConfig, record: &Record) {
    let Some(trace) = config.otlp_url.as_ref().and_then(|_| spans::trace(record)) else {
        return;
    };
    if let Err(why) = deliver(config.clone(), trace).await {
        let line = one_line(&format!("notice: cannot send the trace: {why}"), 1000);
        tracing::warn!("{line}");
    }
}

/// Posts from a runtime of its own. A DNS lookup cannot be cancelled, so on the program's runtime
/// a slow one would delay the program's exit.
pub(super) async fn deliver(config: TelemetryConfig, trace: Value) -> Result<(), String> {
    let post = move || {
        let Some(collector) = Collector::new(&config)? else {
            return Ok(());
        };
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let runtime = builder.enable_all().build();
        let runtime = runtime.map_err(|cause| cause.to_string())?;
        let posted =
            runtime.block_on(async { tokio::time::timeout(TIMEOUT, collector.post(&trace)).await });
        runtime.shutdown_background();
        posted.unwrap_or_else(|_| Err(format!("no answer came in {TIMEOUT:?}")))
    };
    let (sender, result) = oneshot::channel();
    let thread = std::thread::Builder::new().spawn(move || sender.send(post()));
    thread.map_err(|cause| cause.to_string())?;
    result.await.map_err(|cause| cause.to_string())?
}

pub(super) struct Collector {
    client: reqwest::Client,
    endpoint: Endpoint,
    headers: HeaderMap,
}

impl Collector {
    pub fn new(config: &TelemetryConfig) -> Result<Option<Self>, String> {
        let Some(endpoint) = config.endpoint()? else {
            return Ok(None);
        };
        let headers = match &config.otlp_headers_file {
            Some(path) => parse_headers(&secret_file::read(path, HEADERS)?)
                .map_err(|why| format!("in {HEADERS} {path:?}, {why}"))?,
            None => HeaderMap::new(),
        };
        let ca_file = config.otlp_ca_file.as_deref();
        let trust = Trust::new(ca_file, "telemetry.otlp_ca_file", endpoint.is_tls)?;
        let client = client::unpooled(&trust, &process_variable)?;
        Ok(Some(Self {
            client,
            endpoint,
            headers,
        }))
    }

    /// An error quotes nothing of the answer, which may repeat a header.
    async fn post(&self, trace: &Value) -> Result<(), String> {
        let endpoint = &self.endpoint;
        let base = endpoint.path.strip_suffix(ROUTE).unwrap_or(&endpoint.path);
        let request = self
            .client
            .post(format!("{}{base}{ROUTE}", endpoint.origin()))
            .header(CONTENT_TYPE, "application/json")
            .headers(self.headers.clone())
            .body(trace.to_string());
        let response = request.send().await.map_err(|cause| {
            format!(
                "cannot reach {}: {}",
                endpoint.authority,
                client::describe(cause)
            )
        })?;
        let status = response.status();
        tracing::debug!(%status, "posted a trace");
        if !status.is_success() {
            return Err(format!("the collector answered {status}"));
        }
        match rejected_spans(&client::read_at_most(response, MAX_ANSWER).await?) {
            None | Some(0) => Ok(()),
            Some(count) => Err(format!("the collector rejected {count} spans")),
        }
    }
}

fn rejected_spans(answer: &[u8]) -> Option<u64> {
    let answer: Value = serde_json::from_slice(answer).ok()?;
    let count = &answer["partialSuccess"]["rejectedSpans"];
    count.as_u64().or_else(|| count.as_str()?.parse().ok())
}

/// An error does not quote the line, which holds a key.
pub(super) fn parse_headers(text: &str) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    for (number, line) in (1..).zip(text.lines().map(str::trim)) {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let header = line.split_once(':').and_then(|(name, value)| {
            let name = HeaderName::try_from(name.trim()).ok()?;
            Some((name, HeaderValue::try_from(value.trim()).ok()?))
        });
        let (name, value) = header.ok_or(format!("line {number} is not `Name: value`"))?;
        if RESERVED.contains(&name.as_str()) {
            return Err(format!("line {number} sets {name}, which healhost does"));
        }
        (headers.try_append(name, value)).map_err(|_| "there are too many headers")?;
    }
    Ok(headers)
}
