//! The way out of a rollback when there is no backup: sign what is left, and treat it as a restore.

use super::chain::{self, Chain};
use super::host::{self, HOST, HostRecord, Pauses};
use super::payload::{self, Payload};
use super::repo_rows::RepoRows;
use super::signed::{self, SignedRecords, is_repo, read_signed};
use super::{Fallible, Ledger, Writer, host_event, spend, upgrade, watch, witness};
use crate::signing::Keyring;
use healhost_base::Result;
use healhost_domain::watch::{OfferState, Recall};
use rusqlite::Connection;
use serde::Serialize;

/// What `audit repair` prints.
#[derive(Debug, Default, Serialize)]
pub struct Repaired {
    /// The records that could not be trusted, with `fixers` for that table, and `ledger` if the
    /// whole file was an earlier copy.
    pub repaired: Vec<String>,
    /// What was spent on models is not known, so the host's ceilings count as used up.
    pub spend_unknown: bool,
}

const WHOLE_LEDGER: &str = "ledger";

impl Ledger {
    /// Changes nothing in a sound ledger. `spent_tokens` is what the ledger may have forgotten.
    pub fn repair(&self, caller: &str, spent_tokens: Option<u64>) -> Result<Repaired> {
        self.write(|writer| {
            let names = sign_what_is_left(writer)?;
            if names.is_empty() {
                return Ok(Repaired::default());
            }
            let detail = format!("{caller} accepted what was left of {}", names.join(", "));
            Chain::extend(writer, |chain| chain.append(host_event("repair", &detail)))?;
            let knew_spend = |name: &String| [WHOLE_LEDGER, spend::RECORD].contains(&name.as_str());
            let spent_tokens = spent_tokens.or((!names.iter().any(knew_spend)).then_some(0));
            let clause = format!("paused by {caller}, who repaired the ledger");
            host::record_restore(writer, &clause, spent_tokens)?;
            let declined = declined_in_trail(writer)?;
            for repo in writer.records()?.repos() {
                watch::amend(writer, repo, &Recall::default(), |state, _| {
                    state.doubt_approvals();
                    for id in &declined {
                        // It may be declined already, lost, or another repository's.
                        drop(state.advance(id, OfferState::Declined, "as the trail says"));
                    }
                    Ok(())
                })??;
            }
            Ok(Repaired {
                repaired: names,
                spend_unknown: spent_tokens.is_none(),
            })
        })
    }
}

/// Returns the names of what could not be trusted.
fn sign_what_is_left(writer: &Writer) -> Fallible<Vec<String>> {
    // The head that was put back may be from before the upgrade.
    upgrade::convert(writer)?;
    let keys = Keyring::of_host(writer.root)?;
    let mut repaired = Vec::new();
    if chain::current_tip(writer, &keys, 0)?.revision < witness::read(writer.root) {
        Chain::overtake_witness(writer)?;
        repaired.push(WHOLE_LEDGER.to_owned());
    }
    let records = SignedRecords::open(writer, keys.clone(), 0)?;
    for name in records.names()? {
        if watch::check(&records, &name).is_ok() {
            continue;
        }
        // An old record is as good as a backup of it. One that the host never signed is worthless.
        let signed = read_signed(writer, &name, &keys).ok().flatten();
        Chain::extend(writer, |chain| {
            match signed.map(|(record, _)| record.body) {
                body if is_repo(&name) => {
                    let old = body.map(serde_json::from_value).transpose()?;
                    RepoRows::rebuild(chain, &name, old.unwrap_or_default(), &keys)
                }
                Some(body) => chain.put_record(&name, &body),
                None => chain.remove_record(&name),
            }
        })?;
        if name == HOST {
            let mut host = HostRecord::read(&writer.records()?)?;
            host.pauses.extend(pauses_in_trail(writer)?);
            signed::store(writer, HOST, &host)?;
        }
        repaired.push(name);
    }
    if records.check_fixers().is_err() {
        Chain::extend(writer, Chain::clear_fixers)?;
        repaired.push("fixers".to_owned());
    }
    Ok(repaired)
}

/// The pauses that no later event lifts.
pub fn pauses_in_trail(connection: &Connection) -> Fallible<Pauses> {
    let mut pauses = Pauses::new();
    let events = payload::events(connection, "kind IN ('pause', 'restore')", [])?;
    for payload in events.into_iter().filter_map(|event| event.payload) {
        host::apply(&mut pauses, payload);
    }
    Ok(pauses)
}

/// The ids of the offers that a person declined.
fn declined_in_trail(connection: &Connection) -> Fallible<Vec<String>> {
    let events = payload::events(connection, "kind = 'offer'", [])?;
    let declined = events.into_iter().filter_map(|event| match event.payload? {
        Payload::Offer(change) if change.state == Some(OfferState::Declined) => event.heal,
        _ => None,
    });
    Ok(declined.collect())
}
