//! One poll of one repository, and how many repositories are polled at a time.

use super::survey::Scope;
use super::{Watcher, reverts};
use healhost_base::{Error, Result};
use healhost_config::Repo;
use std::pin::pin;
use std::time::Duration;
use tokio::sync::Semaphore;

/// With each poll's own few requests, this stays within the 100 at once that GitHub allows.
const MAX_POLLS_AT_ONCE: u32 = 16;
/// A poll that takes longer goes on, but no longer keeps another from starting.
const MAX_COUNTED: Duration = Duration::from_secs(5);
const MAX_BACK_OFF: Duration = Duration::from_secs(15 * 60);

/// Bounds the polls that run at a time, in a way that those which hang cannot use up.
pub(super) struct PollLimit(Semaphore);

impl PollLimit {
    pub fn new() -> Self {
        Self(Semaphore::new(MAX_POLLS_AT_ONCE as usize))
    }

    pub async fn run<T>(&self, poll: impl Future<Output = T>) -> T {
        let permit = self.0.acquire().await;
        let mut poll = pin!(poll);
        if let Ok(done) = tokio::time::timeout(MAX_COUNTED, &mut poll).await {
            return done;
        }
        drop(permit);
        poll.await
    }

    /// Waits until each poll that is now running or waiting has ended, or no longer counts.
    pub async fn end_of_round(&self) {
        drop(self.0.acquire_many(MAX_POLLS_AT_ONCE).await);
    }
}

/// The time from one poll to the next, after that many have failed in a row.
pub(super) fn pause(interval: Duration, failures: u32) -> Duration {
    let factor = 1 << failures.saturating_sub(1).min(4);
    (interval * factor).min(MAX_BACK_OFF).max(interval)
}

impl Watcher<'_> {
    /// Brings the repository's state up to date with the forge. An error means that nothing is
    /// known. The fault that it may return left out only a part, so the rest can be worked on.
    pub(super) async fn look_at(&self, repo: &Repo, scope: Scope<'_>) -> Result<Option<Error>> {
        self.reconcile(repo).await?;
        let due = self.due_reports(repo);
        let survey = self.survey(repo, scope).await?;
        self.records
            .amend_recalling(repo, &survey.recall(), |repo_state, _| {
                repo_state.absorb(survey.clone());
                Ok(())
            })?;
        self.rerun_due(repo, &survey.examined).await?;
        self.converse(repo, &survey).await?;
        // An error with reported failures must not hold up those that the forge shows.
        if let Err(error) = async { self.assess_reports(repo, due?, &survey.heads).await }.await {
            self.complain(&repo.name, &error);
        }
        let mut faults = survey.faults;
        if let Some(head) = survey.heads.first() {
            let found = reverts::record(self.forge(repo), &self.records, repo, &head.commit).await;
            faults.extend(found.err().map(|why| format!("look for reverts: {why}")));
        }
        Ok((!faults.is_empty()).then(|| Error::Internal(faults.join("; "))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_doubles_with_each_further_failure_up_to_a_bound() {
        let pauses =
            |interval| [0, 1, 2, 3, 99].map(|n| pause(Duration::from_secs(interval), n).as_secs());
        assert_eq!(pauses(1), [1, 1, 2, 4, 16]);
        assert_eq!(pauses(60), [60, 60, 120, 240, 900]);
        assert_eq!(pauses(3600), [3600; 5]);
    }
}
