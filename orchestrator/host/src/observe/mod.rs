//! What an operator sees of a running host.

use crate::config::NamedFile;
use serde::Deserialize;

/// The `[telemetry]` table.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct TelemetryConfig {}

impl TelemetryConfig {
    pub fn validate(&self) -> Result<(), String> {
        Ok(())
    }

    pub fn files(&mut self) -> impl Iterator<Item = NamedFile<'_>> {
        std::iter::empty()
    }
}
