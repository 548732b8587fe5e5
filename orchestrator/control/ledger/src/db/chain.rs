//! Writes the hash chain. Each link starts from the signed head and never from the rows, so that a
//! writer does not vouch for what someone else changed.

use super::payload::migrated_digest;
use super::rows::{fixers_digest, quoted};
use super::{Fallible, Writer, now, witness};
use crate::finding::Finding;
use crate::format::{
    Checkpoint, EVENT_TYPE, Event, Head, Mark, RecordDigests, Signed, SignedRecord, Tip,
};
use crate::signing::{Key, Keyring, Signature};
use rusqlite::{Connection, OptionalExtension, params, params_from_iter};
use serde::Serialize;
use std::path::Path;

const ADVICE: &str = "run `healhost audit verify`, then restore the ledger or move it away";

/// Extends the chain within one transaction.
pub struct Chain<'a> {
    pub connection: &'a Connection,
    pub key: Key,
    tip: Tip,
}

impl<'a> Chain<'a> {
    /// Signs the new head once `change` has succeeded.
    pub fn extend(
        writer: &'a Writer,
        change: impl FnOnce(&mut Self) -> Fallible<()>,
    ) -> Fallible<()> {
        if read_mark::<Tip>(writer)?.is_none() {
            return Err(format!(
                "it has no signed head; {ADVICE}. If it is a backup from before ledgers were \
                 signed, remove {}",
                witness::path(writer.root).display()
            )
            .into());
        }
        let mut chain = Self::resume(writer, witness::read(writer.root))?;
        chain.tip = upgraded(chain.tip)?;
        change(&mut chain)?;
        chain.sign_head(writer.root)
    }

    /// Makes the key and the first head of a ledger that has never been signed.
    pub fn start(writer: &'a Writer, fill: impl FnOnce(&mut Self) -> Fallible<()>) -> Fallible<()> {
        let mut chain = Self {
            connection: writer,
            key: Key::load_or_create(writer.root)?,
            tip: Tip {
                head: Head::default(),
                checkpoint: None,
                fixers: fixers_digest(writer)?,
                records: Some(RecordDigests::new()),
                migrated: None,
                revision: 0,
            },
        };
        fill(&mut chain)?;
        chain.sign_head(writer.root)
    }

    /// Signs the first head of the present format, which vouches for what the upgrade derived.
    pub fn upgrade(
        writer: &'a Writer,
        records: RecordDigests,
        change: impl FnOnce(&mut Self) -> Fallible<()>,
    ) -> Fallible<()> {
        let mut chain = Self::resume(writer, 0)?;
        chain.tip.records = Some(records);
        chain.tip.migrated = Some(migrated_digest(writer)?);
        change(&mut chain)?;
        if chain.tip.revision < witness::read(writer.root) {
            // An earlier copy that was put back keeps its revision, and so is still refused.
            return chain.write_mark(&chain.tip).map(drop);
        }
        chain.sign_head(writer.root)
    }

    /// Makes an earlier copy of the ledger the current one.
    pub fn overtake_witness(writer: &'a Writer) -> Fallible<()> {
        Self::resume(writer, 0)?.sign_head(writer.root)
    }

    fn resume(writer: &'a Writer, witnessed: u64) -> Fallible<Self> {
        Ok(Self {
            connection: writer,
            key: Key::load(writer.root)?,
            tip: current_tip(writer, &Keyring::of_host(writer.root)?, witnessed)?,
        })
    }

    fn sign_head(mut self, root: &Path) -> Fallible<()> {
        // The clock keeps a restored ledger ahead of the one that it replaced.
        let clock = u64::try_from(jiff::Timestamp::now().as_millisecond()).unwrap_or(0);
        let latest = self.tip.revision.max(witness::read(root));
        self.tip.revision = latest.saturating_add(1).max(clock);
        self.write_mark(&self.tip).map(drop)
    }

