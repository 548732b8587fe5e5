//! The record of every heal, in SQLite. A change of state and its event are one transaction.

mod chain;
mod copy;
mod evidence;
mod failed_tests;
mod fetches;
pub mod figures;
mod fixer_health;
mod flakes;
mod fleet;
pub mod history;
mod host;
pub mod migrate;
mod payload;
mod prune;
mod record;
mod repair;
mod repo_rows;
mod reserve;
mod rows;
mod schema;
pub mod search;
mod signed;
pub mod spend;
pub(crate) mod swap;
mod trail;
mod upgrade;
mod watch;
pub(crate) mod witness;

pub use failed_tests::FailedTests;
pub use fixer_health::FixerHealth;
pub use flakes::REBUILD;
pub use fleet::WORKER;
pub use payload::Payload;
pub use prune::{Pruned, Retention};
pub use record::{REPLAY, Record, Replayed, RunRecord, VmRecord, unknown};
pub use repair::Repaired;
pub use trail::Trail;

use crate::format::{Columns, Event, Head};
use crate::signing::Keyring;
use chain::Chain;
use healhost_base::text::one_line;
use healhost_base::{Context, Error, Result};
use healhost_domain::{HealSpec, Outcome, State};
use rusqlite::{Connection, OptionalExtension, Transaction, TransactionBehavior, params};
use signed::SignedRecords;
use std::cell::Cell;
use std::path::{Path, PathBuf};

pub const FILE: &str = "ledger.db";
/// The kind of event that names a picture beside a heal's logs.
pub const PICTURE: &str = "picture";
/// The kind of event that says who asked for a heal to stop.
pub const CANCEL: &str = "cancel";
const MAX_DETAIL_CHARS: usize = 2000;

/// What a verified patch leaves. The files are relative to the state directory.
pub struct Published {
    pub fixer: Option<String>,
    pub confidence: Option<f64>,
    pub tree: String,
    pub patch: String,
    pub proof: String,
}

pub struct Ledger {
    connection: Connection,
    root: PathBuf,
    /// What the witness held when the present transaction began.
    witnessed: Cell<u64>,
}

impl Ledger {
    /// Opens or creates the ledger of the state directory `root`.
    pub fn open(root: &Path) -> Result<Self> {
        let path = root.join(FILE);
        let upgrade = |connection: &Connection| upgrade::run(&Writer { connection, root });
        let (connection, was_migrated) = schema::open(&path, &upgrade).map_err(|why| {
            Error::InvalidInput(format!("cannot use the ledger {}: {why}", path.display()))
        })?;
        reserve::tend(root);
        if was_migrated {
            // As after any write: the next one tries again.
            let _ = chain::leave_witness(&connection, root);
        }
        Ok(Self {
            connection,
            root: root.to_owned(),
            witnessed: Cell::new(0),
        })
    }

    /// Whether the disk was so full that no other connection can be made until this one closes.
    pub fn is_alone(&self) -> bool {
        let mode = |row: &rusqlite::Row| row.get::<_, String>(0);
        let mode = self
            .connection
            .pragma_query_value(None, "locking_mode", mode);
        mode.is_ok_and(|mode| mode == "exclusive")
    }

    /// For a process that runs for long, or needs a second connection.
    pub fn require_sharing(&self) -> Result<()> {
        if self.is_alone() {
            return Err(Error::Internal(format!(
                "the disk of {} is full; make room, as with `healhost gc --max-mib 0`",
                self.root.display()
            )));
        }
        Ok(())
    }

    /// The end of the audit trail. It prints as `audit verify --head` takes it.
    pub fn head(&self) -> Result<Head> {
        chain::read_head(&self.connection, &self.root).context("read the ledger's head")
    }

    /// The state directory.
    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn admit(&self, id: &str, incident: &HealSpec) -> Result<()> {
        let json = serde_json::to_string(incident).context("encode the incident")?;
        let HealSpec {
            repo, base, check, ..
        } = incident;
        self.write(|writer| {
            writer.execute(
                "INSERT INTO heals (id, repo, base, command, incident, state, started_at) \
                 VALUES (?, ?, ?, ?, ?, ?, ?)",
                params![
                    id,
                    repo,
                    base,
                    check.run,
                    json,
                    State::Admitted.name(),
                    now()
                ],
            )?;
            add_event(writer, id, "state", "")
        })
    }

    pub fn enter(&self, id: &str, state: State, detail: &str) -> Result<()> {
        self.write(|writer| {
            advance(writer, id, state)?;
            add_event(writer, id, "state", detail)
        })
    }

    /// As [`Ledger::enter`], with what programs need to know of the event.
    pub fn enter_with(
        &self,
        id: &str,
        state: State,
        detail: &str,
        payload: &Payload,
    ) -> Result<()> {
        self.write(|writer| {
            advance(writer, id, state)?;
            add_typed_event(writer, id, "state", detail, payload)
        })
    }

