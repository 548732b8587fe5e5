//! What the events say that the books must hold. It reads the whole trail, so it serves only to
//! upgrade a ledger whose head lists no books, and to repair one.

use super::Fallible;
use super::binding::{Book, read_signed, stored_names};
use super::books::HOST;
use crate::audit::Finding;
use crate::format::BookDigests;
use crate::signing::Keyring;
use rusqlite::Connection;
use std::collections::BTreeMap;

/// The digest of each book. One that is missing, or that the events contradict, gets an empty
/// digest, which no row can match.
pub fn confirmed_books(connection: &Connection, keys: &Keyring) -> Fallible<BookDigests> {
    let stored = stored_names(connection)?.into_iter();
    let mut last_events: BTreeMap<String, i64> = stored.map(|name| (name, 0)).collect();
    let query = "SELECT substr(detail, 1, instr(detail, ': ') - 1), max(seq) FROM events \
                 WHERE kind IN ('incident', 'skip', 'offer', 'pause', 'restore') GROUP BY 1";
    for row in (connection.prepare(query)?).query_map([], |row| <(String, i64)>::try_from(row))? {
        last_events.extend([row?]);
    }
    let mut digests = BookDigests::new();
    for (name, last_event) in last_events {
        let digest = match read_signed(connection, &name, keys) {
            Ok(Some((book, digest)))
                if book.seq >= last_event && has_all_refusals(connection, &name, &book)? =>
            {
                digest
            }
            Err(why) if !why.is::<Finding>() => return Err(why),
            _ => String::new(),
        };
        digests.insert(name, digest);
    }
    Ok(digests)
}

/// A book that was rolled back and then written again has a new `seq`, but lacks what it lost.
fn has_all_refusals(connection: &Connection, name: &str, book: &Book) -> Fallible<bool> {
    if name == HOST {
        let is_kept = |repo: &String| book.body["pauses"].get(repo).is_some();
        return Ok(pauses(connection)?.keys().all(is_kept));
    }
    let offers = book.body["offers"].as_array().into_iter().flatten();
    let is_kept = |id: &String| {
        (offers.clone()).any(|offer| offer["id"] == **id && offer["state"] == "declined")
    };
    Ok(declined(connection, name)?.iter().all(is_kept))
}

/// The clause of each pause that was not lifted, by repository. The empty name stands for all.
pub fn pauses(connection: &Connection) -> Fallible<BTreeMap<String, String>> {
    let query = "SELECT detail FROM events WHERE kind IN ('pause', 'restore') ORDER BY seq";
    let mut pauses = BTreeMap::new();
    for detail in (connection.prepare(query)?).query_map([], |row| row.get::<_, String>(0))? {
        let detail = detail?;
        let ["host:", repo, clause] = detail.splitn(3, ' ').collect::<Vec<_>>()[..] else {
            continue;
        };
        let repo = if repo == "all" { "" } else { repo };
        if clause.starts_with("paused") {
            pauses.insert(repo.to_owned(), clause.to_owned());
        } else if clause.starts_with("resumed") {
            pauses.remove(repo);
        }
    }
    Ok(pauses)
}

/// The ids of the offers of `repo` that a person declined.
pub fn declined(connection: &Connection, repo: &str) -> rusqlite::Result<Vec<String>> {
    let query = "SELECT heal FROM events WHERE kind = 'offer' AND heal IS NOT NULL \
                 AND instr(detail, ? || ': declined: ') = 1";
    super::record::rows(connection, query, [repo], |row| row.get(0))
}
