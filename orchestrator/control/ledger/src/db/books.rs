//! The state of unattended healing. A book changes in one transaction with the events that tell of it.

use super::binding::{Bound, store};
use super::chain::Chain;
use super::{Fallible, Ledger, Writer, heal_event, host_event};
use healhost_base::text::one_line;
use healhost_base::{Context, Error, Result};
use healhost_domain::watch::{Event, Host, Incident, Offer, PollState, RepoState, Restore};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet, VecDeque};

/// The environment's switch. Any value but an empty one or 0 pauses.
const PAUSE_VARIABLE: &str = "HEALHOST_PAUSED";
/// A repository's name has a slash, and these have none.
pub const HOST: &str = "host";
const DELIVERIES: &str = "deliveries";
const DAY_SECS: i64 = 24 * 3600;
const MAX_DELIVERIES: usize = 2000;
const MAX_DETAIL: usize = 2000;

#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct RepoBook {
    cases: Vec<Incident>,
    offers: Vec<Offer>,
    memo: PollState,
}

#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct HostBook {
    pauses: Pauses,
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
    pub fn repo_state(&self, repo: &str) -> Result<(RepoState, Host)> {
        let read = self.with_books(|books| {
            let repo_state = docket_of(repo, books.read(repo)?);
            let host = books.read::<HostBook>(HOST)?.standing(repo, repo_state.now);
            Ok((repo_state, host))
        });
        read.context("read the ledger")
    }

    /// Each repository that has been watched. One whose book cannot be trusted is left out, so
    /// that it does not stop the others; [`Ledger::check_books`] names it.
    pub fn repo_states(&self) -> Result<Vec<RepoState>> {
        let read = self.with_books(|books| {
            let repos = books.names()?.into_iter().filter(|name| name.contains('/'));
            let repo_state = |repo: String| Some(docket_of(&repo, books.read(&repo).ok()?));
            Ok(repos.filter_map(repo_state).collect())
        });
        read.context("read the ledger")
    }

    /// Fails if any book, or any fixer's standing, is not what the host last signed.
    pub fn check_books(&self) -> Result<()> {
        self.with_books(|books| books.check())
            .context("trust the ledger")
    }

    /// Changes a docket, with no other writer in between. A refusal changes nothing.
    pub fn amend<T>(
        &self,
        repo: &str,
        change: impl FnOnce(&mut RepoState, &Host) -> Answer<T>,
    ) -> Result<T> {
        let mut answer = Err(String::new());
        self.write(|writer| {
            answer = change_docket(writer, repo, change)?;
            Ok(())
        })?;
        answer.map_err(Error::InvalidInput)
    }

    /// Pauses `repo`, or all, for the reason in `clause`, or lifts that pause. Returns the pauses.
    pub fn set_pause(&self, repo: Option<&str>, is_paused: bool, clause: &str) -> Result<Pauses> {
        let mut pauses = Pauses::new();
        self.write(|writer| {
            pauses = record_pause(writer, repo, is_paused, clause)?;
            Ok(())
        })?;
        Ok(pauses)
    }

    /// Pauses all, for the reason in `clause`, and leaves each docket to be reconciled.
    pub(crate) fn note_restore(&self, clause: &str, spent_tokens: Option<u64>) -> Result<()> {
        self.write(|writer| record_restore(writer, clause, spent_tokens))
    }

    /// The heals that an offer or an incident still needs.
    pub(crate) fn heals_in_use(&self) -> Result<BTreeSet<String>> {
        self.check_books()?;
        let repo_states = self.repo_states()?;
        let heals = repo_states.iter().flat_map(RepoState::heals_in_use);
        Ok(heals.map(str::to_owned).collect())
    }

    /// Whether a delivery is new. Its id is not signed, so its body's digest counts too.
    pub fn add_delivery(&self, marks: [&str; 2]) -> Result<bool> {
        let mut is_new = false;
        self.write(|writer| {
            let mut seen: VecDeque<String> = writer.books()?.read(DELIVERIES)?;
            is_new = !seen
                .iter()
                .any(|mark| !mark.is_empty() && marks.contains(&&**mark));
            if !is_new {
                return Ok(());
            }
            seen.extend(marks.map(str::to_owned));
            seen.drain(..seen.len().saturating_sub(2 * MAX_DELIVERIES));
            store(writer, DELIVERIES, &seen)
        })?;
        Ok(is_new)
    }
}

