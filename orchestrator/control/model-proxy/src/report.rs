//! What the proxy tells the pipeline about a fix step.

use healhost_base::text::one_line;
use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};

const MAX_REFUSALS_KEPT: usize = 32;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Report {
    /// The first requests that were refused, each with its reason.
    pub refused: Vec<String>,
    /// How the last call failed, unless a later one succeeded. A limit does not replace a failure
    /// of the provider, which may be what spent the budget.
    pub cause: Option<FailureCause>,
}

/// Why a model call failed, as far as the pipeline acts on it.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum FailureCause {
    Budget(String),
    RateLimited { retry_after_secs: Option<u64> },
    Upstream(String),
}

impl fmt::Display for FailureCause {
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
pub struct Recorder(Mutex<Record>);

#[derive(Default)]
struct Record {
    report: Report,
    /// The limit that was reached after the provider's failure.
    limit: Option<String>,
}

impl Recorder {
    fn lock(&self) -> MutexGuard<'_, Record> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn refused(&self, summary: &str) {
        let summary = one_line(summary, 300);
        let refused = &mut self.lock().report.refused;
        if refused.len() < MAX_REFUSALS_KEPT && !refused.contains(&summary) {
            refused.push(summary);
        }
    }

    pub fn call_ended(&self, cause: Option<FailureCause>) {
        let mut record = self.lock();
        let is_failing = !matches!(record.report.cause, None | Some(FailureCause::Budget(_)));
        match cause {
            Some(FailureCause::Budget(why)) if is_failing => record.limit = Some(why),
            _ => (record.report.cause, record.limit) = (cause, None),
        }
    }

    pub fn snapshot(&self) -> Report {
        let record = self.lock();
        let mut report = record.report.clone();
        match (&mut report.cause, &record.limit) {
            (Some(FailureCause::Upstream(why)), Some(limit)) => *why += &format!("; then {limit}"),
            (_, limit) => report.refused.extend(limit.clone()),
        }
        report
    }
}
