//! Keeps a repository's people informed on the forge, and listens to them there.
//!
//! Nothing here fails a poll or a heal: a key that may not comment can still publish.

use super::{Watcher, claim_name};
use healhost_base::text::one_line;
use healhost_base::{Error, Result};
use healhost_config::Repo;
use healhost_domain::watch::{BranchStatus, RepoState, Survey, Thread};
use healhost_forge::{ForgeError, Status};
use std::time::Duration;

/// A heal that waits to start must not be held up for longer by a forge that hangs.
const MAX_TIME: Duration = Duration::from_secs(60);

impl Watcher<'_> {
    /// Follows a poll: carries out new commands, and then says how things stand.
    pub(super) async fn converse(&self, repo: &Repo, survey: &Survey) -> Result<()> {
        let is_idle = self.amend(repo, |repo_state, _| {
            match repo.comments {
                Some(false) => repo_state.poll.threads.clear(),
                _ => repo_state.note_threads(survey, |job| !repo.skips_job(job)),
            }
            let has_status =
                self.config.console.url().is_some() && !repo_state.due_statuses().is_empty();
            Ok(repo_state.poll.threads.is_empty() && !has_status)
        })?;
        if !is_idle {
            self.visit_threads(repo, Thread::may_have_news).await;
        }
        Ok(())
    }

    /// Says how things stand.
    pub(super) async fn announce(&self, repo: &Repo) {
        self.visit_threads(repo, |_| false).await;
    }

    /// Two processes would each post a comment. The one that stands back is made up for at the
    /// next poll.
    async fn visit_threads(&self, repo: &Repo, must_read: fn(&Thread) -> bool) {
        let visit = async {
            let claim = (self.state.store).try_claim(&claim_name("comments", &repo.name))?;
            if claim.is_none() || repo.comments == Some(false) {
                return Ok(());
            }
            let mut known = self.public_state(repo)?;
            for number in Vec::from_iter(known.repo_state.poll.threads.keys().copied()) {
                let visited = self.visit_thread(repo, number, must_read, &mut known).await;
                if let Err(Error::InvalidInput(_)) = visited {
                    let now = known.repo_state.now;
                    self.amend_thread(repo, number, |thread| thread.back_off(now))?;
                }
                warn_of(repo, visited);
            }
            self.post_statuses(repo, &known).await
        };
        let time = MAX_TIME.min(Duration::from_secs(self.config.watch.deadline));
        let late = |_| Err(Error::TimedOut("the forge was too slow".to_owned()));
        warn_of(
            repo,
            (tokio::time::timeout(time, visit).await).unwrap_or_else(late),
        );
    }

    async fn visit_thread(
        &self,
        repo: &Repo,
        number: u64,
        must_read: fn(&Thread) -> bool,
        known: &mut PublicState,
    ) -> Result<()> {
        let Some(thread) = known.thread(number) else {
            return Ok(());
        };
        // A command answers the comment as it was. So all are read before it shows other patches,
        // and before it is first posted.
        let is_about_to_change = |repo_state: &RepoState, thread: &Thread| {
            thread.last_comment.is_none()
                || self.comment_text(repo, repo_state, number, thread).1 != thread.shown
        };
        let mut has_unread = false;
        if must_read(thread) || (known.may_post && is_about_to_change(&known.repo_state, thread)) {
            has_unread = self.read_commands(repo, number, thread).await?;
            *known = self.public_state(repo)?;
        }
        let repo_state = &known.repo_state;
        let may_update = |thread: &&Thread| {
            known.may_post
                && thread.is_welcome()
                && !(has_unread && is_about_to_change(repo_state, thread))
        };
        match known.thread(number).filter(may_update) {
            Some(thread) => self.update_comment(repo, repo_state, number, thread).await,
            None => Ok(()),
        }
    }

    async fn post_statuses(&self, repo: &Repo, known: &PublicState) -> Result<()> {
        let Some(url) = (self.config.console.repo_url(&repo.name)).filter(|_| known.may_post)
        else {
            return Ok(());
        };
        for (commit, standing) in known.repo_state.due_statuses() {
            let status = Status {
                is_good: standing == BranchStatus::Passed,
                summary: standing.summary().to_owned(),
                url: Some(url.clone()),
            };
            match self.forge(repo).report(&repo.name, &commit, &status).await {
                // Asking again at every poll would not help.
                Err(refusal @ ForgeError::Refused(_)) => warn_of(repo, Err(refusal.into())),
                posted => posted?,
            }
            self.amend(repo, |repo_state, _| {
                repo_state.note_status(&commit, standing);
                Ok(())
            })?;
        }
        Ok(())
    }

    fn public_state(&self, repo: &Repo) -> Result<PublicState> {
        let (mut repo_state, host) = self.repo_state(repo)?;
        let may_post = host.pause.is_none() && repo_state.is_reconciled(&host);
        repo_state.refresh_reasons(&self.config.admission, &host.in_public());
        Ok(PublicState {
            repo_state,
            may_post,
        })
    }
}

/// A copy of a repository's state, whose reasons anyone may read.
struct PublicState {
    repo_state: RepoState,
    may_post: bool,
}

impl PublicState {
    /// Nothing for a while after the forge has refused a request about it.
    fn thread(&self, number: u64) -> Option<&Thread> {
        let thread = self.repo_state.poll.threads.get(&number)?;
        (!thread.is_backing_off(self.repo_state.now)).then_some(thread)
    }
}

pub(super) fn warn_of(repo: &Repo, result: Result<()>) {
    if let Err(why) = result {
        let line = one_line(&format!("{}: comments: {why}", repo.name), 1000);
        tracing::warn!(repo = repo.name, "{line}");
    }
}
