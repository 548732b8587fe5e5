//! The ledger as an auditor reads it: at one moment, and without writing to it.

use super::chain::{read_head, read_mark};
use super::rows::{self, FIXERS, Tables};
use super::signed::SignedRecords;
use super::{FILE, Fallible, Ledger, copy, schema, swap, watch, witness};
use crate::finding::Finding;
use crate::format::{Checkpoint, Entry, Event, Head, Tip};
use crate::layout::is_output;
use crate::signing::{Key, Keyring, PublicKey, RETIRED};
use healhost_base::{Context, Error, Result};
use rusqlite::{Connection, OptionalExtension};
use std::fs::Permissions;
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// The first version of the ledger that has a chain.
const CHAINED: u32 = 6;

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
    pub fn check_paths(&self, keys: &Keyring) -> Fallible<()> {
        self.check_schema()?;
        let query = "WITH named (path) AS ( \
                         SELECT 'heals/' || id || '/log' FROM heals \
                         UNION SELECT patch FROM heals UNION SELECT proof FROM heals \
                         UNION SELECT patch FROM attempts \
                         UNION SELECT 'heals/' || heal || '/' || detail FROM events WHERE kind = 'picture' \
                         UNION SELECT detail ->> 'file' FROM events WHERE kind = 'candidate' \
                         UNION SELECT atom FROM offers, json_tree(payload) \
                             WHERE key IN ('patch', 'measured_patch') AND atom != '') \
                     SELECT path FROM named WHERE path IS NOT NULL";
        let paths = self.in_latest_format(keys, |trail, _| trail.texts(query))?;
        match paths.iter().find(|path| !is_output(path)) {
            Some(path) => Err(format!("its ledger names {path:?}, which is no heal's file").into()),
            None => Ok(()),
        }
    }

    fn texts(&self, query: &str) -> Fallible<Vec<String>> {
        Ok(rows::select(&self.connection, query, [], |row| row.get(0))?)
    }

    /// Checks what the signed head vouches for beside the events.
    pub fn check_records(&self, keys: &Keyring) -> Fallible<()> {
        self.in_latest_format(keys, |trail, keys| {
            let records = SignedRecords::open(&trail.connection, keys, trail.witnessed)?;
            watch::check_all(&records)?;
            let stray = "SELECT repo FROM (SELECT repo FROM incidents UNION SELECT repo FROM offers \
                         UNION SELECT repo FROM offer_tree) WHERE repo NOT LIKE '%/%'";
            if !trail.texts(stray)?.is_empty() {
                return Err(Finding::new("a row belongs to no repository").into());
            }
            records.check_migrated()
        })
    }

    /// Gives `read` this ledger, or an upgraded copy of it, with the keys to trust there. The copy
    /// has a key of its own, since an auditor has only public ones.
    fn in_latest_format<T>(
        &self,
        keys: &Keyring,
        read: impl FnOnce(&Self, Keyring) -> Fallible<T>,
    ) -> Fallible<T> {
        if self.version as usize == schema::LATEST {
            return read(self, keys.clone());
        }
        let private = Permissions::from_mode(0o700);
        let directory = tempfile::Builder::new().permissions(private).tempdir()?;
        let root = directory.path();
        Key::load_or_create(root)?;
        let trusted: String = keys.keys().iter().map(PublicKey::to_pem).collect();
        std::fs::write(root.join(RETIRED).join("trusted.pem"), trusted)?;
        // With a witness, even at 0, the upgrade does not sign events that lack a signature.
        witness::raise(root, self.witnessed)?;
        copy::copy(&self.connection, &root.join(FILE))?;
        drop(Ledger::open(root)?);
        read(&Self::open(&root.join(FILE))?, Keyring::of_host(root)?)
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
