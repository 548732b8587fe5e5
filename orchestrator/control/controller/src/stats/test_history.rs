//! How often each test has failed, in CI or in a heal, and how often that was a flake.

use crate::observe::Time;
use healhost_base::Result;
use healhost_domain::watch::{MEMORY_SECS, RepoState};
use healhost_ledger::Ledger;
use healhost_ledger::db::FailedTests;
use healhost_ledger::db::history::is_called;
use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::BTreeMap;

#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TestHistory {
    pub repo: String,
    pub test: String,
    /// The commits that it failed on.
    pub failures: u64,
    /// Those of them on which its check also passed.
    pub flakes: u64,
    pub last_failed_at: Time,
}

impl TestHistory {
    /// The flakiest come first. They go back no further than incidents are kept.
    pub fn all(
        ledger: &Ledger,
        since: Option<Timestamp>,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<Self>> {
        let earliest = Timestamp::now() - SignedDuration::from_secs(MEMORY_SECS);
        let since = since.map_or(earliest, |since| since.max(earliest));
        let watched = ledger.repo_states()?;
        let mut found: Vec<_> = watched.iter().flat_map(seen_in_ci).collect();
        found.retain(|it| it.at >= since && is_wanted(&it.repo));
        for mut in_heal in ledger.failed_tests(since)? {
            if is_wanted(&in_heal.repo) {
                // A heal knows its repository by its address, and an incident by its name.
                let named = watched.iter().find(|it| is_called(&in_heal.repo, &it.repo));
                in_heal.repo = named.map_or(in_heal.repo, |it| it.repo.clone());
                found.push(in_heal);
            }
        }
        Ok(Self::of(&found))
    }

    /// Those of one repository: what CI saw and, given its `address`, what its latest heals did.
    pub fn of_repo(
        ledger: &Ledger,
        repo_state: &RepoState,
        address: Option<&str>,
    ) -> Result<Vec<Self>> {
        let since = Timestamp::now() - SignedDuration::from_secs(MEMORY_SECS);
        let mut found: Vec<_> = seen_in_ci(repo_state).filter(|it| it.at >= since).collect();
        if let Some(address) = address {
            found.extend(ledger.failed_tests_of(address, since)?);
        }
        (found.iter_mut()).for_each(|it| it.repo.clone_from(&repo_state.repo));
        Ok(Self::of(&found))
    }

    fn of(found: &[FailedTests]) -> Vec<Self> {
        // CI and a heal may both have seen a test fail on one commit.
        let mut tests = BTreeMap::<_, (BTreeMap<&str, bool>, Timestamp)>::new();
        for failed in found {
            for name in &failed.names {
                let (commits, last) = tests.entry((&failed.repo, name)).or_default();
                *commits.entry(&failed.commit).or_default() |= failed.is_flake;
                *last = failed.at.max(*last);
            }
        }
        let histories = tests
            .into_iter()
            .map(|((repo, test), (commits, last))| Self {
                repo: repo.clone(),
                test: test.clone(),
                failures: commits.len() as u64,
                flakes: commits.values().filter(|is_flake| **is_flake).count() as u64,
                last_failed_at: Time(last.as_second()),
            });
        let mut histories: Vec<_> = histories.collect();
        histories.sort_by_key(|it| Reverse((it.flakes, it.failures, it.last_failed_at)));
        histories
    }
}

fn seen_in_ci(repo_state: &RepoState) -> impl Iterator<Item = FailedTests> {
    repo_state.incidents.iter().map(|incident| FailedTests {
        repo: repo_state.repo.clone(),
        commit: incident.failed_on().to_owned(),
        at: Timestamp::from_second(incident.seen_at).unwrap_or_default(),
        names: incident.failure.tests.clone(),
        is_flake: incident.is_flake(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_commit_counts_once_for_each_test_and_the_flakiest_comes_first() {
        let failed = |commit: &str, names: &[&str], is_flake| FailedTests {
            commit: commit.into(),
            names: names.iter().map(|it| it.to_string()).collect(),
            is_flake,
            ..FailedTests::default()
        };
        let histories = TestHistory::of(&[
            failed("1", &["broken"], false),
            failed("2", &["broken"], false),
            failed("3", &["shaky"], true),
            failed("3", &["shaky"], false),
        ]);
        let rows: Vec<_> = (histories
            .iter()
            .map(|it| (&*it.test, it.failures, it.flakes)))
        .collect();
        assert_eq!(rows, [("shaky", 1, 1), ("broken", 2, 0)]);
    }
}
