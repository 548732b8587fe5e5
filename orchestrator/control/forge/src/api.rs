//! A call to the API: with a token, conditional, repeated where that is safe, and bounded.

use super::error::{Outcome, Problem};
use super::keys::{Keys, Scope};
use super::wire::{Answer, within};
use super::{Forge, ForgeError, Result, limit, names, now};
use healhost_base::text::one_line;
use healhost_secrets::scrub;
use hyper::header::{ACCEPT, CACHE_CONTROL, HeaderValue, IF_NONE_MATCH};
use hyper::{Method, Request};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::fmt::Display;
use std::time::Duration;

/// A page of 100 pull requests, each with the longest body, is about half of this.
const MAX_BYTES: usize = 32 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;
pub const BACKOFF: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];

#[derive(Clone)]
pub struct Call<'a> {
    pub repo: &'a str,
    pub method: Method,
    /// Beneath the API's root, with its query.
    pub path: String,
    pub is_repeatable: bool,
    body: Option<Value>,
    /// Completes "cannot".
    action: String,
}

impl<'a> Call<'a> {
    /// `path` is beneath the repository's.
    pub fn get(repo: &'a str, path: &str, action: impl Into<String>) -> Result<Self> {
        Ok(Self {
            repo: names::repo(repo)?,
            method: Method::GET,
            path: format!("/repos/{repo}{path}"),
            is_repeatable: true,
            body: None,
            action: action.into(),
        })
    }

    pub fn post(repo: &'a str, path: &str, action: impl Into<String>, body: Value) -> Result<Self> {
        Ok(Self {
            method: Method::POST,
            is_repeatable: false,
            body: Some(body),
            ..Self::get(repo, path, action)?
        })
    }

    pub fn patch(
        repo: &'a str,
        path: &str,
        action: impl Into<String>,
        body: Value,
    ) -> Result<Self> {
        Ok(Self {
            method: Method::PATCH,
            ..Self::post(repo, path, action, body)?
        })
    }

    pub fn refused(&self, why: impl Display) -> ForgeError {
        ForgeError::Refused(format!("cannot {} in {}: {why}", self.action, self.repo))
    }

    pub fn unavailable(&self, why: impl Display) -> ForgeError {
        ForgeError::Unavailable(format!("cannot {} in {}: {why}", self.action, self.repo))
    }
}

/// The answer to a GET. Only the fields of `T` are cached: GitHub's answers hold clone tokens.
#[derive(Serialize, Deserialize)]
pub struct Fetched<T> {
    pub value: T,
    etag: Option<String>,
    pub link: Option<String>,
    pub total: Option<usize>,
}

pub fn etag<T>(known: &Option<Fetched<T>>) -> Option<&str> {
    known.as_ref()?.etag.as_deref()
}

pub trait Shape: Serialize + DeserializeOwned {}
impl<T: Serialize + DeserializeOwned> Shape for T {}

impl Forge {
    pub(super) async fn get<T: Shape>(&self, call: &Call<'_>) -> Outcome<T> {
        Ok(self.fetch(call).await?.value)
    }

    /// The cache answers only once the forge has said that it is right.
    pub(super) async fn fetch<T: Shape>(&self, call: &Call<'_>) -> Outcome<Fetched<T>> {
        let known = self.cache.load(&call.path);
        let answer = self.send(call, etag(&known)).await?;
        Ok(self.take(call, answer, known).await?)
    }

    pub(super) async fn take<T: Shape>(
        &self,
        call: &Call<'_>,
        answer: Answer,
        known: Option<Fetched<T>>,
    ) -> Result<Fetched<T>> {
        let [etag, link] = ["etag", "link"].map(|name| answer.header(name).map(str::to_owned));
        if let Some(known) = known.filter(|_| answer.status == 304) {
            self.read(call, answer).await?;
            let link = link.or(known.link);
            return Ok(Fetched { link, ..known });
        }
        let fetched = Fetched {
            etag: etag.filter(|etag| etag.len() <= 256),
            link,
            total: answer.number("x-total-count"),
            value: self.parse(call, answer).await?,
        };
        if fetched.etag.is_some() {
            self.remember(&call.path, &fetched);
        }
        Ok(fetched)
    }

    pub(super) async fn change<T: DeserializeOwned>(&self, call: &Call<'_>) -> Outcome<T> {
        let answer = self.send(call, None).await?;
        Ok(self.parse(call, answer).await?)
    }

    pub(super) fn remember(&self, key: &str, value: &impl Serialize) {
        self.cache.store(key, value, &self.secrets());
    }

