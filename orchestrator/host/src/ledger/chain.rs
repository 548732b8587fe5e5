//! Writes the hash chain. Each link starts from the signed head and never from the rows, so that a
//! writer does not vouch for what someone else changed.

use super::rows::{self, Tables, fixers_digest, quoted};
use super::{Fallible, Writer, now};
use crate::audit::format::{Checkpoint, EVENT_TYPE, Event, Head, Mark, Signed, Tip};
use crate::signing::{KEYS, Key, Keyring, Signature, WITNESS};
use rusqlite::{Connection, OptionalExtension, params, params_from_iter};
use std::path::{Path, PathBuf};

const ADVICE: &str = "run `healhost audit verify`, then restore the ledger or move it away";

/// Extends the chain within one transaction.
pub struct Chain<'a> {
    connection: &'a Connection,
    key: Key,
    tip: Tip,
}

impl<'a> Chain<'a> {
    /// Signs the new head once `change` has succeeded.
    pub fn extend(
        writer: &'a Writer,
        change: impl FnOnce(&mut Self) -> Fallible<()>,
    ) -> Fallible<()> {
        let Some(signed) = read_mark::<Tip>(writer)? else {
            return Err(format!(
                "it has no signed head; {ADVICE}. If it is a backup from before ledgers were \
                 signed, remove {}",
                witness(writer.root).display()
            )
            .into());
        };
        let key = Key::load(writer.root)?;
        let tip: Tip = (signed.open(&Keyring::of_host(writer.root)?))
            .map_err(|why| format!("{why}; {ADVICE}"))?;
        if last_event(writer, i64::MAX)?.unwrap_or_default() != tip.head {
            return Err(format!("its last event is not that of its signed head; {ADVICE}").into());
        }
        let mut chain = Self {
            connection: writer,
            key,
            tip,
        };
        change(&mut chain)?;
        chain.write_mark(&chain.tip).map(drop)
    }

    /// `event` has the columns that tell what happened.
    pub fn append(&mut self, mut event: Event) -> Fallible<()> {
        event.set("seq", self.tip.head.seq + 1);
        event.set("at", now());
        self.link(event)
    }

    /// Takes in what `change` does to the `fixers` table, unless someone else had changed it.
    pub fn change_fixers(&mut self, change: impl FnOnce() -> Fallible<()>) -> Fallible<()> {
        let was_intact = fixers_digest(self.connection)? == self.tip.fixers;
        change()?;
        if was_intact {
            self.tip.fixers = fixers_digest(self.connection)?;
        }
        Ok(())
    }

    pub fn start_at(&mut self, checkpoint: &Checkpoint) -> Fallible<()> {
        self.tip.checkpoint = Some(self.write_mark(checkpoint)?.digest());
        Ok(())
    }

    fn link(&mut self, mut event: Event) -> Fallible<()> {
        event.set("previous", self.tip.head.hash.as_str());
        let (seq, hash) = (event.seq().ok_or("an event has no number")?, event.hash());
        let Signature { keyid, sig } = self.key.sign(EVENT_TYPE, hash.as_bytes());
        for (column, value) in [("hash", &hash), ("keyid", &keyid), ("sig", &sig)] {
            event.set(column, value.as_str());
        }
        let columns: Vec<_> = event.0.keys().map(|name| quoted(name)).collect();
        let insert = format!(
            "INSERT INTO events ({}) VALUES ({})",
            columns.join(", "),
            vec!["?"; columns.len()].join(", ")
        );
        let values = event.0.values().map(|value| match value.as_i64() {
            Some(number) => rusqlite::types::Value::from(number),
            None => value.as_str().map(str::to_owned).into(),
        });
        (self.connection.prepare_cached(&insert)?).execute(params_from_iter(values))?;
        self.tip.head = Head { seq, hash };
        Ok(())
    }

    fn write_mark<M: Mark>(&self, mark: &M) -> Fallible<Signed> {
        let signed = Signed::new(mark, &self.key)?;
        let Signature { keyid, sig } = &signed.signature;
        let replace = "REPLACE INTO marks VALUES (?, ?, ?, ?)";
        (self.connection).execute(replace, params![M::NAME, signed.payload, keyid, sig])?;
        Ok(signed)
    }
}

