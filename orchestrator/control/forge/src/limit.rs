//! Rate limits. GitHub may ban a client that goes on sending, so every process obeys what one saw.

use super::cache::Cache;
use super::wire::Answer;
use super::{ForgeError, Result, now};
use std::sync::atomic::{AtomicI64, Ordering};

const KEY: &str = "rate limit";
/// Twice GitHub's window, so that a wrong header or clock cannot stop healhost for good.
const LONGEST: i64 = 7200;
const USUAL: i64 = 60;

#[derive(Default)]
pub struct Limit(AtomicI64);

impl Limit {
    pub fn check(&self, cache: &Cache) -> Result<()> {
        match self.until(cache) {
            Some(until) => Err(ForgeError::RateLimited { until }),
            None => Ok(()),
        }
    }

    pub fn hold(&self, until: i64, cache: &Cache) {
        let until = self.until(cache).map_or(until, |other| other.max(until));
        self.0.store(until, Ordering::Relaxed);
        cache.store(KEY, &until, &[]);
    }

    fn until(&self, cache: &Cache) -> Option<i64> {
        let known = cache.load(KEY).into_iter();
        let (known, now) = (known.chain([self.0.load(Ordering::Relaxed)]), now());
        known
            .filter(|until| (now + 1..=now + LONGEST).contains(until))
            .max()
    }
}

/// What an answer's headers say of the limits.
#[derive(Debug, Default)]
pub struct Signs {
    retry_after: Option<i64>,
    is_spent: bool,
    reset: Option<i64>,
}

impl Signs {
    pub fn of(answer: &Answer) -> Self {
        Self {
            retry_after: answer.number("retry-after"),
            is_spent: answer.number("x-ratelimit-remaining") == Some(0u64),
            reset: answer.number("x-ratelimit-reset"),
        }
    }

    /// When the quota returns, if it is used up.
    pub fn spent_until(&self, now: i64) -> Option<i64> {
        let reset = self.reset.filter(|reset| self.is_spent && *reset > now);
        reset.map(|reset| reset.min(now + LONGEST))
    }

    /// Absent if the refusal is no rate limit. A 403 is also what a missing permission gets.
    pub fn refused_until(&self, status: u16, message: &str, now: i64) -> Option<i64> {
        let is_signed = self.retry_after.is_some()
            || self.is_spent
            || message.to_ascii_lowercase().contains("rate limit");
        let asked = self.retry_after.map(|wait| now + wait.clamp(1, LONGEST));
        let until = asked.max(self.spent_until(now)).unwrap_or(now + USUAL);
        (status == 429 || (status == 403 && is_signed)).then_some(until)
    }
}
