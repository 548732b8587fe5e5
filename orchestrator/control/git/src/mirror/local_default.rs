//! Finds the default branch of a work tree, where it may have unpushed commits or any name.

use super::{Mirror, Source};
use crate::Git;
use healhost_base::Result;

const PLACES: [&str; 2] = ["refs/heads/", "refs/remotes/origin/"];
const USUAL_NAMES: [&str; 4] = ["main", "master", "trunk", "develop"];

impl Mirror {
    /// Whether the commit is on the branch that a work tree's owner would call the default one.
    /// If no name marks one, only a commit that every branch has counts.
    pub async fn is_on_local_default(&self, source: &Source) -> Result<bool> {
        if !source.has_work_tree() {
            return Ok(false);
        }
        let all = self.branches(&[]).await?;
        let holding = self.branches(&["--contains", &self.commit]).await?;
        Ok(match self.default_branch(source).await? {
            Some(name) => holding.contains(&name),
            None => !all.is_empty() && all.iter().all(|name| holding.contains(name)),
        })
    }

    /// The name of the source's default branch, if anything marks one.
    pub(super) async fn default_branch(&self, source: &Source) -> Result<Option<String>> {
        if !source.has_work_tree() {
            let head = Git::at(&self.path).args(["symbolic-ref", "HEAD"]);
            return Ok((head.line().await?.strip_prefix(PLACES[0])).map(str::to_owned));
        }
        let all = self.branches(&[]).await?;
        let usual = (USUAL_NAMES.map(str::to_owned).into_iter()).find(|name| all.contains(name));
        Ok(origins_default(source).await?.or(usual))
    }

    /// The names of the local branches and of `origin`'s.
    async fn branches(&self, filter: &[&str]) -> Result<Vec<String>> {
        let list = Git::at(&self.path).args(["for-each-ref", "--format=%(refname)"]);
        let listing = list.args(filter).args(PLACES).line().await?;
        let name = |line: &str| {
            let name = PLACES.iter().find_map(|place| line.strip_prefix(place));
            name.map(str::to_owned)
        };
        Ok(listing.lines().filter_map(name).collect())
    }
}

/// The branch that `origin/HEAD` names. The mirror has only its commit.
async fn origins_default(source: &Source) -> Result<Option<String>> {
    let listing = source.reach(Git::nowhere(), &["ls-remote", "--symref"]);
    let listing = listing.line().await?;
    let target = listing.lines().find_map(|line| {
        line.strip_prefix("ref: refs/remotes/origin/")?
            .strip_suffix("\trefs/remotes/origin/HEAD")
    });
    Ok(target.map(str::to_owned))
}
