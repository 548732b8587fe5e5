//! What the host asks of the agent, and what it gets back.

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

/// An agent/v1 result. The fix itself is in the working tree.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub contract_version: String,
    pub outcome: Outcome,
    pub summary: String,
    pub changed_files: Vec<String>,
    /// The test files that the patch adds or extends.
    pub added_tests: Vec<String>,
    /// The model's own estimate, from 0 to 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub confidence: Option<f64>,
    /// What the model thinks that its change could break.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub risks: Vec<String>,
    /// How many rounds were used.
    pub iterations: u32,
    /// Input and output, cached or not, as the server counted them.
    pub tokens_used: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// The gate accepts the edits, and the check passed with them.
    Patched,
    NoFix,
    /// The working tree holds edits only if they are as good as `Patched`.
    NeedsHuman,
}
