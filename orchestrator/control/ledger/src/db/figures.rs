//! Totals over the ledger, for `status` and the metrics. None of them reads all of it.

mod tally;

pub(super) use tally::carry_forward;
pub use tally::{Day, START_BOUNDS_MS, Starts, Tally};

use super::{Ledger, text_of};
use healhost_base::{Context, Result};
use jiff::Timestamp;
use std::collections::BTreeMap;

/// A heal that has no outcome.
pub struct Unfinished {
    pub id: String,
    pub repo: String,
    pub state: String,
    pub started_at: String,
}

impl Ledger {
    /// Oldest first.
    pub fn unfinished_heals(&self) -> Result<Vec<Unfinished>> {
        let query = "SELECT id, repo, state, started_at FROM heals WHERE outcome IS NULL \
                     ORDER BY started_at";
        let heal = |row: &rusqlite::Row| {
            let (id, repo, state, started_at) = row.try_into()?;
            Ok(Unfinished {
                id,
                repo,
                state,
                started_at,
            })
        };
        (self.connection.prepare_cached(query))
            .and_then(|mut query| query.query_map([], heal)?.collect())
            .context("read the ledger")
    }

    /// How the heals that started after `since` ended.
    pub fn outcomes_since(&self, since: Timestamp) -> Result<BTreeMap<String, u32>> {
        // No index has the times, but rows are in their order.
        let query = "SELECT outcome, count(*) FROM heals WHERE +outcome IS NOT NULL AND rowid > \
                     coalesce((SELECT rowid FROM heals WHERE started_at <= ? \
                               ORDER BY rowid DESC LIMIT 1), 0) \
                     GROUP BY outcome";
        (self.connection.prepare_cached(query))
            .and_then(|mut query| {
                let rows = query.query_map([text_of(since)], |row| row.try_into())?;
                rows.collect()
            })
            .context("read the ledger")
    }

    /// The tokens and the money that count against the host's ceilings, reservations included.
    pub fn spent_since(&self, since: Timestamp) -> Result<(u64, u64)> {
        let query = "SELECT coalesce(sum(tokens), 0), coalesce(sum(money), 0) FROM calls \
                     WHERE at > ?";
        let spent = (self.connection).query_row(query, [text_of(since)], |row| row.try_into());
        let (tokens, money): (i64, i64) = spent.context("read the ledger")?;
        Ok((tokens.unsigned_abs(), money.unsigned_abs()))
    }
}
