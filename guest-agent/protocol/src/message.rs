//! Requests and replies.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// What the host can ask.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Set the clock and reseed the kernel's random generator. The first request to every VM.
    Reset { unix_ms: u64, entropy: [u8; 32] },
    /// Lay the writable disk over the read-only ones, as the root of all later requests.
    Mount,
    /// Run a command. Its output streams back before [`Reply::Exited`].
    Exec(Exec),
    /// As [`Request::Exec`], for a command of healhost's own. Its addresses are not randomised, so
    /// an emulator translates each program once, and not for every process.
    ExecOwn(Exec),
    /// Start a command and leave it running, with no output and no time limit, until the VM ends.
    Detach(Exec),
    /// Write a file as the unprivileged user. Data frames follow, and an empty one ends them.
    Put { path: String },
    /// Read a regular file as the unprivileged user. Data frames come before [`Reply::Done`].
    Get { path: String, max_bytes: u64 },
    /// Unmount the writable disk, so that it can become a read-only layer.
    Seal,
}

/// One command.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exec {
    pub argv: Vec<String>,
    /// The whole environment: a command inherits nothing.
    pub env: BTreeMap<String, String>,
    pub cwd: String,
    pub user: User,
    /// Join standard error to standard output, which keeps their order.
    pub merge_output: bool,
    pub limits: Limits,
}

/// Who runs a command.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum User {
    Worker,
    /// The worker, who may also make user namespaces, as containers need.
    WorkerWithNamespaces,
    Root,
}

/// The bounds of one command and all of its descendants.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    pub timeout_ms: u64,
    pub output_bytes: u64,
    /// Processes and threads alive at once.
    pub processes: u32,
}

/// How the agent ends a request.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Done,
    /// The command has ended, and so has every process that it started.
    Exited(Exit),
    /// The request could not be carried out. The agent is ready for the next.
    Failed(String),
}

/// How a command ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exit {
    /// Absent if a signal ended the command.
    pub code: Option<i32>,
    /// The limit that ended the command, or that it met on its way to failing.
    pub limit: Option<Limit>,
}

impl Exit {
    pub fn passed(&self) -> bool {
        self.code == Some(0) && self.limit.is_none()
    }
}

/// A resource that a command can run out of.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    Time,
    Output,
    Processes,
    Memory,
    Disk,
}