    async fn read(&self, call: &Call<'_>, answer: Answer) -> Result<Vec<u8>> {
        let bytes = within(self.patience(), self.wire.whole(answer, MAX_BYTES)).await;
        bytes.map_err(|why| call.unavailable(why))
    }

    pub(super) async fn parse<T: DeserializeOwned>(
        &self,
        call: &Call<'_>,
        answer: Answer,
    ) -> Result<T> {
        // Serde's own text would quote the answer, which may hold a token.
        serde_json::from_slice(&self.read(call, answer).await?).map_err(|cause| {
            let (kind, line, column) = (cause.classify(), cause.line(), cause.column());
            call.unavailable(format_args!(
                "its answer is not what the API describes ({kind:?} error at {line}:{column})"
            ))
        })
    }

    /// The answer is a success, a 302 or a 304.
    pub(super) async fn send(&self, call: &Call<'_>, etag: Option<&str>) -> Outcome<Answer> {
        let scope = match call.method {
            Method::GET => Scope::Read,
            _ => Scope::Publish,
        };
        let token = self.token(call.repo, scope).await?;
        match (self.send_as(call, &token, etag).await, &self.keys) {
            // Nothing was done for a token that was rejected, so a POST can go again too.
            (Err(problem), Keys::App(app)) if problem.status == Some(401) => {
                app.reject(&token);
                let token = self.token(call.repo, scope).await?;
                self.send_as(call, &token, etag).await
            }
            (outcome, _) => outcome,
        }
    }

    pub(super) async fn send_as(
        &self,
        call: &Call<'_>,
        token: &str,
        etag: Option<&str>,
    ) -> Outcome<Answer> {
        for pause in BACKOFF.into_iter().filter(|_| call.is_repeatable) {
            match self.send_once(call, token, etag).await {
                Err(problem) if matches!(problem.error, ForgeError::Unavailable(_)) => {}
                outcome => return outcome,
            }
            tokio::time::sleep(pause).await;
        }
        self.send_once(call, token, etag).await
    }

    async fn send_once(&self, call: &Call<'_>, token: &str, etag: Option<&str>) -> Outcome<Answer> {
        self.limit.check(&self.cache)?;
        let api = self.wire.endpoint();
        let request = || {
            let mut request = Request::builder().method(&call.method);
            request = request.uri(format!("{}{}", api.path, call.path));
            // GitHub lets a proxy serve an answer for a minute.
            request = request.header(CACHE_CONTROL, "no-cache");
            if !self.is_gitea() {
                request = request.header(ACCEPT, "application/vnd.github+json");
                request = request.header("x-github-api-version", "2022-11-28");
            }
            match etag.and_then(|etag| HeaderValue::try_from(etag).ok()) {
                Some(etag) => request.header(IF_NONE_MATCH, etag),
                None => request,
            }
        };
        let exchange = self.wire.send(request, call.body.as_ref(), Some(token));
        let answer = within(self.patience(), exchange).await;
        let answer = answer.map_err(|why| call.unavailable(format!("{}: {why}", api.authority)))?;
        if matches!(answer.status, 200..300 | 302 | 304) {
            if let Some(until) = limit::Signs::of(&answer).spent_until(now()) {
                self.limit.hold(until, &self.cache);
            }
            return Ok(answer);
        }
        Err(self.problem(call, answer).await)
    }

    async fn problem(&self, call: &Call<'_>, answer: Answer) -> Problem {
        let (status, signs) = (answer.status, limit::Signs::of(&answer));
        let body = within(self.patience(), self.wire.whole(answer, MAX_ERROR_BYTES)).await;
        let said = explanation(&body.unwrap_or_default());
        if let Some(until) = signs.refused_until(status, &said, now()) {
            self.limit.hold(until, &self.cache);
            return ForgeError::RateLimited { until }.into();
        }
        let said = one_line(&scrub(&said, &self.secrets()), 400);
        let why = format!("the forge answered {status} {said}");
        let why = why.trim_end();
        let error = match status {
            408 | 500.. => call.unavailable(why),
            301 | 307 | 308 => call.refused(format!("{why}; if it has moved, use its new name")),
            _ => call.refused(why),
        };
        let status = Some(status);
        Problem { status, error }
    }
}

/// An error's `message`, and what its `errors` add.
fn explanation(body: &[u8]) -> String {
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
    let message = body["message"].as_str().map(str::to_owned);
    message
        .into_iter()
        .chain(details)
        .collect::<Vec<_>>()
        .join(": ")
}
