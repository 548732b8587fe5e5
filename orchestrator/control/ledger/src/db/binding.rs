//! Ties each book to the signed head. A book's own signature shows only that the host once wrote
//! it; its digest in the head shows that it is the latest.

use super::chain::{self, Chain, last_event};
use super::rows::fixers_digest;
use super::{Fallible, Writer, decisions};
use crate::audit::Finding;
use crate::format::{BookDigests, Mark, Signed, Tip};
use crate::signing::{Keyring, Signature};
use rusqlite::{Connection, OptionalExtension, params};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeSet;

pub const REPAIR: &str =
    "restore a backup, or go on from what is left with `healhost audit repair`";

#[derive(Serialize, Deserialize)]
pub struct Book {
    name: String,
    /// The trail's last event when it was written.
    pub seq: i64,
    pub body: Value,
}

impl Mark for Book {
    const NAME: &'static str = "book";
}

/// The books, as far as a head that can be trusted vouches for them.
pub struct Bound<'a> {
    connection: &'a Connection,
    keys: Keyring,
    digests: BookDigests,
    fixers: String,
}

impl<'a> Bound<'a> {
    /// The caller holds a transaction. `witnessed` is from [`super::witness::read`].
    pub fn open(connection: &'a Connection, keys: Keyring, witnessed: u64) -> Fallible<Self> {
        let tip = chain::current_tip(connection, &keys, witnessed)?;
        Ok(Self {
            digests: digests_of(&tip, connection, &keys)?,
            fixers: tip.fixers,
            connection,
            keys,
        })
    }

    /// Those that the head lists, and those that the table holds.
    pub fn names(&self) -> Fallible<BTreeSet<String>> {
        let mut names = stored_names(self.connection)?;
        names.extend(self.digests.keys().cloned());
        Ok(names)
    }

    /// The default, for a book that has never been written.
    pub fn read<T: DeserializeOwned + Default>(&self, name: &str) -> Fallible<T> {
        let refuse = |problem: &str| Err(Finding::new(format!("{problem}; {REPAIR}")).into());
        let stored = match read_signed(self.connection, name, &self.keys) {
            Err(why) if why.is::<Finding>() => return refuse(&why.to_string()),
            stored => stored?,
        };
        match (stored, self.digests.get(name)) {
            (None, None) => Ok(T::default()),
            (Some((book, digest)), Some(listed)) if digest == *listed => {
                Ok(serde_json::from_value(book.body)?)
            }
            (None, Some(_)) => refuse(&format!("the book of {name} is missing")),
            (Some(_), Some(_)) => refuse(&format!(
                "the book of {name} is older than the signed head says: it was rolled back"
            )),
            (Some(_), None) => refuse(&format!("the book of {name} is not in the signed head")),
        }
    }

    pub fn check_fixers(&self) -> Fallible<()> {
        if fixers_digest(self.connection)? == self.fixers {
            return Ok(());
        }
        Err(Finding::new(format!("the rows in fixers were altered; {REPAIR}")).into())
    }

    /// Fails at the first book that cannot be trusted.
    pub fn check(&self) -> Fallible<()> {
        for name in self.names()? {
            self.read::<Value>(&name)?;
        }
        self.check_fixers()
    }
}

/// A head from before format 8 lists no books, so there the events must vouch for each.
pub fn digests_of(tip: &Tip, connection: &Connection, keys: &Keyring) -> Fallible<BookDigests> {
    match &tip.books {
        Some(digests) => Ok(digests.clone()),
        None => decisions::confirmed_books(connection, keys),
    }
}

/// The caller has read this book through [`Bound::read`], or it would hide a rollback.
pub fn store(writer: &Writer, name: &str, body: &impl Serialize) -> Fallible<()> {
    let book = Book {
        name: name.to_owned(),
        seq: last_event(writer, i64::MAX)?.unwrap_or_default().seq,
        body: serde_json::to_value(body)?,
    };
    Chain::extend(writer, |chain| {
        let Signed { payload, signature } = chain.bind(name, &book)?;
        let row = params![name, payload, signature.keyid, signature.sig];
        writer.execute("REPLACE INTO books VALUES (?, ?, ?, ?)", row)?;
        Ok(())
    })
}

pub fn stored_names(connection: &Connection) -> rusqlite::Result<BTreeSet<String>> {
    let mut query = connection.prepare_cached("SELECT name FROM books")?;
    query.query_map([], |row| row.get(0))?.collect()
}

/// A book that the host once signed under this name, with its digest. It may be an old one.
pub fn read_signed(
    connection: &Connection,
    name: &str,
    keys: &Keyring,
) -> Fallible<Option<(Book, String)>> {
    let query = "SELECT payload, keyid, sig FROM books WHERE name = ?";
    let row = connection.query_row(query, [name], |row| row.try_into());
    let Some((payload, keyid, sig)) = row.optional()? else {
        return Ok(None);
    };
    let signature = Signature { keyid, sig };
    let signed = Signed { payload, signature };
    let problem = match signed.open::<Book>(keys) {
        Ok(book) if book.name == name => return Ok(Some((book, signed.digest()))),
        Ok(book) => format!("the book of {name} is that of {}", book.name),
        Err(why) => format!("for {name}, {why}"),
    };
    Err(Finding::new(problem).into())
}
