//! Opens the ledger's file: recognises it, then brings it to the current version.

use super::migrate::{Step, check_version, migrate, supported_version};
use super::{Fallible as Result, reserve, swap};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags};
use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

const SQL_STEPS: [&str; 9] = [
    include_str!("001.sql"),
    include_str!("002.sql"),
    include_str!("003.sql"),
    include_str!("004.sql"),
    include_str!("005.sql"),
    include_str!("006.sql"),
    include_str!("007.sql"),
    include_str!("008.sql"),
    include_str!("009.sql"),
];
/// The version of a ledger that has had every step.
pub const LATEST: usize = SQL_STEPS.len() + 1;
const APPLICATION_ID: u32 = u32::from_be_bytes(*b"heal");
const TIMEOUT: Duration = Duration::from_secs(30);

/// Also returns whether any migration was due. `upgrade` is the step that follows the SQL ones.
pub fn open(
    path: &Path,
    upgrade: &dyn Fn(&Connection) -> Result<bool>,
) -> Result<(Connection, bool)> {
    let sql = SQL_STEPS.into_iter().map(Step::Sql);
    open_with(path, &Vec::from_iter(sql.chain([Step::Code(upgrade)])))
}

fn open_with(path: &Path, steps: &[Step]) -> Result<(Connection, bool)> {
    // SQLite does not wait for its own lock while a file is switched to WAL.
    let root = path.with_file_name(".");
    let turn = File::open(&root)?;
    turn.lock()?;
    swap::finish(&root)?;
    check_header(path, steps.len())?;

    reserve::draw_on(&root, || {
        if let Ok(only) = connect_alone(path, Duration::ZERO) {
            let _ = only.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false);
        }
    });
    let mut connection = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    supported_version(&connection, steps.len())?;
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?;
    let was_migrated = migrate(&mut connection, APPLICATION_ID, steps)?;
    // Only now, so that the id is always in the file itself.
    connection.pragma_update(None, "journal_mode", "wal")?;
    connection.pragma_update(None, "synchronous", "full")?;
    connection.pragma_update(None, "foreign_keys", true)?;
    // Otherwise the log keeps the size of its largest transaction for as long as `serve` runs.
    connection.pragma_update(None, "journal_size_limit", reserve::LOG_BYTES.cast_signed())?;
    Ok((connection, was_migrated))
}

/// Connections share an index of the log, in a file. If there is no room for that, this one keeps
/// the index in memory, and has the ledger to itself until it closes.
fn connect(path: &Path, access: OpenFlags) -> rusqlite::Result<Connection> {
    let lacks_room = |error: &rusqlite::Error| {
        use ErrorCode::{CannotOpen, DiskFull, SystemIoFailure};
        let code = error.sqlite_error_code();
        matches!(code, Some(CannotOpen | DiskFull | SystemIoFailure))
            && reserve::is_full(&path.with_file_name("."))
    };
    match connect_as(path, access, "normal", TIMEOUT) {
        Err(error) if lacks_room(&error) => connect_alone(path, TIMEOUT),
        connected => connected,
    }
}

/// Fails as busy while any other connection is open, in any process.
pub fn connect_alone(path: &Path, timeout: Duration) -> rusqlite::Result<Connection> {
    connect_as(
        path,
        OpenFlags::SQLITE_OPEN_READ_WRITE,
        "exclusive",
        timeout,
    )
}

