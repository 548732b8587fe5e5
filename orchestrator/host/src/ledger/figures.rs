//! Totals over the ledger, for `status` and the metrics. None of them reads all of it.

mod tally;

pub(super) use tally::carry_forward;
pub use tally::{START_BOUNDS_MS, Tally};

use super::{FILE, Ledger, text_of};
use crate::service::Volume;
use healhost_sandbox::{Doing, Result};
use jiff::Timestamp;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};
use std::collections::BTreeMap;
use std::path::Path;

/// More than the index of a write-ahead log takes.
const ROOM_FOR_INDEX: u64 = 1 << 20;

/// A heal that has no outcome.
pub struct Unfinished {
    pub id: String,
    pub repo: String,
    pub state: String,
    pub started_at: String,
}

impl Ledger {
    /// As [`Ledger::open`], but on a full disk it gives one that can only be read.
    pub fn open_to_read(root: &Path) -> Result<Self> {
        let is_full = || Volume::of(root).is_ok_and(|volume| volume.free_bytes < ROOM_FOR_INDEX);
        match Self::open(root) {
            Err(why) if is_full() => Self::open_alone(root).or(Err(why)),
            opened => opened,
        }
    }

    /// The first connection to a ledger must grow a file for the index of its log, unless it
    /// locks all others out. Then SQLite keeps that index in memory.
    fn open_alone(root: &Path) -> rusqlite::Result<Self> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(root.join(FILE), flags)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        connection.pragma_update(None, "locking_mode", "exclusive")?;
        connection.pragma_update(None, "query_only", true)?;
        connection.query_row("SELECT count(*) FROM marks", [], |_| Ok(()))?;
        let root = root.to_owned();
        Ok(Self { connection, root })
    }

    /// Runs `read` on the ledger as it is at one moment.
    pub fn at_one_moment<T>(&self, read: impl FnOnce() -> Result<T>) -> Result<T> {
        let _snapshot = (self.connection.unchecked_transaction()).doing("read the ledger")?;
        read()
    }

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
            .doing("read the ledger")
    }

    /// How the heals that started after `since` ended.
    pub fn outcomes_since(&self, since: Timestamp) -> Result<BTreeMap<String, u32>> {
        // No index has the times, but rows are in their order.
        let query = "SELECT outcome, count(*) FROM heals WHERE outcome IS NOT NULL AND rowid > \
                     coalesce((SELECT rowid FROM heals WHERE started_at <= ? \
                               ORDER BY rowid DESC LIMIT 1), 0) \
                     GROUP BY outcome";
        (self.connection.prepare_cached(query))
            .and_then(|mut query| {
                let rows = query.query_map([text_of(since)], |row| row.try_into())?;
                rows.collect()
            })
            .doing("read the ledger")
    }

    /// The tokens and the money that count against the host's ceilings, reservations included.
    pub fn spent_since(&self, since: Timestamp) -> Result<(u64, u64)> {
        let query = "SELECT coalesce(sum(tokens), 0), coalesce(sum(money), 0) FROM calls \
                     WHERE at > ?";
        let spent = (self.connection).query_row(query, [text_of(since)], |row| row.try_into());
        let (tokens, money): (i64, i64) = spent.doing("read the ledger")?;
        Ok((tokens.unsigned_abs(), money.unsigned_abs()))
    }
}
