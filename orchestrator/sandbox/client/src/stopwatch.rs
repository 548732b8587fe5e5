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
        Self::started_ago(Duration::ZERO)
    }

    /// For work whose first part was timed by another process.
    pub fn started_ago(time: Duration) -> Self {
        let now = Instant::now();
        Self {
            began: now.checked_sub(time).unwrap_or(now),
            laps: Vec::new(),
        }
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
