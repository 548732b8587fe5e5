//! Counts over the ledger's whole life, pruned heals included.
//!
//! Prometheus takes a counter that falls for one that began again at zero, and would count all
//! that a prune leaves a second time. So a signed record holds the counts up to some event, and a reader
//! adds the events since. That also spares it reading months of them.

use crate::Ledger;
use crate::db::chain::last_event;
use crate::db::{Fallible, Writer, signed};
use healhost_base::{Context, Result};
use rusqlite::{Connection, OptionalExtension, Row};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const RECORD: &str = "tally";
/// The kind of the host's event that records a backup.
const BACKUP: &str = "backup";
/// The heals that ended after event `?1`. Only the event that ends one has a seal.
const ENDED: &str = "SELECT heal FROM events WHERE seq > ?1 AND seal IS NOT NULL";

const MAX_DAYS: usize = 30;

/// From a restore under Firecracker to a boot under emulation.
pub const START_BOUNDS_MS: [u64; 11] = [
    25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000, 60_000,
];

/// A heal counts once it has ended, since its charges may fall until then.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    /// The last event that is counted.
    through: i64,
    pub outcomes: BTreeMap<String, u64>,
    pub tokens: u64,
    /// In millionths of the currency of the model's prices.
    pub money: u64,
    /// The addresses that VMs tried in vain, by the VM's role.
    pub denied: BTreeMap<String, u64>,
    /// By VMM, and then by `boot` or `restore`.
    pub starts: BTreeMap<String, BTreeMap<String, Starts>>,
    pub last_backup_at: Option<String>,
    /// The latest days on which heals ended, by their date in UTC.
    pub days: BTreeMap<String, Day>,
    /// The last event that `days` counts. Records of the ledger's format 7 have no days.
    days_through: i64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Day {
    pub outcomes: BTreeMap<String, u64>,
    pub tokens: u64,
    /// In millionths of the currency of the model's prices.
    pub money: u64,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Starts {
    pub count: u64,
    pub total_ms: u64,
    /// How many took no longer than each of [`START_BOUNDS_MS`].
    pub within: BTreeMap<u64, u64>,
}

impl Ledger {
    /// The caller holds a transaction, so that no prune comes between the record and the events.
    pub fn tally(&self) -> Result<Tally> {
        current(self).context("read the ledger's totals")
    }
}

/// Brings the record up to date. It must be, before any event is pruned.
pub fn carry_forward(ledger: &Ledger, writer: &Writer) -> Fallible<()> {
    signed::store(writer, RECORD, &current(ledger)?)
}

fn current(ledger: &Ledger) -> Fallible<Tally> {
    let mut tally: Tally = ledger.with_records(|records| records.read(RECORD))?;
    tally.catch_up(&ledger.connection)?;
    Ok(tally)
}

impl Tally {
    fn catch_up(&mut self, connection: &Connection) -> rusqlite::Result<()> {
        let since = [self.through];
        let each = |query: String, add: &mut dyn FnMut(&Row) -> rusqlite::Result<()>| {
            let mut query = connection.prepare_cached(&query)?;
            query.query_map(since, add)?.try_for_each(|added| added)
        };
        let number = |row: &Row, column: usize| row.get(column).map(i64::unsigned_abs);

        let heals = "SELECT outcome, tokens, \
                     (SELECT coalesce(sum(money), 0) FROM calls WHERE heal = heals.id) FROM heals";
        each(format!("{heals} WHERE id IN ({ENDED})"), &mut |row| {
            *self.outcomes.entry(row.get(0)?).or_default() += 1;
            self.tokens = self.tokens.saturating_add(number(row, 1)?);
            self.money = self.money.saturating_add(number(row, 2)?);
            Ok(())
        })?;
        let vms = "SELECT vmm, start, ready_ms, role, \
                   (SELECT count(*) FROM denied WHERE vm = vms.id) FROM vms";
        each(format!("{vms} WHERE heal IN ({ENDED})"), &mut |row| {
            let of_vmm = self.starts.entry(row.get(0)?).or_default();
            of_vmm.entry(row.get(1)?).or_default().add(number(row, 2)?);
            *self.denied.entry(row.get(3)?).or_default() += number(row, 4)?;
            Ok(())
        })?;

        let backup = "SELECT at FROM events WHERE seq > ?1 AND heal IS NULL AND kind = ?2 \
                      ORDER BY seq DESC LIMIT 1";
        let backup = connection.query_row(backup, (self.through, BACKUP), |row| row.get(0));
        self.last_backup_at = backup.optional()?.or(self.last_backup_at.take());
        let last = last_event(connection, i64::MAX)?;
        self.count_days(connection)?;
        self.through = last.map_or(self.through, |event| event.seq);
        self.days_through = self.through;
        Ok(())
    }

    fn count_days(&mut self, connection: &Connection) -> rusqlite::Result<()> {
        let mut query = connection.prepare_cached(&format!(
            "SELECT substr(finished_at, 1, 10), outcome, tokens, \
             (SELECT coalesce(sum(money), 0) FROM calls WHERE heal = heals.id) \
             FROM heals WHERE finished_at IS NOT NULL AND id IN ({ENDED})"
        ))?;
        for heal in query.query_map([self.days_through], |row| row.try_into())? {
            let (date, outcome, tokens, money): (String, String, i64, i64) = heal?;
            let day = self.days.entry(date).or_default();
            *day.outcomes.entry(outcome).or_default() += 1;
            day.tokens = day.tokens.saturating_add(tokens.unsigned_abs());
            day.money = day.money.saturating_add(money.unsigned_abs());
        }
        while self.days.len() > MAX_DAYS {
            self.days.pop_first();
        }
        Ok(())
    }
}

impl Starts {
    fn add(&mut self, ready_ms: u64) {
        self.count += 1;
        self.total_ms = self.total_ms.saturating_add(ready_ms);
        for bound in START_BOUNDS_MS.into_iter().filter(|ms| ready_ms <= *ms) {
            *self.within.entry(bound).or_default() += 1;
        }
    }
}
