//! Reads and changes the state of watched repositories. A change and its events are one transaction.

use super::chain::Chain;
use super::host::{HOST, HostRecord};
use super::payload::{Payload, require_approval};
use super::repo_rows::RepoRows;
use super::signed::{SignedRecords, is_repo};
use super::{Fallible, Ledger, Writer, heal_event, host_event, record_detail, rows, with_payload};
use healhost_base::{Context, Error, Result};
use healhost_domain::watch::{Event, Host, Offer, Recall, RepoState};
use std::collections::BTreeSet;

/// The result of a change, or why it was refused.
type Answer<T> = std::result::Result<T, String>;

impl Ledger {
    /// A copy, with the past offers, to read or to try changes on.
    pub fn repo_state(&self, repo: &str) -> Result<(RepoState, Host)> {
        let read = self.with_records(|records| {
            let state = RepoRows::all(records, repo)?.state()?;
            let host = HostRecord::read(records)?.view(repo, state.now);
            Ok((state, host))
        });
        read.context("read the ledger")
    }

    /// As [`Ledger::repo_state`], without the past offers, whose number grows with the years.
    pub fn current_state(&self, repo: &str) -> Result<(RepoState, Host)> {
        let read = self.with_records(|records| {
            let state = RepoRows::current(records, repo)?.state()?;
            let host = HostRecord::read(records)?.view(repo, state.now);
            Ok((state, host))
        });
        read.context("read the ledger")
    }

    /// Each repository that has been watched. One that cannot be trusted is left out, so that it
    /// does not stop the others; [`Ledger::check_records`] names it.
    pub fn repo_states(&self) -> Result<Vec<RepoState>> {
        let read = self.with_records(|records| {
            let state = |repo| RepoRows::all(records, repo).ok()?.state().ok();
            Ok(records.repos().filter_map(state).collect())
        });
        read.context("read the ledger")
    }

    /// The one offer whose id starts with `id`, and its repository's name. It is an error if there
    /// are several, or if there is none and the ledger cannot be trusted to say so.
    pub fn find_offer(&self, id: &str) -> Result<Option<(String, Offer)>> {
        let found = self.with_records(|records| {
            let query = format!(
                "SELECT repo, id FROM offers WHERE ?1 != '' AND {}",
                rows::ID_HAS_PREFIX
            );
            let listed: Vec<(String, String)> =
                rows::select(&self.connection, &query, [id], |row| row.try_into())?;
            let trusted = listed.into_iter().filter_map(|(repo, id)| {
                let offer = RepoRows::offer(records, &repo, &id).ok()?;
                Some((repo, offer))
            });
            Ok(trusted.take(2).collect())
        });
        let mut found: Vec<_> = found.context("read the ledger")?;
        match found.len() {
            0 => self.check_records().and(Ok(None)),
            1 => Ok(found.pop()),
            _ => Err(Error::InvalidInput(format!(
                "several ids start with {id:?}; give more"
            ))),
        }
    }

    /// Fails if any record, incident, offer or fixer's health is not what the host last signed.
    pub fn check_records(&self) -> Result<()> {
        self.with_records(check_all).context("trust the ledger")
    }

    /// Changes a repository's state, with no other writer in between. A refusal changes nothing.
    /// `change` does not see past offers: see [`RepoState::is_past`].
    pub fn amend<T>(
        &self,
        repo: &str,
        change: impl FnOnce(&mut RepoState, &Host) -> Answer<T>,
    ) -> Result<T> {
        self.amend_recalling(repo, &Recall::default(), change)
    }

    /// As [`Ledger::amend`], with the past offers that `recall` asks for.
    pub fn amend_recalling<T>(
        &self,
        repo: &str,
        recall: &Recall,
        change: impl FnOnce(&mut RepoState, &Host) -> Answer<T>,
    ) -> Result<T> {
        let answer = self.write(|writer| amend(writer, repo, recall, change))?;
        answer.map_err(Error::InvalidInput)
    }

    /// The heals that an offer or an incident still needs.
    pub(crate) fn heals_in_use(&self) -> Result<BTreeSet<String>> {
        self.check_records()?;
        let states = self.repo_states()?;
        let heals = states.iter().flat_map(RepoState::heals_in_use);
        Ok(heals.map(str::to_owned).collect())
    }
}

/// Fails at the first thing that cannot be trusted.
pub fn check_all(records: &SignedRecords) -> Fallible<()> {
    for name in records.names()? {
        check(records, &name)?;
    }
    records.check_fixers()
}

/// Checks one record, with its rows if it is a repository's.
pub fn check(records: &SignedRecords, name: &str) -> Fallible<()> {
    if is_repo(name) {
        RepoRows::all(records, name)?;
    } else {
        records.read::<serde_json::Value>(name)?;
    }
    Ok(())
}

pub fn amend<T>(
    writer: &Writer,
    repo: &str,
    recall: &Recall,
    change: impl FnOnce(&mut RepoState, &Host) -> Answer<T>,
) -> Fallible<Answer<T>> {
    let records = writer.records()?;
    let mut rows = RepoRows::current(&records, repo)?;
    rows.recall(recall)?;
    let mut host = HostRecord::read(&records)?;
    let mut state = rows.state()?;
    let earlier_attempts = attempts(&state);
    let view = host.view(repo, state.now);
    let answer = change(&mut state, &view);
    if answer.is_err() {
        return Ok(answer);
    }
    state.shorten_past();
    let changes = rows.changes(&state)?;
    if changes.is_empty() && state.events.is_empty() {
        return Ok(answer);
    }
    Chain::extend(writer, |chain| {
        for event in &state.events {
            if let Some(offer) = state.offer_pushed_by(event) {
                require_approval(writer, &records, offer)?;
            }
            append(writer, chain, event)?;
        }
        if !attempts(&state).is_subset(&earlier_attempts) {
            host.add_attempt(state.now);
            chain.put_record(HOST, &host)?;
        }
        rows.save(chain, changes)
    })?;
    Ok(answer)
}

/// The heals that count against the host's daily limit.
fn attempts(state: &RepoState) -> BTreeSet<String> {
    let starts = state.incidents.iter().flat_map(|incident| &incident.starts);
    let attempts = starts.filter(|start| start.is_attempt);
    attempts.map(|start| start.heal.clone()).collect()
}

fn append(writer: &Writer, chain: &mut Chain, event: &Event) -> Fallible<()> {
    let detail = record_detail(&event.repo, &event.detail);
    // Its heal may have been pruned, or have failed before it was recorded.
    let of_heal =
        (event.heal.as_ref()).and_then(|id| heal_event(writer, id, event.kind, &detail).ok());
    let mut stored = of_heal.unwrap_or_else(|| host_event(event.kind, &detail));
    if let Some(change) = &event.change {
        stored = with_payload(stored, &Payload::Offer(change.clone()))?;
    }
    chain.append(stored)
}
