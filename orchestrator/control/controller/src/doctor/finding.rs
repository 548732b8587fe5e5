//! What `doctor` finds.

use healhost_base::text::one_line;
use serde::Serialize;
use std::fmt::Display;

pub const OK: &str = "ok";
pub const WARNING: &str = "warning";
pub const FAILURE: &str = "failure";

/// One result of one check.
#[derive(Debug, Serialize)]
pub struct Finding {
    /// `ok`, `warning` or `failure`.
    pub level: &'static str,
    pub subject: String,
    pub detail: String,
    /// What to do about it. Only `ok` has nothing.
    pub mend: Option<String>,
}

impl Finding {
    pub fn ok(subject: &str, detail: impl Display) -> Self {
        Self {
            mend: None,
            ..Self::new(OK, subject, detail, "")
        }
    }

    pub fn warning(subject: &str, detail: impl Display, mend: impl Display) -> Self {
        Self::new(WARNING, subject, detail, mend)
    }

    pub fn failure(subject: &str, detail: impl Display, mend: impl Display) -> Self {
        Self::new(FAILURE, subject, detail, mend)
    }

    pub fn new(
        level: &'static str,
        subject: &str,
        detail: impl Display,
        mend: impl Display,
    ) -> Self {
        Self {
            level,
            subject: one_line(subject, 200),
            detail: one_line(&detail.to_string(), 1000),
            mend: Some(one_line(&mend.to_string(), 1000)),
        }
    }

    pub fn is_failure(&self) -> bool {
        self.level == FAILURE
    }

    /// The detail, without the advice that it may end in.
    pub fn problem(&self) -> &str {
        let advice = self.mend.as_ref().map(|mend| format!("; {mend}"));
        let problem = advice.and_then(|advice| self.detail.strip_suffix(&advice));
        problem.unwrap_or(&self.detail)
    }
}

impl Display for Finding {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{}: {}", self.subject, self.problem())?;
        (self.mend.iter()).try_for_each(|mend| write!(formatter, "; {mend}"))
    }
}
