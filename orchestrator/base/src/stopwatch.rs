//! Times the phases of a piece of work, so that they add up to the whole.

use std::time::{Duration, Instant};

/// A phase's name, and how long it took.
pub type Lap = (&'static str, Duration);

#[derive(Debug, Clone)]
pub struct Stopwatch {
    began: Instant,
    laps: Vec<Lap>,
}

impl Stopwatch {
    pub fn start() -> Self {
        let (began, laps) = (Instant::now(), Vec::new());
        Self { began, laps }
    }

    /// Ends a phase, which began when the last one ended.
    pub fn lap(&mut self, name: &'static str) {
        let time = self.began.elapsed().saturating_sub(self.total());
        self.laps.push((name, time));
    }

    pub fn laps(&self) -> &[Lap] {
        &self.laps
    }

    /// The time until the end of the last phase.
    pub fn total(&self) -> Duration {
        self.laps.iter().map(|lap| lap.1).sum()
    }

    pub fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }
}

/// Sleeps before another look at something that gives no signal, and has been awaited since
/// `began`. The wait grows with the time so far, so little is lost to either sleeping or looking.
pub async fn pause(began: Instant, longest: Duration) {
    let time = (began.elapsed() / 32).clamp(Duration::from_micros(500), longest);
    tokio::time::sleep(time).await;
}
