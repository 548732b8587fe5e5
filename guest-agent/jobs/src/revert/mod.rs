//! The job of the `revert` fixer, its report, and the rules of a bisection, which the host and the
//! guest share.

mod bisect;
mod failure;

pub use bisect::Bisection;
pub use failure::{Failure, Outcome};

use healhost_gate::Scripts;
use serde::{Deserialize, Serialize};

/// One red check to heal, and the bounds of the search.
#[derive(Debug, Serialize, Deserialize)]
pub struct Job {
    /// The shell command that must pass.
    pub check: String,
    /// Shell commands that run before the check in every probe.
    pub build: Vec<String>,
    /// The time limit of the check, and of each build command.
    pub check_timeout_secs: u64,
    /// The time limit of the whole search.
    pub time_limit_secs: u64,
    /// How much of that the host has used.
    pub spent_secs: u64,
    /// How many first parents to look back from the head.
    pub max_commits: u32,
    /// A commit on which CI passed the check.
    pub last_green: Option<String>,
    /// Present if the host has searched those commits already.
    pub bisection: Option<Bisection>,
    /// The patch policy as TOML. Only paths that it classes as source are reversed.
    pub policy: String,
    /// The scripts that the check executes.
    pub scripts: Scripts,
    /// How the check failed on the head, in another VM but at the same path.
    pub head: Run,
    /// The name of that failure's class, such as `format` or `test`.
    #[serde(default)]
    pub class: String,
}

/// How one command ended.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Run {
    /// Absent if a signal ended the command.
    pub exit_code: Option<i32>,
    pub timed_out: bool,
    pub duration_ms: u64,
    /// Standard output and error, interleaved. Above about 1 MiB the middle is cut.
    pub output: String,
}

impl Run {
    pub fn passed(&self) -> bool {
        self.exit_code == Some(0) && !self.timed_out
    }
}

/// What the search found. The fix itself is in the working tree.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Report {
    pub fixed: bool,
    /// One line, with a lower-case start and no final full stop.
    pub summary: String,
    /// The full id of the commit that turned the check red, if that is known.
    pub culprit: Option<String>,
    /// Why a person must judge the fix. One line, like the summary.
    #[serde(default)]
    pub doubt: Option<String>,
    /// How many trees the check was tried on.
    pub probes: u32,
    /// How long the build and the check ran on them.
    #[serde(default)]
    pub probes_ms: u64,
    /// The ancestors on which a CI job asked for downloads that its recording lacks.
    #[serde(default)]
    pub unrecorded: Vec<String>,
}
