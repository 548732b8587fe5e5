//! Why a detector did not pass.

use std::fmt;

/// The host quotes a check's last line, so the summary comes last.
#[derive(Debug)]
pub struct Failure {
    pub status: u8,
    details: String,
    summary: String,
}

impl Failure {
    /// A fault that a change to the code could mend.
    pub fn red(summary: String) -> Self {
        Self {
            status: 1,
            details: String::new(),
            summary,
        }
    }

    /// No measurement is possible. The host reads this status as `environment`.
    pub fn unusable(summary: String) -> Self {
        Self::red(summary).with_status(126)
    }

    /// A file or program is not there. The host reads this status as `environment` too.
    pub fn missing(summary: String) -> Self {
        Self::red(summary).with_status(127)
    }

    pub fn with_status(self, status: u8) -> Self {
        Self { status, ..self }
    }

    /// Puts `lines` before all that is there.
    pub fn after(mut self, lines: &str) -> Self {
        self.details = format!("{}\n{}", lines.trim_end(), self.details);
        self
    }

    /// Puts a program's last lines first, with a prefix, so that none can be mistaken for the
    /// detector's own.
    pub fn after_output_of(self, program: &str, output: &str) -> Self {
        let last = output.lines().rev().take(30);
        let mark = |line: &str| format!("  | {}\n", line.chars().take(400).collect::<String>());
        let mut lines: Vec<_> = last.map(mark).collect();
        lines.reverse();
        if lines.is_empty() {
            self
        } else {
            self.after(&format!(
                "The last output of {program}:\n{}",
                lines.concat()
            ))
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.details, self.summary)
    }
}
