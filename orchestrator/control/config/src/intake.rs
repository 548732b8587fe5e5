//! The bounds on what is reported to the host, and where the daily triage goes.

use super::check_ranges;
use serde::Deserialize;

/// The `[signals]` table. Each limit is for one source, so that none can crowd another out. The
/// dispatches for one repository are a source.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct Signals {
    pub new_keys_per_hour: u32,
    pub most_keys: u32,
    /// Of those that need a regression test.
    pub heals_per_day: u32,
    /// How long a signal stays after its triage.
    pub keep_days: u32,
}

impl Default for Signals {
    fn default() -> Self {
        Self {
            new_keys_per_hour: 60,
            most_keys: 500,
            heals_per_day: 3,
            keep_days: 0,
        }
    }
}

impl Signals {
    pub(super) fn validate(&self) -> Result<(), String> {
        let keys = [
            (
                "signals.new_keys_per_hour",
                self.new_keys_per_hour,
                1..=10_000,
            ),
            ("signals.most_keys", self.most_keys, 1..=10_000),
            ("signals.heals_per_day", self.heals_per_day, 1..=1000),
            ("signals.keep_days", self.keep_days, 0..=3650),
        ];
        check_ranges(&keys.map(|(key, value, range)| (key, Some(value.into()), range)))
    }
}

/// Where a repository's part of the daily report goes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum TriageTo {
    #[default]
    File,
    /// The file, and a draft pull request.
    PullRequest,
    Off,
}
