//! The record of every heal, in SQLite. A change of state and its event are one transaction.

mod binding;
mod books;
mod chain;
mod copy;
mod decisions;
mod earlier;
mod evidence;
mod fetches;
pub mod figures;
mod flakes;
pub mod history;
mod prune;
mod record;
mod repair;
mod reserve;
mod rows;
mod schema;
pub mod spend;
mod standing;
pub mod swap;
mod trail;
pub mod witness;

pub use prune::{Pruned, Retention};
pub use record::{REPLAY, Record, Replayed, RunRecord, VmRecord, unknown};
pub use repair::Repaired;
pub use standing::Standing;
pub use trail::Trail;

use crate::format::{Columns, Event, Head, Tip};
use crate::signing::Keyring;
use binding::Bound;
use chain::Chain;
use healhost_base::{Context, Error, Result};
use healhost_domain::{HealSpec, Outcome, State};
use rusqlite::{Connection, OptionalExtension, Transaction, TransactionBehavior, params};
use std::cell::Cell;
use std::path::{Path, PathBuf};

pub const FILE: &str = "ledger.db";
/// The kind of event that names a picture beside a heal's logs.
pub const PICTURE: &str = "picture";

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
        let open = || -> Fallible<Self> {
            let ledger = Self {
                connection: schema::open(&path)?,
                root: root.to_owned(),
                witnessed: Cell::new(0),
            };
            reserve::tend(&ledger.root);
            match chain::read_mark::<Tip>(&ledger.connection)? {
                None => ledger.write(chain::begin)?,
                Some(signed) if !signed.lists_books() => {
                    // Signing the head again adds the list. If the key or the head is unfit, the
                    // ledger must still open, and the next write reports that.
                    let _ = ledger.write(|writer| Chain::extend(writer, |_| Ok(())));
                }
                Some(_) => {}
            }
            Ok(ledger)
        };
        open().map_err(|why| {
            Error::InvalidInput(format!("cannot use the ledger {}: {why}", path.display()))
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
        match self.is_alone() {
            true => Err(Error::Internal(format!(
                "the disk of {} is full; make room, as with `healhost gc --max-mib 0`",
                self.root.display()
            ))),
            false => Ok(()),
        }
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
        self.write(|transaction| {
            transaction.execute(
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
            add_event(transaction, id, "state", "")
        })
    }

    pub fn enter(&self, id: &str, state: State, detail: &str) -> Result<()> {
        self.write(|transaction| {
            advance(transaction, id, state)?;
            add_event(transaction, id, "state", detail)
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
        self.write(|transaction| {
            advance(transaction, id, State::Done(outcome))?;
            let ended = "UPDATE heals SET reason = ?, finished_at = ? WHERE id = ?";
            transaction.execute(ended, params![reason, now(), id])?;
            if let Some(made) = published {
                transaction.execute(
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
            let detail = format!("{}: {reason}", outcome.name());
            let mut event = heal_event(transaction, id, "state", &detail)?;
            let tables = rows::Tables::find(transaction)?;
            event.set("seal", tables.seal(transaction, &self.root, id)?);
            Chain::extend(transaction, |chain| chain.append(event))?;
            // This only saves a reader time, so the heal ends whether or not it works.
            let _ = figures::carry_forward(self, transaction);
            Ok(())
        })
    }

    /// Records something that belongs to no heal.
    pub fn note_host(&self, kind: &str, detail: &str) -> Result<()> {
        self.write(|writer| Chain::extend(writer, |chain| chain.append(host_event(kind, detail))))
    }

    /// Records something that is no change of state. The heal may have finished.
    pub fn note(&self, id: &str, kind: &str, detail: &str) -> Result<()> {
        self.write(|transaction| add_event(transaction, id, kind, detail))
    }

    pub fn add_denied(&self, vm: &str, addresses: &[String]) -> Result<()> {
        self.write(|transaction| {
            for address in addresses {
                let insert = "INSERT OR IGNORE INTO denied (vm, address) VALUES (?, ?)";
                transaction.execute(insert, [vm, address])?;
            }
            Ok(())
        })
    }

    /// The ids of the heals that have no outcome.
    pub fn unfinished(&self) -> Result<Vec<String>> {
        self.connection
            .prepare("SELECT id FROM heals WHERE outcome IS NULL")
            .and_then(|mut query| query.query_map([], |row| row.get(0))?.collect())
            .context("read the ledger")
    }

    /// Runs `read` on the ledger as it is at one moment.
    pub fn at_one_moment<T>(&self, read: impl FnOnce() -> Result<T>) -> Result<T> {
        let _snapshot = self.snapshot().context("read the ledger")?;
        read()
    }

    /// Begins a transaction, unless one is open.
    fn snapshot(&self) -> rusqlite::Result<Option<Transaction<'_>>> {
        if !self.connection.is_autocommit() {
            return Ok(None);
        }
        self.witnessed.set(witness::read(&self.root));
        self.connection.unchecked_transaction().map(Some)
    }

    fn with_books<T>(&self, read: impl FnOnce(&Bound) -> Fallible<T>) -> Fallible<T> {
        let _snapshot = self.snapshot()?;
        let keys = Keyring::of_host(&self.root)?;
        read(&Bound::open(&self.connection, keys, self.witnessed.get())?)
    }

    fn write(&self, change: impl FnOnce(&Writer) -> Written) -> Result<()> {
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
    let writer = Writer { transaction, root };
    let result = change(&writer)?;
    writer.transaction.commit()?;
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

/// A transaction that holds the write lock, with the state directory whose key signs its events.
struct Writer<'a> {
    transaction: Transaction<'a>,
    root: &'a Path,
}

impl Writer<'_> {
    fn books(&self) -> Fallible<Bound<'_>> {
        Bound::open(self, Keyring::of_host(self.root)?, witness::read(self.root))
    }
}

impl std::ops::Deref for Writer<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.transaction
    }
}

fn advance(transaction: &Writer, id: &str, next: State) -> Written {
    let query = "SELECT state, outcome FROM heals WHERE id = ?";
    let (name, outcome): (String, Option<String>) =
        transaction.query_row(query, [id], |row| row.try_into())?;
    if !State::named(&name, outcome.as_deref()).is_some_and(|state| state.may_become(next)) {
        let next = next.outcome().map_or(next.name(), Outcome::name);
        return Err(format!("heal {id} cannot go from {name} to {next}").into());
    }
    transaction.execute(
        "UPDATE heals SET state = ?, outcome = ? WHERE id = ?",
        params![next.name(), next.outcome().map(Outcome::name), id],
    )?;
    Ok(())
}

fn add_event(writer: &Writer, id: &str, kind: &str, detail: &str) -> Written {
    let event = heal_event(writer, id, kind, detail)?;
    Chain::extend(writer, |chain| chain.append(event))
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
