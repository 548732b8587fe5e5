//! What the proxy tells the pipeline about a fix step.

use healhost_core::text::one_line;
use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};

const MAX_REFUSALS_KEPT: usize = 32;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Report {
    /// The first requests that were refused, each with its reason.
    pub refused: Vec<String>,
    /// How the last call failed, unless a later one succeeded.
    pub trouble: Option<Trouble>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Trouble {
    Budget(String),
    RateLimited { retry_after_secs: Option<u64> },
    Upstream(String),
}

impl fmt::Display for Trouble {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Budget(why) | Self::Upstream(why) => formatter.write_str(why),
            Self::RateLimited { retry_after_secs } => {
                formatter.write_str("the model's provider is rate-limited or overloaded")?;
                retry_after_secs.map_or(Ok(()), |secs| write!(formatter, ", and asks for {secs} s"))
            }
        }
    }
}

#[derive(Default)]
pub struct Recorder(Mutex<Report>);

impl Recorder {
    fn lock(&self) -> MutexGuard<'_, Report> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn refused(&self, summary: &str) {
        let (summary, mut report) = (one_line(summary, 300), self.lock());
        if report.refused.len() < MAX_REFUSALS_KEPT && !report.refused.contains(&summary) {
            report.refused.push(summary);
        }
    }

    pub fn call_ended(&self, trouble: Option<Trouble>) {
        self.lock().trouble = trouble;
    }

    pub fn snapshot(&self) -> Report {
        self.lock().clone()
    }
}
