//! The result file that the agent leaves for the host.

use serde::{Deserialize, Serialize};
use serde_json::Value;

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
    /// What the model thinks that its change could break, as it wrote it. The host removes
    /// secrets from this and shortens it.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub risks: Value,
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
