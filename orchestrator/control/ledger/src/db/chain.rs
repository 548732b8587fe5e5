//! Writes the hash chain. Each link starts from the signed head and never from the rows, so that a
//! writer does not vouch for what someone else changed.

use super::binding::{Book, REPAIR, digests_of};
use super::rows::{self, Tables, fixers_digest, quoted};
use super::{Fallible, Writer, books, now, witness};
use crate::audit::Finding;
use crate::format::{BookDigests, Checkpoint, EVENT_TYPE, Event, Head, Mark, Signed, Tip};
use crate::signing::{Key, Keyring, Signature};
use rusqlite::{Connection, OptionalExtension, params, params_from_iter};
use std::path::Path;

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
        if read_mark::<Tip>(writer)?.is_none() {
            return Err(format!(
                "it has no signed head; {ADVICE}. If it is a backup from before ledgers were \
                 signed, remove {}",
                witness::path(writer.root).display()
            )
            .into());
        }
        let mut chain = Self::resume(writer, witness::read(writer.root))?;
        change(&mut chain)?;
        chain.sign_head(writer.root)
    }

    /// Makes an earlier copy of the ledger the current one.
    pub fn overtake_witness(writer: &'a Writer) -> Fallible<()> {
        Self::resume(writer, 0)?.sign_head(writer.root)
    }

    fn resume(writer: &'a Writer, witnessed: u64) -> Fallible<Self> {
        let key = Key::load(writer.root)?;
        let keys = Keyring::of_host(writer.root)?;
        let mut tip = current_tip(writer, &keys, witnessed)?;
        tip.books = Some(digests_of(&tip, writer, &keys)?);
        Ok(Self {
            connection: writer,
            key,
            tip,
        })
    }

    fn sign_head(mut self, root: &Path) -> Fallible<()> {
        // The clock keeps a restored ledger ahead of the one that it replaced.
        let clock = u64::try_from(jiff::Timestamp::now().as_millisecond()).unwrap_or(0);
        let latest = self.tip.revision.max(witness::read(root));
        self.tip.revision = latest.saturating_add(1).max(clock);
        self.write_mark(&self.tip).map(drop)
    }

    /// Signs a book, and lists it in the head.
    pub fn bind(&mut self, name: &str, book: &Book) -> Fallible<Signed> {
        let signed = Signed::new(book, &self.key)?;
        let digests = self.tip.books.get_or_insert_default();
        digests.insert(name.to_owned(), signed.digest());
        Ok(signed)
    }

    pub fn unbind(&mut self, name: &str) {
        self.tip.books.get_or_insert_default().remove(name);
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
        return Err(Finding::new(format!("{problem}; {REPAIR}")).into());
    }
    Ok(tip)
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
    let has_signed = witness::path(writer.root).try_exists()?;
    // Otherwise stripping a ledger of its signatures would get it signed afresh.
    if holds("SELECT 1 FROM marks UNION ALL SELECT 1 FROM events WHERE sig != ''")?
        || holds("SELECT 1 FROM events")? && has_signed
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
            books: Some(BookDigests::new()),
            revision: 0,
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
    chain.sign_head(writer.root)?;
    // Otherwise emptying or removing the ledger would lift every pause. Any book that is left is
    // not in the new head, so it is refused until a repair, which pauses too.
    if has_signed && !holds("SELECT 1 FROM books WHERE name = 'host'")? {
        let clause = "paused because an earlier ledger is gone";
        books::record_pause(writer, None, true, clause)?;
    }
    Ok(())
}

/// Tells the witness of the signed head, once that vouches for anything.
pub fn leave_witness(connection: &Connection, root: &Path) -> Fallible<()> {
    let signed = read_mark::<Tip>(connection)?.ok_or("it has no signed head")?;
    let tip: Tip = signed.open(&Keyring::of_host(root)?)?;
    if tip.head.seq > 0 || tip.books.is_some_and(|books| !books.is_empty()) {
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
