//! Keeps a repository's people informed on the forge, and listens to them there.
//!
//! Nothing here fails a poll or a heal: a key that may not comment can still publish.

use super::commands::own_comment;
use super::{Watcher, claim_name};
use healhost_base::text::one_line;
use healhost_base::{Error, Result, sha256};
use healhost_config::Repo;
use healhost_domain::pull_request::{Activity, Comment, CommentContext, suggestions};
use healhost_domain::watch::{BranchStatus, RepoState, Survey, Thread};
use healhost_forge::{ForgeError, Status};
use healhost_pipeline::heal::read_patch;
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
            Ok(repo_state.poll.threads.is_empty() && repo_state.due_statuses().is_empty())
        })?;
        if is_idle {
            return Ok(());
        }
        self.alone_on_forge(repo, async || {
            let threads = self.repo_state(repo)?.0.poll.threads;
            for (number, thread) in threads.iter().filter(|(_, it)| it.may_have_news()) {
                warn_of(repo, self.read_commands(repo, *number, thread).await);
            }
            self.post_updates(repo).await
        })
        .await;
        Ok(())
    }

    /// Says how things stand.
    pub(super) async fn announce(&self, repo: &Repo) {
        (self.alone_on_forge(repo, async || self.post_updates(repo).await)).await;
    }

    /// Two processes would each post a comment. The one that stands back is made up for at the
    /// next poll.
    async fn alone_on_forge(&self, repo: &Repo, work: impl AsyncFnOnce() -> Result<()>) {
        let claimed = async {
            let claim = claim_name("comments", &repo.name);
            match self.state.store.try_claim(&claim)? {
                Some(_claim) => work().await,
                None => Ok(()),
            }
        };
        let time = MAX_TIME.min(Duration::from_secs(self.config.watch.deadline));
        let late = |_| Err(Error::TimedOut("the forge was too slow".to_owned()));
        warn_of(
            repo,
            (tokio::time::timeout(time, claimed).await).unwrap_or_else(late),
        );
    }

    async fn post_updates(&self, repo: &Repo) -> Result<()> {
        let (repo_state, host) = self.repo_state(repo)?;
        if host.pause.is_some() || !repo_state.is_reconciled(&host) || repo.comments == Some(false)
        {
            return Ok(());
        }
        // A command that answered a comment before the thread's first reading would be lost.
        let threads = repo_state.poll.threads.iter();
        for (number, thread) in threads.filter(|(_, it)| it.last_comment.is_some()) {
            let updated = self.update_comment(repo, &repo_state, *number, thread);
            warn_of(repo, updated.await);
        }
        let Some(url) = self.config.console.repo_url(&repo.name) else {
            return Ok(());
        };
        for (commit, standing) in repo_state.due_statuses() {
            let status = Status {
                is_good: standing == BranchStatus::Passed,
                summary: standing.summary().to_owned(),
                url: Some(url.clone()),
            };
            let posted = self.forge(repo).report(&repo.name, &commit, &status).await;
            unless_refused(repo, posted)?;
            self.amend(repo, |repo_state, _| {
                repo_state.note_status(&commit, standing);
                Ok(())
            })?;
        }
        Ok(())
    }

    async fn update_comment(
        &self,
        repo: &Repo,
        repo_state: &RepoState,
        number: u64,
        thread: &Thread,
    ) -> Result<()> {
        let comment = repo_state.comment_for(number, thread);
        if comment.is_empty() && thread.comment.is_none() {
            return Ok(());
        }
        let patch = |heal: &str| {
            let offer = repo_state.offer(heal)?;
            read_patch(self.state.ledger.root(), &offer.patch, &offer.patch_sha256).ok()
        };
        let suggested = self
            .suggest(repo, (number, thread), &comment, patch)
            .await?;
        let (body, shown) = comment.render(&CommentContext {
            forge_url: (self.forge(repo).address(&repo.name)).trim_end_matches(".git"),
            console_url: self.config.console.url().as_deref(),
            needs_two_approvers: repo.approvers > 1,
            suggested: suggested.as_deref(),
            patch: &patch,
        });
        let digest = sha256(body.as_bytes());
        if digest == thread.comment_sha256 {
            return Ok(());
        }
        let written = self.write_comment(repo, number, thread.comment, &body);
        let id = unless_refused(repo, written.await)?;
        self.amend_thread(repo, number, |thread| {
            thread.comment_sha256 = digest;
            if id.is_some() {
                (thread.comment, thread.shown) = (id, shown);
            }
        })
    }

    /// Returns the comment's id. One whose reply was lost is found again, and not posted twice.
    async fn write_comment(
        &self,
        repo: &Repo,
        number: u64,
        known: Option<u64>,
        body: &str,
    ) -> healhost_forge::Result<u64> {
        let (forge, name) = (self.forge(repo), &repo.name);
        if let Some(id) = known
            && forge.edit_comment(name, number, id, body).await?
        {
            return Ok(id);
        }
        match own_comment(&forge.comments(name, number).await?) {
            Some(id) if forge.edit_comment(name, number, id, body).await? => Ok(id),
            _ => forge.post_comment(name, number, body).await,
        }
    }

    /// Returns the heal whose patch the pull request has as suggested changes. A click applies
    /// them with no approval, so only a patch that nothing casts doubt on is put forward.
    async fn suggest(
        &self,
        repo: &Repo,
        (number, thread): (u64, &Thread),
        comment: &Comment<'_>,
        patch: impl Fn(&str) -> Option<Vec<u8>>,
    ) -> Result<Option<String>> {
        let head = &thread.head;
        let clear = comment
            .checks
            .iter()
            .find_map(|check| match check.activity {
                Activity::Offered { details, .. } => check.heal.filter(|_| {
                    details.base == head.commit
                        && details.doubts.is_empty()
                        && details.unverified.is_none()
                }),
                _ => None,
            });
        let Some(heal) = clear.filter(|_| repo.approvers == 1 && head.follows.is_none()) else {
            return Ok(None);
        };
        let is_posted = match &thread.suggested {
            Some((tried, is_posted)) if tried == heal => *is_posted,
            _ => {
                let mut is_posted = false;
                if let Some(changes) = patch(heal).and_then(|patch| suggestions(&patch)) {
                    let note = format!(
                        "healhost verified these changes together, as heal {heal}. Apply all of them."
                    );
                    let posted =
                        self.forge(repo)
                            .suggest(&repo.name, number, &head.commit, &changes, &note);
                    is_posted = unless_refused(repo, posted.await)? == Some(true);
                }
                let tried = Some((heal.to_owned(), is_posted));
                self.amend_thread(repo, number, |thread| thread.suggested = tried)?;
                is_posted
            }
        };
        Ok(is_posted.then(|| heal.to_owned()))
    }
}

/// A refusal is logged and counts as done, since asking again at every poll would not help.
fn unless_refused<T>(repo: &Repo, result: healhost_forge::Result<T>) -> Result<Option<T>> {
    match result {
        Err(refusal @ ForgeError::Refused(_)) => {
            warn_of(repo, Err(refusal.into()));
            Ok(None)
        }
        other => Ok(Some(other?)),
    }
}

fn warn_of(repo: &Repo, result: Result<()>) {
    if let Err(why) = result {
        let line = one_line(&format!("{}: comments: {why}", repo.name), 1000);
        tracing::warn!(repo = repo.name, "{line}");
    }
}
