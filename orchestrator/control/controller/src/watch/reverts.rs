//! Finds the merged fixes that were reverted on the default branch.

use super::mirror;
use super::records::Records;
use healhost_base::Result;
use healhost_config::Repo;
use healhost_domain::watch::{MEMORY_SECS, Offer, OfferState};
use healhost_forge::Forge;
use healhost_git::Git;

/// A revert is recognised by the line that git writes into its message.
pub(super) async fn record(
    forge: &dyn Forge,
    records: &Records<'_>,
    repo: &Repo,
    head: &str,
) -> Result<()> {
    let (repo_state, _) = records.read(repo)?;
    let is_recent = |offer: &&Offer| {
        offer.state == OfferState::Merged && offer.changed_at > repo_state.now - MEMORY_SECS
    };
    let merged: Vec<_> = repo_state.offers.iter().filter(is_recent).collect();
    if merged.is_empty() || repo_state.poll.searched == head {
        return Ok(());
    }
    let (mirror, _in_use) = mirror::fetch(forge, &records.state.store, repo, head).await?;
    let mut found = Vec::new();
    for offer in merged {
        let commits = repo_state
            .commits_of(&offer.id)
            .filter_map(Offer::commit_id);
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
            // An adopted pull request's base may be unknown.
            .args((!offer.details.base.is_empty()).then(|| format!("^{}", offer.details.base)));
        let revert = log.line().await?;
        found.extend(healhost_git::command::is_object_id(&revert).then_some((&offer.id, revert)));
    }
    records.amend(repo, |repo_state, _| {
        for (id, revert) in found {
            // Another process may have found it first.
            drop(repo_state.advance(id, OfferState::Reverted, &format!("by {revert}")));
        }
        repo_state.poll.searched = head.to_owned();
        Ok(())
    })
}
