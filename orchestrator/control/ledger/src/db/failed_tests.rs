//! The tests that heals found failing before any patch.

use super::{Ledger, text_of};
use healhost_base::Result;
use healhost_ci_logs::digest::Digest;
use jiff::Timestamp;

/// The output of each recent heal's first red run on its base. Each is digested again, so there
/// is a limit.
const RED_BASES: &str = "
    SELECT repo, base, started_at, outcome = 'flaky',
           (SELECT excerpt FROM vms JOIN runs ON runs.vm = vms.id
            WHERE vms.heal = heals.id AND subject = 'base' AND NOT green AND other_check IS NULL
            ORDER BY runs.rowid LIMIT 1) AS excerpt
    FROM heals WHERE +outcome IS NOT NULL AND heals.started_at >= ?1 AND excerpt IS NOT NULL";
const OF_ALL: &str = "ORDER BY rowid DESC LIMIT 1000";
const OF_ONE: &str = "AND rowid IN (SELECT rowid FROM heals WHERE repo = ?2 COLLATE NOCASE
                                    ORDER BY rowid DESC LIMIT 100)";

/// The tests that failed on one commit.
#[derive(Debug, Clone, Default)]
pub struct FailedTests {
    pub repo: String,
    pub commit: String,
    pub at: Timestamp,
    pub names: Vec<String>,
    /// Their check also passed on that commit.
    pub is_flake: bool,
}

impl Ledger {
    pub fn failed_tests(&self, since: Timestamp) -> Result<Vec<FailedTests>> {
        self.failed_in(OF_ALL, [text_of(since)])
    }

    /// Those of the repository with this address.
    pub fn failed_tests_of(&self, repo: &str, since: Timestamp) -> Result<Vec<FailedTests>> {
        self.failed_in(OF_ONE, (text_of(since), repo))
    }

    fn failed_in(&self, heals: &str, keys: impl rusqlite::Params) -> Result<Vec<FailedTests>> {
        self.select(&format!("{RED_BASES} {heals}"), keys, |row| {
            let (at, excerpt): (String, String) = (row.get(2)?, row.get(4)?);
            let digest = Digest::of(excerpt.as_bytes(), excerpt.len().max(1));
            let names = digest.tests.failed().into_iter().map(str::to_owned);
            Ok(FailedTests {
                repo: row.get(0)?,
                commit: row.get(1)?,
                at: at.parse().unwrap_or_default(),
                names: names.collect(),
                is_flake: row.get(3)?,
            })
        })
    }
}
