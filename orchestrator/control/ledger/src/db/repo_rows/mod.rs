//! Stores a repository's incidents and offers as rows that cannot be forged or rolled back.
//!
//! ```text
//! signed head ─▶ the repository's signed record ─┬▶ one digest of the current rows
//!                                                └▶ a Merkle tree ─▶ every offer, past ones too
//! ```
//!
//! A change checks the current rows and writes only those that differ. A row's own signature
//! serves `audit repair`, which keeps what the host once wrote.

mod row;
mod tree;

use super::Fallible;
use super::chain::Chain;
use super::signed::SignedRecords;
use crate::finding::Finding;
use crate::signing::{Keyring, Signature};
use healhost_base::sha256;
use healhost_domain::watch::{Offer, PollState, Recall, RepoState};
use row::{CURRENT, PAST, REFUSED, Row, Table};
use rusqlite::Connection;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use tree::Tree;

/// How many past offers a repository keeps. Refusals do not count.
const MAX_PAST_OFFERS: u32 = 1000;

/// The body of a repository's signed record.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RepoRecord {
    #[serde(rename = "memo")]
    poll: PollState,
    /// The digest of the current rows, if there are any.
    current: Option<String>,
    /// The digest of the tree's root, if there are offers.
    tree: Option<String>,
    /// The highest `place` that a row has had.
    last_place: i64,
}

/// A repository's record, with the rows that have been read and checked so far.
pub struct RepoRows<'a> {
    connection: &'a Connection,
    repo: String,
    record: RepoRecord,
    tree: Tree<'a>,
    rows: BTreeMap<(Table, String), Row>,
}

/// What [`RepoRows::save`] has to write.
pub struct Changes {
    poll: Option<PollState>,
    written: Vec<Row>,
    deleted: Vec<Row>,
}

impl Changes {
    pub fn is_empty(&self) -> bool {
        self.poll.is_none() && self.written.is_empty() && self.deleted.is_empty()
    }
}

impl<'a> RepoRows<'a> {
    /// With no row read yet.
    pub fn new(connection: &'a Connection, repo: &str, record: RepoRecord) -> Self {
        Self {
            connection,
            repo: repo.to_owned(),
            tree: Tree::new(connection, repo, record.tree.clone()),
            record,
            rows: BTreeMap::new(),
        }
    }

    /// The incidents and the current offers.
    pub fn current(records: &SignedRecords<'a>, repo: &str) -> Fallible<Self> {
        let mut this = Self::new(records.connection, repo, records.read(repo)?);
        let incidents = this.select(Table::Incidents, "")?;
        let offers = this.select(Table::Offers, &format!("AND tier = '{CURRENT}'"))?;
        for row in incidents.into_iter().chain(offers) {
            if row.tier != CURRENT {
                return Err(altered(repo));
            }
            this.keep(row);
        }
        if this.current_digest() != this.record.current {
            return Err(altered(repo));
        }
        Ok(this)
    }

    /// With the past offers too.
    pub fn all(records: &SignedRecords<'a>, repo: &str) -> Fallible<Self> {
        let mut this = Self::current(records, repo)?;
        let offers = this.select(Table::Offers, "")?;
        let digests = offers.iter().map(|row| (row.id.clone(), row.digest()));
        if digests.collect::<BTreeMap<_, _>>() != this.tree.entries()? {
            return Err(altered(repo));
        }
        offers.into_iter().for_each(|row| this.keep(row));
        Ok(this)
    }

    /// Adds the past offers that a change needs.
    pub fn recall(&mut self, recall: &Recall) -> Fallible<()> {
        let mut ids = recall.offers.clone();
        if let Some(change_id) = &recall.change_id {
            ids.extend(self.tree.leaf(change_id)?.keys().cloned());
        }
        for id in ids {
            if !self.rows.contains_key(&(Table::Offers, id.clone())) {
                let row = self.checked_offer(&id)?;
                self.keep(row);
            }
        }
        Ok(())
    }

    /// Reads one offer, and no other row.
    pub fn offer(records: &SignedRecords<'a>, repo: &str, id: &str) -> Fallible<Offer> {
        let mut this = Self::new(records.connection, repo, records.read(repo)?);
        Ok(serde_json::from_str(&this.checked_offer(id)?.payload)?)
    }

    pub fn state(&self) -> Fallible<RepoState> {
        Ok(RepoState {
            repo: self.repo.clone(),
            now: jiff::Timestamp::now().as_second(),
            incidents: self.parse(Table::Incidents)?,
            offers: self.parse(Table::Offers)?,
            poll: self.record.poll.clone(),
            events: Vec::new(),
        })
    }

    /// How `state` differs from the rows that were read.
    pub fn changes(&self, state: &RepoState) -> Fallible<Changes> {
        let mut wanted = Vec::new();
        for incident in &state.incidents {
            wanted.push(self.row(Table::Incidents, &incident.id, CURRENT, incident)?);
        }
        for offer in &state.offers {
            let tier = if !state.is_past(offer) {
                CURRENT
            } else if offer.state.is_refusal() {
                REFUSED
            } else {
                PAST
            };
            wanted.push(self.row(Table::Offers, &offer.id, tier, offer)?);
        }

        let mut unwanted: BTreeMap<_, _> = self.rows.iter().collect();
        let mut written = Vec::new();
        let mut last_place = self.record.last_place;
        for table in wanted.chunk_by_mut(|one, next| one.table == next.table) {
            let mut previous = 0;
            for row in table {
                let old = unwanted.remove(&(row.table, row.id.clone()));
                // A row keeps its place, unless it has moved behind others.
                row.place = match old {
                    Some(old) if old.place > previous => old.place,
                    _ => last_place + 1,
                };
                previous = row.place;
                last_place = last_place.max(row.place);
                if old.is_none_or(|old| !old.has_content_of(row)) {
                    written.push(row.clone());
                }
            }
        }
        Ok(Changes {
            poll: (state.poll != self.record.poll).then(|| state.poll.clone()),
            written,
            deleted: unwanted.into_values().cloned().collect(),
        })
    }

