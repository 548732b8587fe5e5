//! The sweep: of what escalation has left, the most frequent failure gets a heal.

use super::Watcher;
use crate::inbox::Held;
use healhost_base::Result;
use healhost_config::Repo;
use healhost_domain::watch::Incident;
use std::cmp::Reverse;

impl<'a> Watcher<'a> {
    /// Opens at most one case, and returns its repository. It waits until the last one has ended,
    /// so that each choice is made with what is known by then.
    pub(super) async fn sweep(&self) -> Result<Option<&'a Repo>> {
        let is_wanted = self.config.sources.iter().any(|source| source.sweep);
        let Some(inbox) = self.inbox_if_any()?.filter(|_| is_wanted) else {
            return Ok(None);
        };
        let mut left = inbox.of_today(jiff::Timestamp::now().as_second())?;
        let is_swept = |held: &Held| {
            self.source_of(&held.source, &held.repo)
                .is_some_and(|source| source.sweep)
        };
        left.retain(|held| is_swept(held) && held.correlation.is_some());
        left.sort_by_key(|held| (Reverse(held.weight()), held.first_at));
        let (rules, per_day) = (&self.config.admission, self.config.signals.heals_per_day);
        let mut repo_states = Vec::new();
        for repo in self
            .watched()
            .filter(|repo| left.iter().any(|it| it.repo == repo.name))
        {
            let (repo_state, host) = self.repo_state(repo)?;
            let is_busy = |case: &Incident| case.is_open() && case.needs_a_test();
            if host.pause.is_none() && !repo_state.incidents.iter().any(is_busy) {
                repo_states.push((repo, repo_state));
            }
        }
        for mut held in left {
            let Some((repo, repo_state)) =
                repo_states.iter().find(|(repo, _)| repo.name == held.repo)
            else {
                continue;
            };
            // A failure that has not come again since its heal began may have ended.
            let case = held
                .incident
                .as_ref()
                .and_then(|id| repo_state.incident(id));
            if case.is_none_or(|case| held.last_at > case.seen_at)
                && let Ok(failure) = self.failure_held(repo, inbox, &held)?
                && repo_state.obstacle(&failure, rules, per_day).is_none()
                && let Some(head) = self.default_head(repo).await?
            {
                self.escalate(repo, &mut held, Ok((failure, &head)))?;
                return inbox.settle(&held).and(Ok(Some(repo)));
            }
        }
        Ok(None)
    }
}
