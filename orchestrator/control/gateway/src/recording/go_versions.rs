//! Hides the releases that came after a time from a Go module proxy's list of versions.
//!
//! The list has no dates, so the proxy is asked about each version, from the highest down to the
//! one that `@latest` then meant.

use crate::fetcher::{Fetcher, Reply, read, reply};
use crate::refusal::Refusal;
use crate::request::DownloadRequest;
use bytes::Bytes;
use healhost_jobs::recording::is_lasting;
use hyper::{Method, StatusCode};
use jiff::Timestamp;
use semver::Version;
use serde_json::Value;
use std::collections::BTreeMap;

const MAX_ANSWER: usize = 1 << 20;
/// The list of Go's own toolchains has thousands of versions.
const MAX_QUESTIONS: usize = 256;

pub fn is_list(request: &DownloadRequest, answer: &Reply) -> bool {
    request.method == Method::GET
        && request.path.ends_with("/@v/list")
        && answer.status() == StatusCode::OK
}

pub async fn list_as_of(
    time: Timestamp,
    request: &DownloadRequest,
    list: Reply,
    fetcher: &mut Fetcher,
) -> Result<Reply, Refusal> {
    let list = text(list).await?;
    // Go itself ignores a line that does not start with a version.
    let names = list.lines().filter_map(|it| it.split_whitespace().next());
    let numbered = |name| Some((Version::parse(str::strip_prefix(name, 'v')?).ok()?, name));
    let mut versions: BTreeMap<_, _> = names.filter_map(numbered).collect();
    // `@latest` prefers these to any pre-release, and to any that is `+incompatible`.
    let is_plain = |version: &Version| version.pre.is_empty() && version.build.is_empty();
    let has_plain = versions.keys().any(is_plain);
    for (version, name) in versions.clone().into_iter().rev().take(MAX_QUESTIONS) {
        let released = released(name, request, fetcher).await?;
        if released.is_some_and(|released| released > time) {
            versions.remove(&version);
        } else if is_plain(&version) || !has_plain {
            break;
        }
    }
    let lines = versions.into_values().flat_map(|name| [name, "\n"]);
    Ok(reply(
        StatusCode::OK,
        "text/plain",
        String::from_iter(lines),
    ))
}

async fn released(
    version: &str,
    list: &DownloadRequest,
    fetcher: &mut Fetcher,
) -> Result<Option<Timestamp>, Refusal> {
    let mut request = list.clone();
    request.path = format!("{}{version}.info", list.path.trim_end_matches("list"));
    let answer = fetcher.fetch(&request, Bytes::new()).await?;
    let status = answer.status();
    if !is_lasting(status.as_u16()) {
        return Err(Refusal::Failed(format!(
            "{} answered {status}",
            request.url()
        )));
    }
    let details: Value = serde_json::from_str(&text(answer).await?).unwrap_or_default();
    Ok(details["Time"].as_str().and_then(|it| it.parse().ok()))
}

async fn text(answer: Reply) -> Result<String, Refusal> {
    let body = read(answer.into_body(), MAX_ANSWER).await;
    Ok(String::from_utf8_lossy(&body.map_err(Refusal::Failed)?).into_owned())
}