    /// Seals the heal: none of its rows may change after this.
    pub fn finish(
        &self,
        id: &str,
        outcome: Outcome,
        reason: &str,
        published: Option<&Published>,
    ) -> Result<()> {
        self.write(|writer| {
            advance(writer, id, State::Done(outcome))?;
            let ended = "UPDATE heals SET reason = ?, finished_at = ? WHERE id = ?";
            writer.execute(ended, params![reason, now(), id])?;
            if let Some(made) = published {
                writer.execute(
                    "UPDATE heals SET tree = ?, patch = ?, proof = ?, fixer = ?, confidence = ? \
                     WHERE id = ?",
                    params![
                        made.tree,
                        made.patch,
                        made.proof,
                        made.fixer,
                        made.confidence,
                        id
                    ],
                )?;
            }
            history::attempts::write(writer, id, false)?;
            let detail = format!("{}: {reason}", outcome.name());
            let mut event = heal_event(writer, id, "state", &detail)?;
            let tables = rows::Tables::find(writer)?;
            event.set("seal", tables.seal(writer, &self.root, id)?);
            Chain::extend(writer, |chain| chain.append(event))?;
            // This only saves a reader time, so the heal ends whether or not it works.
            let _ = figures::carry_forward(self, writer);
            Ok(())
        })
    }

    /// Records something that belongs to no heal.
    pub fn note_host(&self, kind: &str, detail: &str) -> Result<()> {
        self.write(|writer| Chain::extend(writer, |chain| chain.append(host_event(kind, detail))))
    }

    /// Records something that is no change of state. The heal may have finished.
    pub fn note(&self, id: &str, kind: &str, detail: &str) -> Result<()> {
        self.write(|writer| add_event(writer, id, kind, detail))
    }

    /// As [`Ledger::note`], with what programs need to know of the event.
    pub fn note_with(&self, id: &str, kind: &str, detail: &str, payload: &Payload) -> Result<()> {
        self.write(|writer| add_typed_event(writer, id, kind, detail, payload))
    }

    pub fn add_denied(&self, vm: &str, addresses: &[String]) -> Result<()> {
        self.write(|writer| {
            for address in addresses {
                let insert = "INSERT OR IGNORE INTO denied (vm, address) VALUES (?, ?)";
                writer.execute(insert, [vm, address])?;
            }
            Ok(())
        })
    }

    /// The ids of the heals that have no outcome.
    pub fn unfinished(&self) -> Result<Vec<String>> {
        let query = "SELECT id FROM heals WHERE outcome IS NULL";
        self.select(query, [], |row| row.get(0))
    }

    /// Runs `read` on the ledger as it is at one moment.
    pub fn at_one_moment<T>(&self, read: impl FnOnce() -> Result<T>) -> Result<T> {
        let _snapshot = self.snapshot().context("read the ledger")?;
        read()
    }

    fn select<T>(
        &self,
        query: &str,
        keys: impl rusqlite::Params,
        read: impl FnMut(&rusqlite::Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        rows::select(&self.connection, query, keys, read).context("read the ledger")
    }

    /// Begins a transaction, unless one is open.
    fn snapshot(&self) -> rusqlite::Result<Option<Transaction<'_>>> {
        if !self.connection.is_autocommit() {
            return Ok(None);
        }
        self.witnessed.set(witness::read(&self.root));
        self.connection.unchecked_transaction().map(Some)
    }

    fn with_records<T>(&self, read: impl FnOnce(&SignedRecords) -> Fallible<T>) -> Fallible<T> {
        let _snapshot = self.snapshot()?;
        let keys = Keyring::of_host(&self.root)?;
        read(&SignedRecords::open(
            &self.connection,
            keys,
            self.witnessed.get(),
        )?)
    }

    fn write<T>(&self, change: impl FnOnce(&Writer) -> Fallible<T>) -> Result<T> {
        let written = write(&self.connection, &self.root, |writer| {
            self.witnessed.set(witness::read(&self.root));
            change(writer)
        });
        written.context("write the ledger")
    }
}

fn write<T>(
    connection: &Connection,
    root: &Path,
    change: impl FnOnce(&Writer) -> Fallible<T>,
) -> Fallible<T> {
    reserve::tend(root);
    let transaction = Transaction::new_unchecked(connection, TransactionBehavior::Immediate)?;
    let result = change(&Writer { connection, root })?;
    transaction.commit()?;
    // The change stands whether or not this works, and the next write tries again.
    let _ = chain::leave_witness(connection, root);
    Ok(result)
}

