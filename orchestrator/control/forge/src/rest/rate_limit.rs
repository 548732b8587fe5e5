//! Rate limits. GitHub may ban a client that goes on sending, so every process obeys what one saw.

use super::cache::Cache;
use super::transport::header;
use crate::error::{ForgeError, Result};
use crate::now;
use healhost_net::client::retry_after;
use hyper::HeaderMap;
use std::sync::atomic::{AtomicI64, Ordering};

const CACHE_KEY: &str = "rate limit";
/// Twice GitHub's window, so that a wrong header or clock cannot stop healhost for good.
const MAX_WAIT_SECS: i64 = 7200;
const DEFAULT_WAIT_SECS: i64 = 60;

/// The time before which nothing is sent. Other processes learn it from the cache.
#[derive(Default)]
pub struct RateLimit(AtomicI64);

impl RateLimit {
    pub fn check(&self, cache: &Cache) -> Result<()> {
        match self.until(cache) {
            Some(until) => Err(ForgeError::RateLimited { until }),
            None => Ok(()),
        }
    }

    pub fn hold(&self, until: i64, cache: &Cache) {
        let until = self.until(cache).map_or(until, |other| other.max(until));
        self.0.store(until, Ordering::Relaxed);
        cache.store(CACHE_KEY, &until, &[]);
    }

    fn until(&self, cache: &Cache) -> Option<i64> {
        let known = [cache.load(CACHE_KEY), Some(self.0.load(Ordering::Relaxed))];
        let now = now();
        let is_plausible = |until: &i64| (now + 1..=now + MAX_WAIT_SECS).contains(until);
        known.into_iter().flatten().filter(is_plausible).max()
    }
}

/// What a response's headers say of the limits.
pub struct LimitHeaders {
    retry_after: Option<i64>,
    is_exhausted: bool,
    reset: Option<i64>,
}

impl LimitHeaders {
    pub fn of(headers: &HeaderMap) -> Self {
        Self {
            retry_after: retry_after(headers).map(|wait| wait.try_into().unwrap_or(i64::MAX)),
            is_exhausted: header(headers, "x-ratelimit-remaining") == Some(0u64),
            reset: header(headers, "x-ratelimit-reset"),
        }
    }

    /// When the quota returns, if it is used up.
    pub fn exhausted_until(&self, now: i64) -> Option<i64> {
        let reset = self.reset.filter(|reset| self.is_exhausted && *reset > now);
        reset.map(|reset| reset.min(now + MAX_WAIT_SECS))
    }

    /// `None` if the refusal is not a rate limit. A missing permission also gets a 403.
    pub fn refused_until(&self, status: u16, message: &str, now: i64) -> Option<i64> {
        let names_a_limit = self.retry_after.is_some()
            || self.is_exhausted
            || message.to_ascii_lowercase().contains("rate limit");
        let asked = self
            .retry_after
            .map(|wait| now + wait.clamp(1, MAX_WAIT_SECS));
        let until = asked.max(self.exhausted_until(now));
        let is_limit = status == 429 || (status == 403 && names_a_limit);
        is_limit.then_some(until.unwrap_or(now + DEFAULT_WAIT_SECS))
    }
}
