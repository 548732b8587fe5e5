//! The state of unattended healing. A book changes in one transaction with the events that tell of it.

use super::chain::{Chain, last_event};
use super::{Fallible, Ledger, Writer, heal_event, host_event};
use crate::audit::Finding;
use crate::audit::format::{Mark, Signed};
use crate::signing::{Key, Keyring, Signature};
use healhost_core::text::one_line;
use healhost_core::watch::{Case, Docket, Event, Host, Memo, Offer, Restore};
use healhost_sandbox::{Doing, Error, Result};
use rusqlite::{Connection, OptionalExtension, params};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

/// The environment's switch. Any value but an empty one or 0 pauses.
const PAUSE_VARIABLE: &str = "HEALHOST_PAUSED";
/// A repository's name has a slash, and these have none.
const HOST: &str = "host";
const DELIVERIES: &str = "deliveries";
const DAY_SECS: i64 = 24 * 3600;
const MOST_DELIVERIES: usize = 2000;
const LONGEST_DETAIL: usize = 2000;

#[derive(Serialize, Deserialize)]
struct Book {
    name: String,
    /// The trail's last event when it was written, so that an older copy shows.
    seq: i64,
    body: Value,
}

impl Mark for Book {
    const NAME: &'static str = "book";
}

#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct RepoBook {
    cases: Vec<Case>,
    offers: Vec<Offer>,
    memo: Memo,
}

#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct HostBook {
    /// A clause on each pause, by repository. The empty name stands for all.
    pauses: BTreeMap<String, String>,
    /// When each recent attempt began.
    attempts: Vec<i64>,
    restores: Vec<Restore>,
}

impl HostBook {
    fn standing(&self, repo: &str, now: i64) -> Host {
        let switch = std::env::var(PAUSE_VARIABLE).is_ok_and(|value| !["", "0"].contains(&&*value));
        let paused = self.pauses.get("").or(self.pauses.get(repo)).cloned();
        let recent = self.attempts.iter().filter(|at| **at > now - DAY_SECS);
        Host {
            pause: paused.or(switch.then(|| format!("paused by {PAUSE_VARIABLE}"))),
            heals_today: recent.count().try_into().unwrap_or(u32::MAX),
            restores: self.restores.clone(),
            ..Host::default()
        }
    }
}

impl Ledger {
    /// A copy, to read or to try changes on.
    pub fn docket(&self, repo: &str) -> Result<(Docket, Host)> {
        let (book, host) = (self.book(repo), self.book::<HostBook>(HOST));
        let docket = docket_of(repo, book.doing("read the ledger")?);
        let host = host.doing("read the ledger")?.standing(repo, docket.now);
        Ok((docket, host))
    }

    /// Each repository that has been watched.
    pub fn dockets(&self) -> Result<Vec<Docket>> {
        let query = "SELECT name FROM books WHERE name GLOB '*/*' ORDER BY name";
        let names: rusqlite::Result<Vec<String>> = (self.connection.prepare(query))
            .and_then(|mut query| query.query_map([], |row| row.get(0))?.collect());
        let names = names.doing("read the ledger")?;
        names.iter().map(|name| Ok(self.docket(name)?.0)).collect()
    }

    /// Changes a docket, with no other writer in between. A refusal changes nothing.
    pub fn amend<T>(
        &self,
        repo: &str,
        change: impl FnOnce(&mut Docket, &Host) -> std::result::Result<T, String>,
    ) -> Result<T> {
        let mut answer = Err(String::new());
        self.write(|writer| {
            let (before, mut host): (RepoBook, HostBook) = (self.book(repo)?, self.book(HOST)?);
            let mut docket = docket_of(repo, before.clone());
            let (now, standing) = (docket.now, host.standing(repo, docket.now));
            answer = change(&mut docket, &standing);
            if answer.is_err() {
                return Ok(());
            }
            let Docket {
                cases,
                offers,
                memo,
                events,
                ..
            } = docket;
            let after = RepoBook {
                cases,
                offers,
                memo,
            };
            tell(writer, &events)?;
            if after.has_attempt_beyond(&before) {
                host.attempts.retain(|at| *at > now - DAY_SECS);
                host.attempts.push(now);
                store(writer, HOST, &host)?;
            }
            match after == before && events.is_empty() {
                true => Ok(()),
                false => store(writer, repo, &after),
            }
        })?;
        answer.map_err(Error::Unusable)
    }

