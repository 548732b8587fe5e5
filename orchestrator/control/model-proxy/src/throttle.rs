//! Rate limits on a guest's model calls, and on the bytes that the host parses for it.

use crate::failure::Failure;
use std::collections::VecDeque;
use std::time::Duration;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

const BYTES_PER_SECOND: f64 = (4 << 20) as f64;
/// How many seconds' worth of bytes may come at once.
const BURST: Duration = Duration::from_secs(4);

/// Refuses requests beyond `budget.requests_per_minute`.
pub struct RequestRate {
    per_minute: usize,
    starts: Mutex<VecDeque<Instant>>,
}

impl RequestRate {
    pub fn new(per_minute: u32) -> Self {
        Self {
            per_minute: per_minute as usize,
            starts: Mutex::default(),
        }
    }

    pub async fn admit(&self, now: Instant) -> Result<(), Failure> {
        let mut starts = self.starts.lock().await;
        starts.retain(|start| now < *start + Duration::from_secs(60));
        if starts.len() >= self.per_minute {
            return Err(Failure::Limit(format!(
                "the fixer made over {} model requests in a minute (budget.requests_per_minute)",
                self.per_minute
            )));
        }
        starts.push_back(now);
        Ok(())
    }
}

/// Delays bodies that come too fast. This bounds the host's work on requests that no budget counts,
/// such as token counts and refused calls. It refuses none, so no client gives up.
pub struct Throttle {
    /// When the bytes so far would be through, had they come at the steady rate.
    clear_at: Mutex<Instant>,
}

impl Throttle {
    pub fn new() -> Self {
        Self {
            clear_at: Mutex::new(Instant::now()),
        }
    }

    pub async fn admit(&self, bytes: usize) {
        // The lock is held while waiting, so bodies go in order and an abandoned one costs nothing.
        let mut clear_at = self.clear_at.lock().await;
        let now = Instant::now();
        let backlog = clear_at.saturating_duration_since(now)
            + Duration::from_secs_f64(bytes as f64 / BYTES_PER_SECOND);
        if let Some(pause) = backlog.checked_sub(BURST) {
            sleep(pause).await;
        }
        *clear_at = now + backlog;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_request_counts_towards_the_rate_for_one_minute() {
        let rate = RequestRate::new(2);
        let began = Instant::now();
        for (second, is_admitted) in [(0, true), (30, true), (59, false), (60, true), (89, false)] {
            let answer = rate.admit(began + Duration::from_secs(second)).await;
            assert_eq!(answer.is_ok(), is_admitted, "{second}");
        }
    }
}