fn connect_as(
    path: &Path,
    access: OpenFlags,
    locking: &str,
    timeout: Duration,
) -> rusqlite::Result<Connection> {
    let connection = Connection::open_with_flags(path, access | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.busy_timeout(timeout)?;
    // A newer version may show only in the write-ahead log, which closing would copy into the file.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    connection.pragma_update(None, "locking_mode", locking)?;
    // The first read opens the log.
    connection.pragma_query_value(None, "user_version", |_| Ok(()))?;
    Ok(connection)
}

/// A connection that cannot write and sees the file at one moment, with the file's version.
pub fn snapshot(path: &Path) -> Result<(Connection, u32)> {
    let connection = connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    // A view in the place of a table could run for ever.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_VIEW, false)?;
    connection.execute_batch("BEGIN")?;
    let id: u32 = connection.pragma_query_value(None, "application_id", |row| row.get(0))?;
    if id != APPLICATION_ID {
        return Err("it is not a healhost ledger".into());
    }
    let version = supported_version(&connection, LATEST)?;
    // rusqlite panics at a column whose name is not UTF-8, and this read fails first.
    definitions(&connection)?;
    Ok((connection, version))
}

/// The name of a table, index or trigger that is not as the migrations up to `version` leave it.
pub fn first_difference(connection: &Connection, version: u32) -> Result<Option<String>> {
    let model = Connection::open_in_memory()?;
    for migration in SQL_STEPS.iter().take(version as usize) {
        model.execute_batch(migration)?;
    }
    let found = definitions(connection)?;
    let wanted = definitions(&model)?;
    let mut names = found.symmetric_difference(&wanted).map(|(name, ..)| name);
    // ANALYZE adds tables of statistics.
    let is_statistics = |name: &str| matches!(name, "sqlite_stat1" | "sqlite_stat4");
    Ok(names.find(|name| !is_statistics(name)).cloned())
}

/// Name, type, table and SQL.
type Definition = (String, String, String, Option<String>);

fn definitions(connection: &Connection) -> rusqlite::Result<BTreeSet<Definition>> {
    let query = "SELECT name, type, tbl_name, sql FROM sqlite_schema";
    let mut query = connection.prepare(query)?;
    query.query_map([], |row| row.try_into())?.collect()
}

/// Reads the header without SQLite, which may write to any file that it opens. Creates an empty
/// file if there is none.
fn check_header(path: &Path, latest: usize) -> Result<()> {
    let mut options = File::options();
    let file = options
        .read(true)
        .append(true)
        .create(true)
        .mode(0o600)
        .open(path)?;
    let mut header = Vec::new();
    file.take(100).read_to_end(&mut header)?;
    if header.is_empty() {
        return Ok(());
    }
    let number = |at: usize| Some(u32::from_be_bytes(*header.get(at..)?.first_chunk()?));
    match (
        header.starts_with(b"SQLite format 3\0"),
        number(68),
        number(60),
    ) {
        (true, Some(APPLICATION_ID), Some(version)) => check_version(version, latest),
        _ => Err("it is not a healhost ledger; move it away or choose another --state-dir".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: &str = "CREATE TABLE t (a); INSERT INTO t VALUES (7)";

    fn open_with(path: &Path, steps: &[&str]) -> Result<Connection> {
        let steps: Vec<_> = steps.iter().copied().map(Step::Sql).collect();
        Ok(super::open_with(path, &steps)?.0)
    }

    fn row(connection: &Connection, query: &str) -> i64 {
        connection.query_row(query, [], |row| row.get(0)).unwrap()
    }

    #[test]
    fn an_older_file_gets_only_the_steps_that_it_lacks() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("ledger.db");
        drop(open_with(&path, &[FIRST]).unwrap());
        let connection = open_with(&path, &[FIRST, "UPDATE t SET a = a + 1"]).unwrap();
        assert_eq!(row(&connection, "SELECT sum(a) FROM t"), 8);
        assert_eq!(row(&connection, "PRAGMA user_version"), 2);
    }

    #[test]
    fn a_failed_step_changes_nothing() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("ledger.db");
        assert!(open_with(&path, &[FIRST, "UPDATE t SET a = 0; nonsense"]).is_err());
        assert_eq!(
            row(&open_with(&path, &[FIRST]).unwrap(), "SELECT a FROM t"),
            7
        );
    }

    #[test]
    fn a_newer_version_that_is_still_in_the_log_is_refused() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("ledger.db");
        let newer = open_with(&path, &[FIRST]).unwrap();
        newer
            .set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)
            .unwrap();
        newer.pragma_update(None, "user_version", 2).unwrap();
        drop(newer);
        let before = std::fs::read(&path).unwrap();
        assert!(
            open_with(&path, &[FIRST])
                .unwrap_err()
                .to_string()
                .contains("newer")
        );
        assert_eq!(std::fs::read(&path).unwrap(), before);
    }
}
