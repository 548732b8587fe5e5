//! Removes the start of the chain, and leaves a signed checkpoint in its place.

use super::chain::{Chain, last_event, place_of, read_mark, unguarded};
use super::rows::Tables;
use super::{Fallible, Ledger, Writer, host_event, text_of};
use crate::format::Checkpoint;
use crate::signing::Keyring;
use healhost_base::{Context, Result};
use jiff::Timestamp;
use rusqlite::params;
use serde::Serialize;
use std::collections::BTreeSet;

/// What `audit prune` prints.
#[derive(Debug, Default, Serialize)]
pub struct Pruned {
    pub events: usize,
    pub heals: Vec<String>,
    /// The older events that stay, because their heals do.
    pub kept_events: usize,
    pub dry_run: bool,
}

pub struct Retention {
    pub before: Timestamp,
    /// A heal with a model call after this still counts against the host's ceilings.
    pub budget_since: Timestamp,
}

impl Ledger {
    /// The finished heals, each with the time of its last event, oldest first.
    pub(crate) fn ended(&self) -> Result<Vec<(String, Timestamp)>> {
        let query = "SELECT id, max(at) FROM heals JOIN events ON heal = id \
                     WHERE outcome IS NOT NULL GROUP BY id ORDER BY 2, max(seq)";
        let read = || -> Fallible<_> {
            let mut query = self.connection.prepare(query)?;
            let heals = query.query_map([], |row| <(String, String)>::try_from(row))?;
            heals
                .map(|heal| {
                    heal.map_err(Into::into)
                        .and_then(|(id, at)| Ok((id, at.parse()?)))
                })
                .collect()
        };
        read().context("read the ledger")
    }

    /// The caller has verified the trail, or this would sign for whatever is missing from it.
    pub(crate) fn prune(&self, retention: &Retention, dry_run: bool) -> Result<Pruned> {
        let mut pruned = Pruned {
            dry_run,
            ..Pruned::default()
        };
        self.write(|writer| {
            // What is pruned should not linger in free pages.
            writer.pragma_update(None, "secure_delete", true)?;
            writer.execute_batch("SAVEPOINT prune")?;
            super::figures::carry_forward(self, writer)?;
            remove(writer, retention, &self.heals_in_use()?, &mut pruned)?;
            if dry_run || pruned.events == 0 {
                writer.execute_batch("ROLLBACK TO prune")?;
            }
            Ok(())
        })?;
        Ok(pruned)
    }
}

fn remove(
    writer: &Writer,
    retention: &Retention,
    in_use: &BTreeSet<String>,
    pruned: &mut Pruned,
) -> Fallible<()> {
    let before = text_of(retention.before);
    // A clock can be set back, so the cut is at the first event that is not old.
    let first_new = "SELECT min(seq) FROM events WHERE at >= ?";
    let end: Option<i64> = writer.query_row(first_new, [&before], |row| row.get(0))?;
    let Some(cut) = last_event(writer, end.unwrap_or(i64::MAX))? else {
        return Ok(());
    };
    let old = "SELECT id FROM heals WHERE outcome IS NOT NULL \
               AND (SELECT max(seq) FROM events WHERE heal = heals.id) <= ? \
               AND NOT EXISTS (SELECT 1 FROM calls WHERE heal = heals.id AND at > ?) \
               ORDER BY rowid";
    pruned.heals = (writer.prepare(old)?)
        .query_map(params![cut.seq, text_of(retention.budget_since)], |row| {
            row.get(0)
        })?
        .collect::<rusqlite::Result<_>>()?;
    pruned.heals.retain(|heal| !in_use.contains(heal));
    Chain::extend(writer, |chain| {
        let tables = Tables::find(writer)?;
        let delete = || -> Fallible<()> {
            let of_host = "DELETE FROM events WHERE heal IS NULL AND seq <= ?";
            pruned.events = writer.execute(of_host, [cut.seq])?;
            for heal in &pruned.heals {
                pruned.events += writer.execute("DELETE FROM events WHERE heal = ?", [heal])?;
                tables.delete(writer, heal)?;
            }
            let orphans = "DELETE FROM migrated_payloads WHERE seq NOT IN (SELECT seq FROM events)";
            Ok(writer.execute_batch(orphans)?)
        };
        chain.change_migrated(|| unguarded(writer, delete))?;
        // An earlier date than last time cannot bring back what lay between the two.
        let earlier: Checkpoint = match read_mark::<Checkpoint>(writer)? {
            Some(signed) => signed.open(&Keyring::of_host(writer.root)?)?,
            None => Checkpoint::default(),
        };
        let last = std::cmp::max_by_key(cut, earlier.last, |place| place.seq);
        let kept: Vec<_> = writer
            .prepare("SELECT seq, hash FROM events WHERE seq <= ? ORDER BY seq")?
            .query_map([last.seq], place_of)?
            .collect::<rusqlite::Result<_>>()?;
        pruned.kept_events = kept.len();
        chain.start_at(&Checkpoint { last, kept })?;
        let events = pruned.events;
        let heals = pruned.heals.len();
        let detail = format!("removed {events} events and {heals} heals from before {before}");
        chain.append(host_event("pruned", &detail))
    })
}
