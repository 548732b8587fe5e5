//! A failure to heal, whatever its source.

use serde::Serialize;

/// What must pass, and how to get ready for it. Each is a shell command of the operator's.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Check {
    pub run: String,
    /// Run once in the prepare VM. What they write is cached.
    pub setup: Vec<String>,
    /// Run before the check, after every checkout.
    pub build: Vec<String>,
    /// The time limit of each of these commands.
    pub timeout_secs: u64,
}

/// One check on one commit.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Incident {
    /// An absolute path, or a URL without credentials.
    pub repo: String,
    /// The full id of the commit.
    pub base: String,
    pub check: Check,
    pub image: String,
}
