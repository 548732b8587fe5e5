//! Care of the ledger and what goes with it.

use serde::Deserialize;

/// The `[retention]` table.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct RetentionConfig {}

impl RetentionConfig {
    pub fn validate(&self) -> Result<(), String> {
        Ok(())
    }
}
