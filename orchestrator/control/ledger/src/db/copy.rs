//! The ledger as one file, which needs no log beside it.

use super::{Fallible, Ledger, rows};
use healhost_base::{Context, Result};
use rusqlite::Connection;
use rusqlite::backup::{Backup, StepResult};
use std::path::Path;

impl Ledger {
    /// Copies it as it is at one moment, and holds up no writer. Returns the heals in the copy.
    pub(crate) fn copy_to(&self, path: &Path) -> Result<Vec<String>> {
        let copy = copy(&self.connection, path).context("copy the ledger")?;
        let heals = "SELECT id FROM heals ORDER BY rowid";
        rows::select(&copy, heals, [], |row| row.get(0)).context("copy the ledger")
    }

    /// For the only connection. A plain close would leave the log in silence if it had to.
    pub(crate) fn close_whole(self) -> Result<()> {
        drop_log(&self.connection).context("close the ledger")
    }
}

pub(super) fn copy(ledger: &Connection, path: &Path) -> Fallible<Connection> {
    let mut copy = Connection::open(path)?;
    // In one step, since a write between two would start it again.
    if Backup::new(ledger, &mut copy)?.step(-1)? != StepResult::Done {
        return Err("it is locked".into());
    }
    drop_log(&copy).and(Ok(copy))
}

fn drop_log(connection: &Connection) -> Fallible<()> {
    let mode = |row: &rusqlite::Row| row.get::<_, String>(0);
    match &*connection.pragma_update_and_check(None, "journal_mode", "delete", mode)? {
        "delete" => Ok(()),
        _ => Err("its log is in use".into()),
    }
}
