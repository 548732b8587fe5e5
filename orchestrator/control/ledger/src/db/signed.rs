//! Signed records: state that changes, such as pauses and spend, in the table `books`.
//!
//! A record's own signature shows only that the host once wrote it. Its digest in the signed head
//! shows that it is the latest.

use super::chain::{self, Chain};
use super::payload::migrated_digest;
use super::rows::{self, fixers_digest};
use super::{Fallible, Writer};
use crate::finding::Finding;
use crate::format::{RecordDigests, Signed, SignedRecord};
use crate::signing::{Keyring, Signature};
use rusqlite::{Connection, OptionalExtension};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::collections::BTreeSet;

/// Reads records, and checks each against the signed head.
pub struct SignedRecords<'a> {
    pub connection: &'a Connection,
    pub keys: Keyring,
    digests: RecordDigests,
    fixers: String,
    migrated: Option<String>,
}

impl<'a> SignedRecords<'a> {
    /// The caller holds a transaction. `witnessed` is from [`super::witness::read`].
    pub fn open(connection: &'a Connection, keys: Keyring, witnessed: u64) -> Fallible<Self> {
        let tip = chain::upgraded(chain::current_tip(connection, &keys, witnessed)?)?;
        Ok(Self {
            digests: tip.records.unwrap_or_default(),
            fixers: tip.fixers,
            migrated: tip.migrated,
            connection,
            keys,
        })
    }

    /// Those that the head lists, and those that any table mentions.
    pub fn names(&self) -> Fallible<BTreeSet<String>> {
        let query = "SELECT name FROM books UNION SELECT repo FROM incidents \
                     UNION SELECT repo FROM offers UNION SELECT repo FROM offer_tree";
        let stored = rows::select(self.connection, query, [], |row| row.get(0))?;
        Ok(self.digests.keys().cloned().chain(stored).collect())
    }

    /// The repositories that have been watched.
    pub fn repos(&self) -> impl Iterator<Item = &str> {
        let names = self.digests.keys().map(String::as_str);
        names.filter(|name| is_repo(name))
    }

    /// The default, for a record that has never been written.
    pub fn read<T: DeserializeOwned + Default>(&self, name: &str) -> Fallible<T> {
        let stored = match read_signed(self.connection, name, &self.keys) {
            Err(why) if why.is::<Finding>() => return Err(Finding::repairable(why).into()),
            stored => stored?,
        };
        let problem = match (stored, self.digests.get(name)) {
            (None, None) => return Ok(T::default()),
            (Some((record, digest)), Some(listed)) if digest == *listed => {
                return Ok(serde_json::from_value(record.body)?);
            }
            (None, Some(_)) => "is missing",
            (Some(_), Some(_)) => "is older than the signed head says: it was rolled back",
            (Some(_), None) => "is not in the signed head",
        };
        Err(Finding::repairable(format!("the record of {name} {problem}")).into())
    }

    pub fn check_fixers(&self) -> Fallible<()> {
        if fixers_digest(self.connection)? == self.fixers {
            return Ok(());
        }
        Err(Finding::repairable("the rows in fixers were altered").into())
    }

    pub fn check_migrated(&self) -> Fallible<()> {
        if Some(migrated_digest(self.connection)?) == self.migrated {
            return Ok(());
        }
        Err(Finding::new("the migrated payloads or attempts were altered").into())
    }
}

/// A repository's name has a slash, and no other record's does.
pub fn is_repo(name: &str) -> bool {
    name.contains('/')
}

/// The caller has read this record through [`SignedRecords::read`], or it would hide a rollback.
pub fn store(writer: &Writer, name: &str, body: &impl Serialize) -> Fallible<()> {
    Chain::extend(writer, |chain| chain.put_record(name, body))
}

/// A record that the host once signed under this name, with its digest. It may be an old one.
pub fn read_signed(
    connection: &Connection,
    name: &str,
    keys: &Keyring,
) -> Fallible<Option<(SignedRecord, String)>> {
    let query = "SELECT payload, keyid, sig FROM books WHERE name = ?";
    let row = connection.query_row(query, [name], |row| row.try_into());
    let Some((payload, keyid, sig)) = row.optional()? else {
        return Ok(None);
    };
    let signature = Signature { keyid, sig };
    let signed = Signed { payload, signature };
    let problem = match signed.open::<SignedRecord>(keys) {
        Ok(record) if record.name == name => return Ok(Some((record, signed.digest()))),
        Ok(record) => format!("the record of {name} is that of {}", record.name),
        Err(why) => format!("for {name}, {why}"),
    };
    Err(Finding::new(problem).into())
}
