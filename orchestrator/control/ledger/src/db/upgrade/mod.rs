//! The last step of the ledger's migration, which needs the host's key. It runs once.
//!
//! A new or unsigned ledger gets its signed head. In a ledger of format 7, events get payloads,
//! ended heals get attempts, and each repository's record is split into rows. No event is added or
//! changed, so hashes, signatures and earlier exports stay valid.

mod records;
mod sentences;

use super::chain::{self, Chain, read_mark, unguarded};
use super::history::attempts;
use super::rows::{self, Tables};
use super::{Fallible, Writer, host, now, witness};
use crate::format::{Event, Tip};
use crate::signing::Keyring;

/// Returns false if the key or the head is unfit. The ledger must still open for reading then, and
/// the next write reports what is wrong.
pub fn run(writer: &Writer) -> Fallible<bool> {
    let had_signed = witness::path(writer.root).try_exists()?;
    let is_unsigned = read_mark::<Tip>(writer)?.is_none();
    if is_unsigned {
        // Otherwise stripping a ledger of its signatures would get it signed afresh.
        if holds(
            writer,
            "marks UNION ALL SELECT 1 FROM events WHERE sig != ''",
        )? || had_signed && holds(writer, "events")?
        {
            return Ok(false);
        }
        sign_events(writer)?;
    }
    match convert(writer) {
        Err(why) if !is_unsigned => {
            tracing::warn!("the ledger cannot be upgraded yet: {why}");
            return Ok(false);
        }
        converted => converted?,
    }
    // Otherwise emptying or removing the ledger would lift every pause. Any record that is left is
    // not in the new head, so it is refused until a repair, which pauses too.
    if is_unsigned && had_signed && !holds(writer, "books WHERE name = 'host'")? {
        host::record_pause(
            writer,
            None,
            true,
            "paused because an earlier ledger is gone",
        )?;
    }
    Ok(true)
}

/// Does nothing if the signed head says that it has been done. The file's version cannot say so,
/// since anybody can change that.
pub fn convert(writer: &Writer) -> Fallible<()> {
    let keys = Keyring::of_host(writer.root)?;
    let tip = chain::current_tip(writer, &keys, 0)?;
    if tip.migrated.is_some() {
        return Ok(());
    }
    writer.execute_batch(
        "DELETE FROM migrated_payloads; DELETE FROM attempts WHERE is_migrated; \
         DELETE FROM incidents; DELETE FROM offers; DELETE FROM offer_tree",
    )?;
    sentences::add_payloads(writer)?;
    let ended = "SELECT id FROM heals WHERE outcome IS NOT NULL \
                 AND id NOT IN (SELECT heal FROM attempts)";
    for heal in rows::select(writer, ended, [], |row| row.get::<_, String>(0))? {
        attempts::write(writer, &heal, true)?;
    }
    let digests = match tip.records {
        Some(listed) => listed,
        None => records::confirmed(writer, &keys)?,
    };
    Chain::upgrade(writer, digests.clone(), |chain| {
        records::split(chain, &digests, &keys)
    })
}

/// Starts the chain, with the events that the ledger holds.
fn sign_events(writer: &Writer) -> Fallible<()> {
    let tables = Tables::find(writer)?;
    let signed_at = now();
    writer.execute_batch("CREATE TEMP TABLE unchained AS SELECT * FROM events")?;
    unguarded(writer, || Ok(writer.execute_batch("DELETE FROM events")?))?;
    Chain::start(writer, |chain| {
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
        })
    })?;
    Ok(writer.execute_batch("DROP TABLE unchained")?)
}

/// Whether `SELECT 1 FROM {rows}` finds anything.
fn holds(writer: &Writer, rows: &str) -> rusqlite::Result<bool> {
    let query = format!("SELECT EXISTS (SELECT 1 FROM {rows})");
    writer.query_row(&query, [], |row| row.get(0))
}