    /// Pauses `repo`, or all, for the reason in `clause`, or lifts that pause. Returns the pauses.
    pub fn set_pause(
        &self,
        repo: Option<&str>,
        is_paused: bool,
        clause: &str,
    ) -> Result<BTreeMap<String, String>> {
        let mut pauses = BTreeMap::new();
        self.write(|writer| {
            let mut host: HostBook = self.book(HOST)?;
            let key = repo.unwrap_or_default().to_owned();
            match is_paused {
                true => host.pauses.insert(key, clause.to_owned()),
                false => host.pauses.remove(&key),
            };
            let event = Event {
                kind: "pause",
                repo: HOST.to_owned(),
                heal: None,
                detail: format!("{} {clause}", repo.unwrap_or("all")),
            };
            tell(writer, &[event])?;
            pauses.clone_from(&host.pauses);
            store(writer, HOST, &host)
        })?;
        Ok(pauses)
    }

    /// Pauses all, for the reason in `clause`, and leaves each docket to be reconciled.
    pub(crate) fn note_restore(&self, clause: &str, spent_tokens: Option<u64>) -> Result<()> {
        self.write(|writer| {
            let mut host: HostBook = self.book(HOST)?;
            let at = jiff::Timestamp::now().as_second();
            host.restores.push(Restore { at, spent_tokens });
            host.pauses.insert(String::new(), clause.to_owned());
            let spent = spent_tokens.map_or("unknown".to_owned(), |n| format!("{n} tokens"));
            let event = Event {
                kind: "restore",
                repo: HOST.to_owned(),
                heal: None,
                detail: format!("all {clause}; the spend since is {spent}"),
            };
            tell(writer, &[event])?;
            store(writer, HOST, &host)
        })
    }

    /// The heals that an offer or an incident still needs.
    pub(crate) fn heals_in_use(&self) -> Result<BTreeSet<String>> {
        let dockets = self.dockets()?;
        let heals = dockets.iter().flat_map(Docket::heals_in_use);
        Ok(heals.map(str::to_owned).collect())
    }

    /// Whether a delivery is new. Its id is not signed, so its body's digest counts too.
    pub fn add_delivery(&self, marks: [&str; 2]) -> Result<bool> {
        let mut is_new = false;
        self.write(|writer| {
            let mut seen: VecDeque<String> = self.book(DELIVERIES)?;
            is_new = !seen
                .iter()
                .any(|mark| !mark.is_empty() && marks.contains(&&**mark));
            if !is_new {
                return Ok(());
            }
            seen.extend(marks.map(str::to_owned));
            seen.drain(..seen.len().saturating_sub(2 * MOST_DELIVERIES));
            store(writer, DELIVERIES, &seen)
        })?;
        Ok(is_new)
    }

    pub(super) fn book<T: DeserializeOwned + Default>(&self, name: &str) -> Fallible<T> {
        match read(&self.connection, name, &Keyring::of_host(&self.root)?)? {
            Some(book) => Ok(serde_json::from_value(book.body)?),
            None => Ok(T::default()),
        }
    }
}

impl RepoBook {
    fn has_attempt_beyond(&self, before: &Self) -> bool {
        let latest = self.cases.iter().filter_map(|case| case.starts.last());
        let known = || before.cases.iter().flat_map(|case| &case.starts);
        (latest.filter(|start| start.is_attempt))
            .any(|start| known().all(|old| old.heal != start.heal))
    }
}

fn docket_of(
    repo: &str,
    RepoBook {
        cases,
        offers,
        memo,
    }: RepoBook,
) -> Docket {
    Docket {
        repo: repo.to_owned(),
        now: jiff::Timestamp::now().as_second(),
        cases,
        offers,
        memo,
        events: Vec::new(),
    }
}

