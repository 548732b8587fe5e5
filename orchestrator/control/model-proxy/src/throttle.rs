//! Bounds the host's work on requests that no budget counts: token counts, and those it refuses.

use std::time::Duration;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

const BYTES_PER_SECOND: f64 = (4 << 20) as f64;
/// How many seconds' worth of bytes may come at once.
const BURST: Duration = Duration::from_secs(4);

/// Delays bodies that come too fast to be parsed. It refuses none, so no client gives up.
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
