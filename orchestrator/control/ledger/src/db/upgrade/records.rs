//! Converts the signed records of format 7. Its head did not list them, and a repository's record
//! held all its incidents and offers.

use crate::db::chain::Chain;
use crate::db::host::HOST;
use crate::db::repair::pauses_in_trail;
use crate::db::repo_rows::{RepoRecord, RepoRows};
use crate::db::signed::{is_repo, read_signed};
use crate::db::{Fallible, rows};
use crate::finding::Finding;
use crate::format::{RecordDigests, SignedRecord};
use crate::signing::Keyring;
use healhost_domain::watch::{Incident, Offer, PollState, RepoState};
use rusqlite::Connection;
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeMap;

/// In format 7, this doubt was the only sign that a patch's fixer had written its test.
const SELF_MEASURED: &str =
    "the fixer wrote the regression test that measures its fix, which is experimental";

#[derive(Default, Deserialize)]
#[serde(default)]
struct WholeRepo {
    #[serde(rename = "cases")]
    incidents: Vec<Incident>,
    offers: Vec<Offer>,
    #[serde(rename = "memo")]
    poll: PollState,
}

/// The digest of each record. One that is missing, or that the events contradict, gets an empty
/// digest, which no row can match.
pub fn confirmed(connection: &Connection, keys: &Keyring) -> Fallible<RecordDigests> {
    let mut last_events: BTreeMap<String, i64> = (stored_names(connection)?.into_iter())
        .map(|name| (name, 0))
        .collect();
    // Each of these events starts with the name of its record.
    let query = "SELECT substr(detail, 1, instr(detail, ': ') - 1), max(seq) FROM events \
                 WHERE kind IN ('incident', 'skip', 'offer', 'pause', 'restore') GROUP BY 1";
    let named: Vec<(String, i64)> = rows::select(connection, query, [], |row| row.try_into())?;
    last_events.extend(named);
    let mut digests = RecordDigests::new();
    for (name, last_event) in last_events {
        let digest = match once_signed(connection, &name, keys)? {
            Some((record, digest))
                if record.seq >= last_event && has_all_refusals(connection, &record)? =>
            {
                digest
            }
            _ => String::new(),
        };
        digests.insert(name, digest);
    }
    Ok(digests)
}

/// Moves incidents and offers into rows. A record that is not the one in `digests` is converted
/// too, for `audit repair` to find, but stays untrusted.
pub fn split(chain: &mut Chain, digests: &RecordDigests, keys: &Keyring) -> Fallible<()> {
    let connection = chain.connection;
    for repo in (stored_names(connection)?.iter()).filter(|name| is_repo(name)) {
        let Some((record, digest)) = once_signed(connection, repo, keys)? else {
            continue;
        };
        let rows = RepoRows::new(connection, repo, RepoRecord::default());
        let changes = rows.changes(&state_in(record.body)?)?;
        rows.save(chain, changes)?;
        if digests.get(repo) != Some(&digest) {
            chain.distrust_record(repo);
        }
    }
    Ok(())
}

/// Its clock stands at 0, so no offer is past until the next change has shortened it.
fn state_in(body: Value) -> serde_json::Result<RepoState> {
    let mut whole: WholeRepo = serde_json::from_value(body)?;
    for details in whole.offers.iter_mut().map(|offer| &mut offer.details) {
        details.is_self_measured = details.doubts.iter().any(|doubt| doubt == SELF_MEASURED);
    }
    Ok(RepoState {
        incidents: whole.incidents,
        offers: whole.offers,
        poll: whole.poll,
        ..RepoState::default()
    })
}

/// A record that was rolled back and then written again has a new `seq`, but lacks what it lost.
fn has_all_refusals(connection: &Connection, record: &SignedRecord) -> Fallible<bool> {
    if record.name == HOST {
        let is_kept = |repo: &String| record.body["pauses"].get(repo).is_some();
        return Ok(pauses_in_trail(connection)?.keys().all(is_kept));
    }
    let query = "SELECT heal FROM events WHERE kind = 'offer' AND heal IS NOT NULL \
                 AND instr(detail, ? || ': declined: ') = 1";
    let declined = rows::select(connection, query, [&record.name], |row| row.get(0))?;
    let offers = record.body["offers"].as_array().into_iter().flatten();
    let is_kept = |id: &String| {
        (offers.clone()).any(|offer| offer["id"] == **id && offer["state"] == "declined")
    };
    Ok(declined.iter().all(is_kept))
}

fn stored_names(connection: &Connection) -> rusqlite::Result<Vec<String>> {
    rows::select(connection, "SELECT name FROM books", [], |row| row.get(0))
}

/// Absent if the record is missing or forged.
fn once_signed(
    connection: &Connection,
    name: &str,
    keys: &Keyring,
) -> Fallible<Option<(SignedRecord, String)>> {
    match read_signed(connection, name, keys) {
        Err(why) if why.is::<Finding>() => Ok(None),
        read => read,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn released() -> Value {
        let stored = include_str!("../../../../../../tests/fixtures/released/repo-record.json");
        serde_json::from_str(stored).unwrap()
    }

    fn holds(now: &Value, stored: &Value) -> bool {
        match stored {
            Value::Object(fields) => fields
                .iter()
                .all(|(name, it)| now.get(name).is_some_and(|now| holds(now, it))),
            Value::Array(items) => now.as_array().is_some_and(|now| {
                now.len() == items.len() && now.iter().zip(items).all(|(now, it)| holds(now, it))
            }),
            _ => now == stored,
        }
    }

    #[test]
    fn a_released_record_with_a_patch_on_offer_loses_nothing_when_it_is_written_again() {
        let state = state_in(released()).unwrap();
        let now = json!({"cases": state.incidents, "offers": state.offers, "memo": state.poll});
        assert!(holds(&now, &released()), "{now:#}");
        assert!(!state.incidents[0].needs_a_test() && !state.offers[0].details.is_self_measured);
    }

    #[test]
    fn a_released_offer_that_was_experimental_stays_so() {
        let mut body = released();
        body["offers"][0]["story"]["doubts"] = json!(["another", SELF_MEASURED]);
        assert!(state_in(body).unwrap().offers[0].details.is_self_measured);
    }
}
