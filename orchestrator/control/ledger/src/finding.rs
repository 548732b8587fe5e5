//! The error for stored data that is not what the host signed.

use std::fmt::Display;

#[derive(Debug, thiserror::Error)]
#[error("{problem}")]
pub struct Finding {
    /// The first event that is altered or missing, if the problem is with one.
    pub event: Option<i64>,
    pub problem: String,
}

impl Finding {
    pub fn new(problem: impl Into<String>) -> Self {
        Self {
            event: None,
            problem: problem.into(),
        }
    }

    pub fn at(seq: i64, what: impl Display) -> Self {
        Self {
            event: Some(seq),
            problem: format!("event {seq} {what}"),
        }
    }

    /// A problem that `audit repair` can resolve.
    pub fn repairable(problem: impl Display) -> Self {
        Self::new(format!(
            "{problem}; restore a backup, or go on from what is left with `healhost audit repair`"
        ))
    }

    /// A database that cannot be read to its end is a finding too.
    pub fn of(error: Box<dyn std::error::Error>) -> Self {
        match error.downcast() {
            Ok(finding) => *finding,
            Err(why) => Self::new(format!("the ledger is damaged: {why}")),
        }
    }
}
