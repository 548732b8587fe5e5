//! Ctrl-C and its kin. They cancel the running work, whose values then clean up as they drop.

use crate::{Context, Error, Result};
use tokio::signal::unix::{Signal, SignalKind, signal};

pub struct Interrupt {
    interrupt: Signal,
    terminate: Signal,
    /// Absent under `nohup`.
    hangup: Option<Signal>,
    has_cancelled: bool,
}

impl Interrupt {
    pub fn listen() -> Result<Self> {
        let listen = |kind| signal(kind).context("listen for signals");
        let hangup = (!ignores_hangup()).then(|| listen(SignalKind::hangup()));
        Ok(Self {
            interrupt: listen(SignalKind::interrupt())?,
            terminate: listen(SignalKind::terminate())?,
            hangup: hangup.transpose()?,
            has_cancelled: false,
        })
    }

    /// Runs `work` unless a signal comes first.
    pub async fn guard<T>(&mut self, work: impl Future<Output = T>) -> Result<T> {
        tokio::select! {
            biased;
            name = self.next() => {
                self.has_cancelled = true;
                Err(Error::Internal(format!("interrupted by {name}")))
            }
            finished = work => Ok(finished),
        }
    }

    /// Whether a signal has stopped any work that this guarded.
    pub fn has_cancelled(&self) -> bool {
        self.has_cancelled
    }

    /// Waits for a signal, and names it.
    pub async fn next(&mut self) -> &'static str {
        tokio::select! {
            biased;
            _ = self.interrupt.recv() => "SIGINT",
            _ = self.terminate.recv() => "SIGTERM",
            Some(()) = async { self.hangup.as_mut()?.recv().await } => "SIGHUP",
        }
    }
}

/// SIGHUP is the lowest bit of the mask of ignored signals.
fn ignores_hangup() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    mask.is_some_and(|mask| u64::from_str_radix(mask.trim(), 16).is_ok_and(|mask| mask & 1 == 1))
}
