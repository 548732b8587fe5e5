//! Finds the merged fixes that were reverted on the default branch.

use super::Watcher;
use crate::config::Repo;
use crate::git::{self, Git};
use healhost_core::watch::{MEMORY_SECS, Offer, OfferState};
use healhost_sandbox::Result;

impl Watcher<'_> {
    /// It knows a revert by the line that git writes into its message.
    pub(super) async fn find_reverts(&self, repo: &Repo, head: &str) -> Result<()> {
        let (docket, _) = self.docket(repo)?;
        let is_recent = |offer: &&Offer| {
            offer.state == OfferState::Merged && offer.changed_at > docket.now - MEMORY_SECS
        };
        let merged: Vec<_> = docket.offers.iter().filter(is_recent).collect();
        if merged.is_empty() || docket.memo.searched == head {
            return Ok(());
        }
        let (mirror, _in_use) = self.mirror(repo, head).await?;
        let mut found = Vec::new();
        for offer in merged {
            let commits = docket.commits_of(&offer.id).filter_map(Offer::commit_id);
            let commits = commits.chain(offer.merge_commit.as_deref());
            let log = Git::at(&mirror.path)
                .args([
                    "log",
                    "-1",
                    "--format=%H",
                    "--fixed-strings",
                    "--ignore-missing",
                ])
                .args(commits.map(|id| format!("--grep=This reverts commit {id}")))
                .args([head])
                // That of an adopted pull request may not be known.
                .args((!offer.story.base.is_empty()).then(|| format!("^{}", offer.story.base)));
            let revert = log.line().await?;
            found.extend(git::is_object_id(&revert).then_some((&offer.id, revert)));
        }
        self.amend(repo, |docket, _| {
            for (id, revert) in found {
                // Another process may have found it first.
                drop(docket.advance(id, OfferState::Reverted, &format!("by {revert}")));
            }
            docket.memo.searched = head.to_owned();
            Ok(())
        })
    }
}
