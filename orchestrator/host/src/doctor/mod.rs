//! What `doctor` finds.

use healhost_core::text::one_line;
use serde::Serialize;

/// Scripts depend on these field names.
#[derive(Serialize)]
pub struct Finding {
    /// `ok`, `warning` or `failure`.
    pub level: &'static str,
    pub subject: String,
    pub detail: String,
}

impl Finding {
    pub fn new(level: &'static str, subject: &str, detail: &str) -> Self {
        Self {
            level,
            subject: one_line(subject, 200),
            detail: one_line(detail, 1000),
        }
    }

    pub fn is_failure(&self) -> bool {
        self.level == "failure"
    }
}