impl Drop for Ledger {
    fn drop(&mut self) {
        reserve::hold_on(&self.root, &self.connection);
    }
}

pub type Fallible<T> = std::result::Result<T, Box<dyn std::error::Error>>;
type Written = Fallible<()>;

/// A connection that holds the write lock, with the state directory whose key signs its events.
struct Writer<'a> {
    connection: &'a Connection,
    root: &'a Path,
}

impl Writer<'_> {
    fn records(&self) -> Fallible<SignedRecords<'_>> {
        SignedRecords::open(self, Keyring::of_host(self.root)?, witness::read(self.root))
    }
}

impl std::ops::Deref for Writer<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        self.connection
    }
}

fn advance(writer: &Writer, id: &str, next: State) -> Written {
    let query = "SELECT state, outcome FROM heals WHERE id = ?";
    let (name, outcome): (String, Option<String>) =
        writer.query_row(query, [id], |row| row.try_into())?;
    if !State::named(&name, outcome.as_deref()).is_some_and(|state| state.may_become(next)) {
        let next = next.outcome().map_or(next.name(), Outcome::name);
        return Err(format!("heal {id} cannot go from {name} to {next}").into());
    }
    writer.execute(
        "UPDATE heals SET state = ?, outcome = ? WHERE id = ?",
        params![next.name(), next.outcome().map(Outcome::name), id],
    )?;
    Ok(())
}

fn add_event(writer: &Writer, id: &str, kind: &str, detail: &str) -> Written {
    let event = heal_event(writer, id, kind, detail)?;
    Chain::extend(writer, |chain| chain.append(event))
}

fn add_typed_event(
    writer: &Writer,
    id: &str,
    kind: &str,
    detail: &str,
    payload: &Payload,
) -> Written {
    let event = with_payload(heal_event(writer, id, kind, detail)?, payload)?;
    Chain::extend(writer, |chain| chain.append(event))
}

fn with_payload(mut event: Event, payload: &Payload) -> Fallible<Event> {
    event.set("payload", serde_json::to_string(payload)?);
    Ok(event)
}

/// The `detail` of an event about the signed record `name`.
fn record_detail(name: &str, detail: &str) -> String {
    format!("{name}: {}", one_line(detail, MAX_DETAIL_CHARS))
}

fn heal_event(writer: &Writer, id: &str, kind: &str, detail: &str) -> Fallible<Event> {
    let query = "SELECT state FROM heals WHERE id = ?";
    let state: Option<String> = writer.query_row(query, [id], |row| row.get(0)).optional()?;
    let mut event = host_event(kind, detail);
    event.set("heal", id);
    event.set("state", state.ok_or_else(|| unknown(id))?);
    Ok(event)
}

fn host_event(kind: &str, detail: &str) -> Event {
    let mut event = Event(Columns::new());
    event.set("kind", kind);
    event.set("detail", detail);
    event
}

fn now() -> String {
    text_of(jiff::Timestamp::now())
}

/// Of one length, so that times sort as text.
fn text_of(time: jiff::Timestamp) -> String {
    format!("{time:.3}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use healhost_domain::Check;

    fn admitted(root: &Path) -> Ledger {
        let check = Check::default();
        let [repo, base, image] = ["/r", "b", "default"].map(str::to_owned);
        let ledger = Ledger::open(root).unwrap();
        ledger
            .admit(
                "a",
                &HealSpec {
                    repo,
                    base,
                    check,
                    image,
                },
            )
            .unwrap();
        ledger
    }

    #[test]
    fn a_heal_cannot_skip_to_healed() {
        let root = tempfile::tempdir().unwrap();
        let ledger = admitted(root.path());
        let error = ledger.finish("a", Outcome::Healed, "", None).unwrap_err();
        assert!(
            error
                .to_string()
                .contains("cannot go from admitted to healed")
        );
        let record = ledger.record("a").unwrap();
        assert_eq!((record.outcome, record.events.len()), (None, 1));
    }

    #[test]
    fn promise_9_a_state_does_not_change_without_its_event() {
        let root = tempfile::tempdir().unwrap();
        let ledger = admitted(root.path());
        let jam = "CREATE TRIGGER jam BEFORE INSERT ON events BEGIN SELECT RAISE(ABORT, 'x'); END";
        ledger.connection.execute_batch(jam).unwrap();
        assert!(ledger.enter("a", State::Prepare, "").is_err());
        assert_eq!(ledger.record("a").unwrap().state, "admitted");
    }

    #[test]
    fn events_cannot_be_rewritten() {
        let root = tempfile::tempdir().unwrap();
        let ledger = admitted(root.path());
        for change in ["UPDATE events SET detail = 'x'", "DELETE FROM events"] {
            assert!(ledger.connection.execute_batch(change).is_err());
        }
    }
}
