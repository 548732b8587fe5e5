//! The job of the `agent` fixer.

use healhost_gate::Scripts;
use serde::{Deserialize, Serialize};

/// One red check to heal, and the bounds of the attempt.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Job {
    /// The incident, as the host renders it. It is the model's first message.
    pub task: String,
    /// The shell command that must pass.
    pub check: String,
    /// Shell commands that run before each check.
    pub build: Vec<String>,
    /// The time limit of the check, and of each build command.
    pub check_timeout_secs: u64,
    /// The time limit of the whole attempt.
    pub time_limit_secs: u64,
    /// How many times the model may submit its edits to the gate and the check.
    #[serde(default = "Job::default_rounds")]
    pub rounds: u32,
    /// Replaces the system prompt. The text protocol's instructions are still added.
    #[serde(default)]
    pub prompt: Option<String>,
    #[serde(default)]
    pub tools: Tools,
    /// The patch policy as TOML.
    pub policy: String,
    /// The scripts that the check executes.
    pub scripts: Scripts,
}

impl Job {
    pub const fn default_rounds() -> u32 {
        4
    }
}

/// How the model calls tools.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Tools {
    /// Native, until the server rejects tools or the model does not call them; then text.
    #[default]
    Auto,
    /// The API's own tool calls.
    Native,
    /// Tags in the text of the reply.
    Text,
}
