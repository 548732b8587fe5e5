//! A command for a guest, and the places in a guest that commands name.

use healhost_domain::verdict::Purpose;
pub use healhost_protocol::layout::CHECKOUT;
use serde::{Deserialize, Serialize};

/// Where the host's files go. It is outside the checkout, so they never enter a patch.
pub const EXCHANGE: &str = "/work/.healhost";
/// A fixer's account of its work. flare-dispatch's adapters write it where they start.
pub const RESULT: &str = "agent-result.json";
/// The time limit of healhost's own commands.
const PLUMBING_SECS: u64 = 1800;

#[derive(Clone, Serialize, Deserialize)]
pub struct Command {
    pub purpose: Purpose,
    pub argv: Vec<String>,
    pub cwd: String,
    pub timeout_secs: u64,
}

impl Command {
    pub fn new(purpose: Purpose, argv: &[&str], timeout_secs: u64) -> Self {
        Self {
            purpose,
            argv: argv.iter().map(|&word| word.to_owned()).collect(),
            cwd: CHECKOUT.to_owned(),
            timeout_secs,
        }
    }

    /// As CI runs it: the first failure, even inside a pipeline, fails the script.
    pub fn shell(purpose: Purpose, script: &str, timeout_secs: u64) -> Self {
        let argv = ["bash", "-e", "-o", "pipefail", "-c", script];
        Self::new(purpose, &argv, timeout_secs)
    }

    /// A script of healhost's own.
    pub fn plumbing(script: &str) -> Self {
        Self::shell(Purpose::Checkout, script, PLUMBING_SECS)
    }

    /// A command of healhost's own that needs no shell. It is split at white space.
    pub fn plain(words: &str) -> Self {
        let argv: Vec<_> = words.split_whitespace().collect();
        Self::new(Purpose::Checkout, &argv, PLUMBING_SECS)
    }
}

/// The command line that moves the checkout and its branch to `commit`, and discards all changes to
/// tracked files.
pub fn switch(commit: &str) -> String {
    format!("git reset --quiet --hard {commit}")
}

/// As [`switch`], but it leaves every branch where it is.
pub fn detach(commit: &str) -> String {
    format!("git checkout --quiet --force --detach {commit}")
}
