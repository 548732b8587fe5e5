//! The ledger as an auditor reads it: at one moment, with no migration, recovery or repair.

use super::binding::Bound;
use super::chain::{read_head, read_mark};
use super::rows::{self, FIXERS, Tables};
use super::{FILE, Fallible, schema, swap, witness};
use crate::audit::Finding;
use crate::format::{Checkpoint, Entry, Event, Head, Tip};
use crate::layout::is_output;
use crate::signing::Keyring;
use healhost_base::{Context, Error, Result};
use rusqlite::{Connection, OptionalExtension};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

/// The first version of the ledger that has a chain.
const CHAINED: u32 = 6;
/// The first that has books.
const WITH_BOOKS: u32 = 7;

pub struct Trail {
    connection: Connection,
    version: u32,
    /// What the witness held before the ledger was opened.
    witnessed: u64,
}

impl Trail {
    /// The ledger's file, if there is one.
    pub fn find(root: &Path) -> Result<Option<PathBuf>> {
        if swap::is_pending(root) {
            return Err(Error::InvalidInput(format!(
                "a restore in {} was cut short; `healhost list` finishes it",
                root.display()
            )));
        }
        let path = root.join(FILE);
        // Without opening it: closing a descriptor would drop the locks that SQLite holds.
        match rustix::fs::access(&path, rustix::fs::Access::READ_OK) {
            Ok(()) => Ok(Some(path)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Error::unreadable(&path, &error.into())),
        }
    }

    pub fn absent(root: &Path) -> Error {
        Error::InvalidInput(format!("there is no ledger in {}", root.display()))
    }

    pub fn open(path: &Path) -> Fallible<Self> {
        let witnessed = witness::read(&path.with_file_name(""));
        let (connection, version) = schema::snapshot(path)?;
        if version < CHAINED {
            let problem = "the ledger is from before events were signed; `healhost list` signs it";
            return Err(Finding::new(problem).into());
        }
        Ok(Self {
            connection,
            version,
            witnessed,
        })
    }

    /// For a reader to whom a damaged ledger is an error, and not a finding.
    pub fn read<T>(root: &Path, read: impl FnOnce(&Self) -> Fallible<T>) -> Result<T> {
        let path = Self::find(root)?.ok_or_else(|| Self::absent(root))?;
        let trail = Self::open(&path)
            .map_err(|why| Error::InvalidInput(format!("cannot use {}: {why}", path.display())))?;
        read(&trail).context("read the audit trail")
    }

    pub fn head(&self, root: &Path) -> Fallible<Head> {
        read_head(&self.connection, root)
    }

    /// The whole trail, in the order of an export.
    pub fn entries(&self, visit: &mut dyn FnMut(Entry) -> Fallible<()>) -> Fallible<()> {
        let connection = &self.connection;
        if let Some(signed) = read_mark::<Checkpoint>(connection)? {
            visit(Entry::Checkpoint(signed))?;
        }
        let tables = Tables::find(connection)?;
        let events = "SELECT * FROM events ORDER BY seq";
        rows::each(connection, events, [], |columns| {
            let event = Event(columns);
            let sealed = (event.text("seal").and(event.text("heal"))).map(str::to_owned);
            visit(Entry::Event(event))?;
            let Some(heal) = sealed else { return Ok(()) };
            tables.each_row(connection, &heal, |table, columns| {
                let table = table.to_owned();
                visit(Entry::Row { table, columns })
            })
        })?;
        rows::each(connection, FIXERS, [], |columns| {
            visit(Entry::Fixer { columns })
        })?;
        read_mark::<Tip>(connection)?.map_or(Ok(()), |signed| visit(Entry::Head(signed)))
    }

    /// Each heal's id and state.
    pub fn heals(&self, visit: &mut dyn FnMut(&str, &str) -> Fallible<()>) -> Fallible<()> {
        let mut query = self.connection.prepare("SELECT id, state FROM heals")?;
        for heal in query.query_map([], |row| <(String, String)>::try_from(row))? {
            let (id, state) = heal?;
            visit(&id, &state)?;
        }
        Ok(())
    }

    pub fn proofs(&self) -> Fallible<Vec<String>> {
        self.texts("SELECT proof FROM heals WHERE proof IS NOT NULL")
    }

    /// For a ledger that anybody may have signed. What it names is later read, or removed.
    pub fn check_paths(&self) -> Fallible<()> {
        self.check_schema()?;
        let mut query = "SELECT 'heals/' || id || '/log' FROM heals \
                         UNION SELECT patch FROM heals UNION SELECT proof FROM heals \
                         UNION SELECT 'heals/' || heal || '/' || detail FROM events WHERE kind = 'picture' \
                         UNION SELECT detail ->> 'file' FROM events WHERE kind = 'candidate'"
            .to_owned();
        if self.version >= WITH_BOOKS {
            query += " UNION SELECT atom FROM books, json_tree(payload) \
                      WHERE key IN ('patch', 'measured_patch') AND atom != ''";
        }
        let paths = self.texts(&format!(
            "WITH named (path) AS ({query}) SELECT path FROM named WHERE path IS NOT NULL"
        ))?;
        match paths.iter().find(|path| !is_output(path)) {
            Some(path) => Err(format!("its ledger names {path:?}, which is no heal's file").into()),
            None => Ok(()),
        }
    }

    fn texts(&self, query: &str) -> Fallible<Vec<String>> {
        let mut query = self.connection.prepare(query)?;
        let texts = query.query_map([], |row| row.get(0))?;
        Ok(texts.collect::<rusqlite::Result<_>>()?)
    }

    pub fn check_books(&self, keys: &Keyring) -> Fallible<()> {
        // Anybody can lower the version, so the signed head and the witness must agree with it.
        let is_listed = read_mark::<Tip>(&self.connection)?.is_some_and(|tip| tip.lists_books());
        if self.version < WITH_BOOKS && !is_listed && self.witnessed == 0 {
            return Ok(());
        }
        Bound::open(&self.connection, keys.clone(), self.witnessed)?.check()
    }

    /// Checks what no hash covers: pages, indexes, references, and the schema with its triggers.
    pub fn check_database(&self) -> Fallible<()> {
        let first = |query| -> rusqlite::Result<Option<String>> {
            (self.connection.query_row(query, [], |row| row.get(0))).optional()
        };
        if let Some(fault) = first("PRAGMA integrity_check(1)")?.filter(|answer| answer != "ok") {
            return Err(fault.into());
        }
        // SQLite skips CHECK constraints in a file that it has opened read-only.
        let unchecked = "SELECT 'heals' FROM heals WHERE (state = 'done') != (outcome IS NOT NULL) \
                         UNION SELECT 'marks' FROM marks WHERE name NOT IN ('head', 'checkpoint')";
        if let Some(table) = first(unchecked)? {
            return Err(format!("a row in {table} breaks its constraint").into());
        }
        if let Some(table) = first("PRAGMA foreign_key_check")? {
            return Err(Finding::new(format!("a row in {table} belongs to no heal")).into());
        }
        self.check_schema()
    }

    fn check_schema(&self) -> Fallible<()> {
        match schema::first_difference(&self.connection, self.version)? {
            Some(name) => {
                Err(Finding::new(format!("the ledger's schema was altered, at {name}")).into())
            }
            None => Ok(()),
        }
    }
}
