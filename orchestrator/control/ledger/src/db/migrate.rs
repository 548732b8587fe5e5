//! Brings an SQLite file to its current version. The ledger and the inbox both use it.

use super::Fallible;
use rusqlite::{Connection, TransactionBehavior};

/// Step `n` takes a file from `user_version` `n` to `n + 1`. A released step never changes.
pub enum Step<'a> {
    Sql(&'a str),
    /// Returns false if it cannot run yet. The file then keeps its version until the next open.
    Code(&'a dyn Fn(&Connection) -> Fallible<bool>),
}

/// Runs the steps that the file lacks, each in its own transaction, and returns whether there were
/// any. The caller keeps other processes from doing the same.
pub fn migrate(connection: &mut Connection, application_id: u32, steps: &[Step]) -> Fallible<bool> {
    let found = supported_version(connection, steps.len())?;
    for (version, step) in (1u32..).zip(steps).skip(found as usize) {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        match step {
            Step::Sql(sql) => transaction.execute_batch(sql)?,
            Step::Code(run) if run(&transaction)? => {}
            Step::Code(_) => break,
        }
        transaction.pragma_update(None, "application_id", application_id)?;
        transaction.pragma_update(None, "user_version", version)?;
        transaction.commit()?;
    }
    Ok((found as usize) < steps.len())
}

/// The file's version, unless that is above `latest`.
pub(super) fn supported_version(connection: &Connection, latest: usize) -> Fallible<u32> {
    let version = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    check_version(version, latest).and(Ok(version))
}

pub(super) fn check_version(version: u32, latest: usize) -> Fallible<()> {
    if version as usize <= latest {
        return Ok(());
    }
    Err(format!("a newer healhost wrote it (version {version}; this one reads {latest})").into())
}