/// For the budget, which like the calls themselves is read without a check of signatures.
pub fn restores(connection: &Connection) -> rusqlite::Result<Vec<Restore>> {
    let query = "SELECT value ->> 'at', value ->> 'spent_tokens' \
                 FROM books, json_each(payload, '$.body.restores') WHERE name = ?";
    let mut query = connection.prepare_cached(query)?;
    let restores = query.query_map([HOST], |row| {
        let (at, spent): (i64, Option<i64>) = row.try_into()?;
        let spent_tokens = spent.map(i64::unsigned_abs);
        Ok(Restore { at, spent_tokens })
    })?;
    restores.collect()
}

/// Each event's detail starts with the name of its book.
fn tell(writer: &Writer, events: &[Event]) -> Fallible<()> {
    if events.is_empty() {
        return Ok(());
    }
    Chain::extend(writer, |chain| {
        events.iter().try_for_each(
            |Event {
                 kind,
                 repo,
                 heal,
                 detail,
             }| {
                let detail = format!("{repo}: {}", one_line(detail, LONGEST_DETAIL));
                // Its heal may have been pruned, or have failed before it was recorded.
                let of_heal = heal
                    .as_ref()
                    .and_then(|id| heal_event(writer, id, kind, &detail).ok());
                chain.append(of_heal.unwrap_or_else(|| host_event(kind, &detail)))
            },
        )
    })
}

pub(super) fn store(writer: &Writer, name: &str, body: &impl Serialize) -> Fallible<()> {
    let book = Book {
        name: name.to_owned(),
        seq: last_event(writer, i64::MAX)?.unwrap_or_default().seq,
        body: serde_json::to_value(body)?,
    };
    let Signed { payload, signature } = Signed::new(&book, &Key::load(writer.root)?)?;
    let replace = "REPLACE INTO books VALUES (?, ?, ?, ?)";
    writer.execute(
        replace,
        params![name, payload, signature.keyid, signature.sig],
    )?;
    Ok(())
}

fn read(connection: &Connection, name: &str, keys: &Keyring) -> Fallible<Option<Book>> {
    let query = "SELECT payload, keyid, sig FROM books WHERE name = ?";
    let row = connection.query_row(query, [name], |row| row.try_into());
    let Some((payload, keyid, sig)) = row.optional()? else {
        return Ok(None);
    };
    let signature = Signature { keyid, sig };
    match (Signed { payload, signature }).open::<Book>(keys) {
        Ok(book) if book.name == name => Ok(Some(book)),
        Ok(book) => {
            Err(Finding::new(format!("the book of {name} is that of {}", book.name)).into())
        }
        Err(why) => Err(Finding::new(format!("for {name}, {why}")).into()),
    }
}

/// Requires each book to be signed, and no older than the last event that tells of it.
pub fn check(connection: &Connection, keys: &Keyring) -> Fallible<()> {
    let query = "SELECT substr(detail, 1, instr(detail, ': ') - 1), max(seq) FROM events \
                 WHERE kind IN ('incident', 'skip', 'offer', 'pause', 'restore') GROUP BY 1 \
                 UNION ALL SELECT name, 0 FROM books";
    for row in (connection.prepare(query)?).query_map([], |row| <(String, i64)>::try_from(row))? {
        let (name, seq) = row?;
        if read(connection, &name, keys)?.is_none_or(|book| book.seq < seq) {
            let problem = format!("the book of {name} is missing, or older than event {seq}");
            return Err(Finding::new(problem).into());
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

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
    fn a_released_book_with_a_patch_on_offer_loses_nothing_when_it_is_written_again() {
        let stored = include_str!("../../../../tests/fixtures/released/book.json");
        let book: RepoBook = serde_json::from_str(stored).unwrap();
        let now = serde_json::to_value(&book).unwrap();
        assert!(
            holds(&now, &serde_json::from_str(stored).unwrap()),
            "{now:#}"
        );
        assert!(!book.cases[0].needs_a_test());
    }
}