pub fn read_mark<M: Mark>(connection: &Connection) -> rusqlite::Result<Option<Signed>> {
    let query = "SELECT payload, keyid, sig FROM marks WHERE name = ?";
    let mark = connection.query_row(query, [M::NAME], |row| {
        let (payload, keyid, sig) = row.try_into()?;
        let signature = Signature { keyid, sig };
        Ok(Signed { payload, signature })
    });
    mark.optional()
}

/// The signed head, if the host's keys vouch for it.
pub fn read_head(connection: &Connection, root: &Path) -> Fallible<Head> {
    let signed = read_mark::<Tip>(connection)?.ok_or("it has no signed head")?;
    Ok(signed.open::<Tip>(&Keyring::of_host(root)?)?.head)
}

/// The last event whose number is below `end`.
pub fn last_event(connection: &Connection, end: i64) -> rusqlite::Result<Option<Head>> {
    let query = "SELECT seq, hash FROM events WHERE seq < ? ORDER BY seq DESC LIMIT 1";
    connection.query_row(query, [end], place_of).optional()
}

pub fn place_of(row: &rusqlite::Row) -> rusqlite::Result<Head> {
    let (seq, hash) = row.try_into()?;
    Ok(Head { seq, hash })
}

/// Gives a ledger that has never been signed its head, and chains the events that it holds.
pub fn begin(writer: &Writer) -> Fallible<()> {
    let holds = |what: &str| -> rusqlite::Result<bool> {
        writer.query_row(&format!("SELECT EXISTS ({what})"), [], |row| row.get(0))
    };
    // Otherwise stripping a ledger of its signatures would get it signed afresh.
    if holds("SELECT 1 FROM marks UNION ALL SELECT 1 FROM events WHERE sig != ''")?
        || holds("SELECT 1 FROM events")? && witness(writer.root).try_exists()?
    {
        return Ok(());
    }
    let mut chain = Chain {
        connection: writer,
        key: Key::load_or_create(writer.root)?,
        tip: Tip {
            head: Head::default(),
            checkpoint: None,
            fixers: fixers_digest(writer)?,
        },
    };
    let (tables, signed_at) = (Tables::find(writer)?, now());
    writer.execute_batch("CREATE TEMP TABLE unchained AS SELECT * FROM events")?;
    unguarded(writer, || Ok(writer.execute_batch("DELETE FROM events")?))?;
    let unchained = "SELECT * FROM unchained ORDER BY seq";
    rows::each(writer, unchained, [], |columns| {
        let mut event = Event(columns);
        let told = ["kind", "state", "heal"].map(|column| event.text(column));
        if let [Some("state"), Some("done"), Some(heal)] = told {
            let seal = tables.seal(writer, writer.root, heal)?;
            event.set("seal", seal);
        }
        event.set("signed_at", signed_at.as_str());
        chain.link(event)
    })?;
    writer.execute_batch("DROP TABLE unchained")?;
    chain.write_mark(&chain.tip).map(drop)
}

/// A file beside the key, which says that the host has signed events.
fn witness(root: &Path) -> PathBuf {
    root.join(KEYS).join(WITNESS)
}

pub fn leave_witness(connection: &Connection, root: &Path) -> Fallible<()> {
    let path = witness(root);
    let is_signed = |event: Head| !event.hash.is_empty();
    if !path.exists() && last_event(connection, i64::MAX)?.is_some_and(is_signed) {
        std::fs::write(path, "")?;
    }
    Ok(())
}

/// Runs `delete` without the triggers that forbid it. No other connection sees them gone, since
/// they are back before the transaction ends.
pub fn unguarded(writer: &Writer, delete: impl FnOnce() -> Fallible<()>) -> Fallible<()> {
    let query = "SELECT name, sql FROM sqlite_schema \
                 WHERE type = 'trigger' AND name GLOB '*_never_go'";
    let triggers: Vec<(String, String)> = (writer.prepare(query)?)
        .query_map([], |row| row.try_into())?
        .collect::<rusqlite::Result<_>>()?;
    for (name, _) in &triggers {
        writer.execute(&format!("DROP TRIGGER {}", quoted(name)), [])?;
    }
    delete()?;
    for (_, definition) in &triggers {
        writer.execute(definition, [])?;
    }
    Ok(())
}
