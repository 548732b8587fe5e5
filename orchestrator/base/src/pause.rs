//! Waiting for what can only be polled.

use std::time::{Duration, Instant};

/// Sleeps between two polls of something that has been awaited since `began`. The sleep grows with
/// the time so far, so a short wait ends promptly and a long one costs few polls.
pub async fn pause(began: Instant, max: Duration) {
    let time = (began.elapsed() / 32).clamp(Duration::from_micros(500), max);
    tokio::time::sleep(time).await;
}