/// The result of a change, or why it was refused.
type Answer<T> = std::result::Result<T, String>;
/// A clause on each pause, by repository. The empty name stands for all.
type Pauses = BTreeMap<String, String>;

pub(super) fn change_docket<T>(
    writer: &Writer,
    repo: &str,
    change: impl FnOnce(&mut RepoState, &Host) -> Answer<T>,
) -> Fallible<Answer<T>> {
    let books = writer.books()?;
    let before: RepoBook = books.read(repo)?;
    let mut host: HostBook = books.read(HOST)?;
    let mut repo_state = docket_of(repo, before.clone());
    let now = repo_state.now;
    let answer = change(&mut repo_state, &host.standing(repo, now));
    if answer.is_err() {
        return Ok(answer);
    }
    let after = RepoBook {
        cases: repo_state.cases,
        offers: repo_state.offers,
        memo: repo_state.memo,
    };
    tell(writer, &repo_state.events)?;
    if after.has_attempt_beyond(&before) {
        host.attempts.retain(|at| *at > now - DAY_SECS);
        host.attempts.push(now);
        store(writer, HOST, &host)?;
    }
    if after != before || !repo_state.events.is_empty() {
        store(writer, repo, &after)?;
    }
    Ok(answer)
}

pub(super) fn record_pause(
    writer: &Writer,
    repo: Option<&str>,
    is_paused: bool,
    clause: &str,
) -> Fallible<Pauses> {
    let mut host: HostBook = writer.books()?.read(HOST)?;
    let key = repo.unwrap_or_default().to_owned();
    if is_paused {
        host.pauses.insert(key, clause.to_owned());
    } else {
        host.pauses.remove(&key);
    }
    let detail = format!("{} {clause}", repo.unwrap_or("all"));
    store_host(writer, &host, "pause", detail)?;
    Ok(host.pauses)
}

pub(super) fn add_pauses(writer: &Writer, pauses: Pauses) -> Fallible<()> {
    let mut host: HostBook = writer.books()?.read(HOST)?;
    host.pauses.extend(pauses);
    store(writer, HOST, &host)
}

pub(super) fn record_restore(
    writer: &Writer,
    clause: &str,
    spent_tokens: Option<u64>,
) -> Fallible<()> {
    let mut host: HostBook = writer.books()?.read(HOST)?;
    let at = jiff::Timestamp::now().as_second();
    host.restores.push(Restore { at, spent_tokens });
    host.pauses.insert(String::new(), clause.to_owned());
    let spent = spent_tokens.map_or("unknown".to_owned(), |n| format!("{n} tokens"));
    let detail = format!("all {clause}; the spend since is {spent}");
    store_host(writer, &host, "restore", detail)
}

fn store_host(
    writer: &Writer,
    host: &HostBook,
    kind: &'static str,
    detail: String,
) -> Fallible<()> {
    let event = Event {
        kind,
        repo: HOST.to_owned(),
        heal: None,
        detail,
    };
    tell(writer, &[event])?;
    store(writer, HOST, host)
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
) -> RepoState {
    RepoState {
        repo: repo.to_owned(),
        now: jiff::Timestamp::now().as_second(),
        cases,
        offers,
        memo,
        events: Vec::new(),
    }
}

pub(super) fn restores(books: &Bound) -> Fallible<Vec<Restore>> {
    Ok(books.read::<HostBook>(HOST)?.restores)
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
                let detail = format!("{repo}: {}", one_line(detail, MAX_DETAIL));
                // Its heal may have been pruned, or have failed before it was recorded.
                let of_heal = heal
                    .as_ref()
                    .and_then(|id| heal_event(writer, id, kind, &detail).ok());
                chain.append(of_heal.unwrap_or_else(|| host_event(kind, &detail)))
            },
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::Value;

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
        let stored = include_str!("../../../../../tests/fixtures/released/book.json");
        let book: RepoBook = serde_json::from_str(stored).unwrap();
        let now = serde_json::to_value(&book).unwrap();
        assert!(
            holds(&now, &serde_json::from_str(stored).unwrap()),
            "{now:#}"
        );
        assert!(!book.cases[0].needs_a_test());
    }
}
