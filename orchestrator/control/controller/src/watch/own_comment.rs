//! Writes healhost's one comment on a pull request, and its suggested changes.

use super::Watcher;
use super::announce::warn_of;
use healhost_base::{Result, sha256};
use healhost_config::Repo;
use healhost_domain::pull_request::{COMMENT_MARKER, CommentContext, suggestions};
use healhost_domain::watch::{Offer, RepoState, Thread};
use healhost_forge::Comment;
use healhost_pipeline::heal::read_patch;

impl Watcher<'_> {
    /// The text that the comment should have, and what [`Thread::shown`] then is.
    pub(super) fn comment_text(
        &self,
        repo: &Repo,
        repo_state: &RepoState,
        number: u64,
        thread: &Thread,
    ) -> (String, Vec<String>) {
        repo_state
            .comment_for(number, thread)
            .render(&CommentContext {
                forge_url: &self.page_of(repo),
                console_url: self.config.console.url().as_deref(),
                needs_two_approvers: repo.approvers > 1,
                patch: &|heal| self.patch_of(repo_state.offer(heal)?),
            })
    }

    pub(super) async fn update_comment(
        &self,
        repo: &Repo,
        repo_state: &RepoState,
        number: u64,
        thread: &Thread,
    ) -> Result<()> {
        if thread.comment.is_none() && repo_state.comment_for(number, thread).is_empty() {
            return Ok(());
        }
        let mut thread = thread.clone();
        // A click applies them with no approval.
        if let Some(offer) = repo_state
            .offer_to_suggest(number)
            .filter(|_| repo.approvers == 1)
        {
            thread.suggested = Some((offer.id.clone(), self.suggest(repo, number, offer).await));
            self.amend_thread(repo, number, |it| {
                it.suggested.clone_from(&thread.suggested)
            })?;
        }
        let (body, shown) = self.comment_text(repo, repo_state, number, &thread);
        let digest = sha256(body.as_bytes());
        if digest == thread.comment_sha256 && shown == thread.shown {
            return Ok(());
        }
        let id = self
            .write_comment(repo, number, thread.comment, &body)
            .await?;
        self.amend_thread(repo, number, |thread| {
            (thread.comment, thread.comment_sha256, thread.shown) = (Some(id), digest, shown);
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

    /// Returns whether the forge took them. It is tried once, since the comment has the patch too.
    async fn suggest(&self, repo: &Repo, number: u64, offer: &Offer) -> bool {
        let Some(changes) = self.patch_of(offer).and_then(|patch| suggestions(&patch)) else {
            return false;
        };
        let (heal, head) = (&offer.id, &offer.details.base);
        let note = format!("healhost verified these together, as heal {heal}. Apply them all.");
        let posted = self
            .forge(repo)
            .suggest(&repo.name, number, head, &changes, &note);
        posted.await.unwrap_or_else(|why| {
            warn_of(repo, Err(why.into()));
            false
        })
    }

    /// Nothing, if its file is gone or altered.
    pub(super) fn patch_of(&self, offer: &Offer) -> Option<Vec<u8>> {
        read_patch(self.state.ledger.root(), &offer.patch, &offer.patch_sha256).ok()
    }
}

/// The id of the comment that healhost keeps up to date.
pub(super) fn own_comment(comments: &[Comment]) -> Option<u64> {
    let is_it = |it: &&Comment| it.is_own && it.body.starts_with(COMMENT_MARKER);
    comments.iter().rfind(is_it).map(|it| it.id)
}