    /// Writes the changes, and signs the record.
    pub fn save(mut self, chain: &mut Chain, changes: Changes) -> Fallible<()> {
        let has_more_past = changes.written.iter().any(|row| row.tier == PAST);
        for row in &changes.deleted {
            self.delete(row)?;
        }
        for mut row in changes.written {
            row.sign_and_write(self.connection, &chain.key)?;
            self.list(row)?;
        }
        if has_more_past {
            let oldest = format!(
                "AND tier = '{PAST}' ORDER BY place DESC LIMIT -1 OFFSET {MAX_PAST_OFFERS}"
            );
            for row in self.select(Table::Offers, &oldest)? {
                self.check(&row)?;
                self.delete(&row)?;
            }
        }
        if let Some(poll) = changes.poll {
            self.record.poll = poll;
        }
        self.sign(chain)
    }

    /// Signs a new record for the rows that the host once wrote, and deletes the others.
    pub fn rebuild(
        chain: &mut Chain<'a>,
        repo: &str,
        old: RepoRecord,
        keys: &Keyring,
    ) -> Fallible<()> {
        let record = RepoRecord {
            poll: old.poll,
            ..RepoRecord::default()
        };
        let mut this = Self::new(chain.connection, repo, record);
        (this.connection).execute("DELETE FROM offer_tree WHERE repo = ?", [repo])?;
        for table in [Table::Incidents, Table::Offers] {
            for row in this.select(table, "")? {
                if row.is_signed(keys) {
                    this.list(row)?;
                } else {
                    row.delete(this.connection)?;
                }
            }
        }
        this.sign(chain)
    }

    fn sign(mut self, chain: &mut Chain) -> Fallible<()> {
        self.record.current = self.current_digest();
        self.record.tree = self.tree.save()?;
        chain.put_record(&self.repo, &self.record)
    }

    fn select(&self, table: Table, more: &str) -> rusqlite::Result<Vec<Row>> {
        let condition = format!("repo = ? {more}");
        Row::select(self.connection, table, &condition, [&self.repo])
    }

    fn checked_offer(&mut self, id: &str) -> Fallible<Row> {
        let keys = [&*self.repo, id];
        let mut found = Row::select(self.connection, Table::Offers, "repo = ? AND id = ?", keys)?;
        let row = found.pop().ok_or_else(|| altered(&self.repo))?;
        self.check(&row).and(Ok(row))
    }

    /// Fails unless the tree lists this version of the offer.
    fn check(&mut self, row: &Row) -> Fallible<()> {
        let key = row.tree_key().map_err(|_| altered(&self.repo))?;
        if self.tree.leaf(&key)?.get(&row.id) == Some(&row.digest()) {
            return Ok(());
        }
        Err(altered(&self.repo))
    }

    fn keep(&mut self, row: Row) {
        self.rows.insert((row.table, row.id.clone()), row);
    }

    /// Makes the record vouch for this version of a row.
    fn list(&mut self, row: Row) -> Fallible<()> {
        self.unlist(&row)?;
        if row.table == Table::Offers {
            (self.tree).set(&row.tree_key()?, &row.id, Some(row.digest()))?;
        }
        self.record.last_place = self.record.last_place.max(row.place);
        self.keep(row);
        Ok(())
    }

    fn unlist(&mut self, row: &Row) -> Fallible<()> {
        let old = self.rows.remove(&(row.table, row.id.clone()));
        if row.table == Table::Offers {
            let key = old.as_ref().unwrap_or(row).tree_key()?;
            self.tree.set(&key, &row.id, None)?;
        }
        Ok(())
    }

    fn delete(&mut self, row: &Row) -> Fallible<()> {
        row.delete(self.connection)?;
        self.unlist(row)
    }

    fn current_digest(&self) -> Option<String> {
        let current = self.rows.values().filter(|row| row.tier == CURRENT);
        let digests: String = current.map(Row::digest).collect();
        (!digests.is_empty()).then(|| sha256(digests.as_bytes()))
    }

    fn parse<T: DeserializeOwned>(&self, table: Table) -> serde_json::Result<Vec<T>> {
        let mut rows: Vec<_> = (self.rows.values().filter(|row| row.table == table)).collect();
        rows.sort_by_key(|row| row.place);
        (rows.iter().map(|row| serde_json::from_str(&row.payload))).collect()
    }

    /// A row with no place or signature yet.
    fn row(&self, table: Table, id: &str, tier: &str, item: &impl Serialize) -> Fallible<Row> {
        Ok(Row {
            table,
            repo: self.repo.clone(),
            id: id.to_owned(),
            place: 0,
            tier: tier.to_owned(),
            payload: serde_json::to_string(item)?,
            signature: Signature::default(),
        })
    }
}

fn altered(repo: &str) -> Box<dyn std::error::Error> {
    let problem = format!(
        "the record of {repo} cannot be trusted: its incidents or offers were altered or rolled back"
    );
    Finding::repairable(problem).into()
}
