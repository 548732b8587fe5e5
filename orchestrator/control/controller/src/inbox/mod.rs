//! What has been reported and not yet forgotten, in a file apart from the ledger.
//!
//! The ledger is for ever, and is backed up and shown to auditors. A product's telemetry must be
//! none of those, so it stays here, within `[signals]`, until its triage is over. Nothing here can
//! cause a push, so nothing is signed.

mod filing;
mod stored;
#[cfg(test)]
mod tests;

pub use filing::{Arrival, Filed};
pub use stored::StoredReport;

use healhost_base::{Context, Error, Result};
use healhost_ledger::db::migrate::{Step, migrate};
use rusqlite::{Connection, OpenFlags, Transaction, TransactionBehavior};
use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

const FILE: &str = "inbox.db";
const LOG_BYTES: i64 = 4 << 20;
pub const DAY_SECS: i64 = 24 * 3600;

pub struct Inbox {
    connection: Connection,
}

impl Inbox {
    pub fn exists(root: &Path) -> bool {
        root.join(FILE).exists()
    }

    /// Opens or creates the inbox of the state directory `root`.
    pub fn open(root: &Path) -> Result<Self> {
        let path = root.join(FILE);
        let connection = connect(&path).map_err(|why| {
            Error::Internal(format!("cannot use the inbox {}: {why}", path.display()))
        })?;
        Ok(Self { connection })
    }

    /// Makes the changes of `work` durable together, or none of them.
    pub fn together<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let behaviour = TransactionBehavior::Immediate;
        let transaction = Transaction::new_unchecked(&self.connection, behaviour);
        let transaction = transaction.context("write the inbox")?;
        let made = work()?;
        transaction
            .commit()
            .context("write the inbox")
            .and(Ok(made))
    }

    /// Whether a collector's turn has come. If so it is taken, so that no other process has it too.
    pub fn take_turn(&self, collector: &str, every: u64, now: i64) -> Result<bool> {
        // A clock that was set back must not stop it for long.
        let take = "INSERT INTO collectors (name, ran_at) VALUES (?1, ?2) ON CONFLICT DO UPDATE \
                    SET ran_at = ?2 WHERE abs(?2 - ran_at) >= ?3";
        Ok(self.change(take, (collector, now, every.cast_signed()))? > 0)
    }

    pub fn note_collected(&self, collector: &str, error: Option<&str>) -> Result<()> {
        let note = "UPDATE collectors SET error = ? WHERE name = ?";
        self.change(note, (error, collector)).map(drop)
    }

    /// Each collector whose last run failed, and why.
    pub fn failed_collectors(&self) -> Result<Vec<(String, String)>> {
        let query = "SELECT name, error FROM collectors WHERE error IS NOT NULL ORDER BY name";
        self.rows(query, (), |row| row.try_into())
    }

    fn change(&self, statement: &str, values: impl rusqlite::Params) -> Result<usize> {
        let statement = self.connection.prepare_cached(statement);
        (statement.and_then(|mut it| it.execute(values))).context("write the inbox")
    }

    fn rows<T>(
        &self,
        query: &str,
        values: impl rusqlite::Params,
        read: impl FnMut(&rusqlite::Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let query = self.connection.prepare_cached(query);
        (query.and_then(|mut it| it.query_map(values, read)?.collect())).context("read the inbox")
    }
}

/// The day in UTC, as `2031-05-17`.
pub fn day_of(at: i64) -> String {
    let time = jiff::Timestamp::from_second(at).unwrap_or_default();
    time.strftime("%Y-%m-%d").to_string()
}

fn connect(path: &Path) -> healhost_ledger::db::Fallible<Connection> {
    // SQLite does not wait for its own lock while a file is switched to WAL.
    let _turn = healhost_base::fs::lock(&path.with_file_name("."))?;
    // Only a new file is opened here: closing one that SQLite has open would drop its locks.
    match File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path)
    {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
        created => drop(created?),
    }
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let mut connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(Duration::from_secs(10))?;
    migrate(&mut connection, 0, &[Step::Sql(include_str!("schema.sql"))])?;
    connection.pragma_update(None, "journal_mode", "wal")?;
    // A sender that was answered does not send again.
    connection.pragma_update(None, "synchronous", "full")?;
    connection.pragma_update(None, "secure_delete", true)?;
    connection.pragma_update(None, "journal_size_limit", LOG_BYTES)?;
    Ok(connection)
}