    /// Signs and stores a record, and lists it in the head.
    pub fn put_record(&mut self, name: &str, body: &impl Serialize) -> Fallible<()> {
        let record = SignedRecord {
            name: name.to_owned(),
            seq: self.tip.head.seq,
            body: serde_json::to_value(body)?,
        };
        let signed = Signed::new(&record, &self.key)?;
        let Signature { keyid, sig } = &signed.signature;
        let replace = "REPLACE INTO books VALUES (?, ?, ?, ?)";
        (self.connection).execute(replace, params![name, signed.payload, keyid, sig])?;
        self.listed().insert(name.to_owned(), signed.digest());
        Ok(())
    }

    pub fn remove_record(&mut self, name: &str) -> Fallible<()> {
        (self.connection).execute("DELETE FROM books WHERE name = ?", [name])?;
        self.listed().remove(name);
        Ok(())
    }

    /// Lists a record with a digest that nothing matches.
    pub fn distrust_record(&mut self, name: &str) {
        self.listed().insert(name.to_owned(), String::new());
    }

    fn listed(&mut self) -> &mut RecordDigests {
        self.tip.records.get_or_insert_default()
    }

    pub fn clear_fixers(&mut self) -> Fallible<()> {
        self.connection.execute("DELETE FROM fixers", [])?;
        self.tip.fixers = fixers_digest(self.connection)?;
        Ok(())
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

    /// Takes in what `change` does to the migrated rows, unless someone else had changed them.
    pub fn change_migrated(&mut self, change: impl FnOnce() -> Fallible<()>) -> Fallible<()> {
        let was_intact = Some(migrated_digest(self.connection)?) == self.tip.migrated;
        change()?;
        if was_intact {
            self.tip.migrated = Some(migrated_digest(self.connection)?);
        }
        Ok(())
    }

    pub fn start_at(&mut self, checkpoint: &Checkpoint) -> Fallible<()> {
        self.tip.checkpoint = Some(self.write_mark(checkpoint)?.digest());
        Ok(())
    }

    /// `event` has its number and time already.
    pub fn link(&mut self, mut event: Event) -> Fallible<()> {
        event.set("previous", self.tip.head.hash.as_str());
        let seq = event.seq().ok_or("an event has no number")?;
        let hash = event.hash();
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
        // Someone else's trigger could undo the write, and a pause would then be lost in silence.
        if read_mark::<M>(self.connection)?.is_none_or(|kept| kept.payload != signed.payload) {
            return Err(format!("it did not keep its new {}; {ADVICE}", M::NAME).into());
        }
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

/// The signed head, unless the events or the witness show that it is not the latest.
pub fn current_tip(connection: &Connection, keys: &Keyring, witnessed: u64) -> Fallible<Tip> {
    let signed = read_mark::<Tip>(connection)?;
    let signed = signed.ok_or_else(|| format!("it has no signed head; {ADVICE}"))?;
    let tip: Tip = (signed.open(keys)).map_err(|why| format!("{why}; {ADVICE}"))?;
    if last_event(connection, i64::MAX)?.unwrap_or_default() != tip.head {
        return Err(format!("its last event is not that of its signed head; {ADVICE}").into());
    }
    if tip.revision < witnessed {
        let problem = "the ledger was rolled back: this host has signed a later head";
        return Err(Finding::repairable(problem).into());
    }
    Ok(tip)
}

/// Refuses a head of an earlier format.
pub fn upgraded(tip: Tip) -> Fallible<Tip> {
    if tip.migrated.is_some() {
        return Ok(tip);
    }
    let problem =
        "its head is of an earlier format: it was put back, or the upgrade lacks the signing key";
    Err(Finding::repairable(problem).into())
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

/// Tells the witness of the signed head, once that vouches for anything.
pub fn leave_witness(connection: &Connection, root: &Path) -> Fallible<()> {
    let signed = read_mark::<Tip>(connection)?.ok_or("it has no signed head")?;
    let tip: Tip = signed.open(&Keyring::of_host(root)?)?;
    if tip.head.seq > 0 || tip.records.is_some_and(|records| !records.is_empty()) {
        witness::raise(root, tip.revision)?;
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
