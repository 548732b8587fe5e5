//! The branches that a guest's checkout has, as a clone of the commit's branch would.

use super::{Mirror, Source, resolve};
use crate::Git;
use healhost_base::Result;

/// For a commit that no branch has, and a repository with no default branch.
const NO_BRANCH: &str = "detached";

#[derive(Debug, Clone)]
pub struct Branches {
    /// The commit's branch, if one has it.
    pub holder: Option<String>,
    /// The branch that is checked out.
    pub own: String,
    /// The default branch, or the one that a pull request would be merged into.
    pub base: String,
    /// Where `origin` has the base. It is never a commit that follows the checked-out one.
    pub base_tip: String,
}

impl Mirror {
    /// `revision` is what the commit was asked for as. `base` names a pull request's base.
    pub async fn branches_for(
        &self,
        source: &Source,
        revision: &str,
        base: Option<&str>,
    ) -> Result<Branches> {
        let base = match base {
            Some(base) => Some(base.to_owned()),
            None => self.default_branch(source).await?,
        };
        let mut tip = None;
        for place in ["refs/heads", "refs/remotes/origin"] {
            if let Some(base) = &base {
                tip = resolve(&self.path, &format!("{place}/{base}"))
                    .await?
                    .or(tip);
            }
        }
        let holder = self.holder(revision).await?;
        let name = holder.as_deref().and_then(|full| {
            let remote = || Some(full.strip_prefix("refs/remotes/")?.split_once('/')?.1);
            full.strip_prefix("refs/heads/").or_else(remote)
        });
        let name = name.unwrap_or(NO_BRANCH).to_owned();
        let (own, base, base_tip) = match base.zip(tip) {
            Some((base, tip)) if !self.is_ancestor(&self.commit, &tip).await? => (name, base, tip),
            Some((base, _)) => (base.clone(), base, self.commit.clone()),
            None => (name.clone(), name, self.commit.clone()),
        };
        Ok(Branches {
            holder,
            own,
            base,
            base_tip,
        })
    }

    /// The ref of a branch that has the commit. That which `revision` names comes first.
    async fn holder(&self, revision: &str) -> Result<Option<String>> {
        let list = Git::at(&self.path).args(["for-each-ref", "--format=%(HEAD)%(refname)"]);
        let list = list.args(["--contains", &self.commit, "refs/heads", "refs/remotes"]);
        let listing = list.line().await?;
        let lines = || listing.lines().filter(|line| !line.ends_with("/HEAD"));
        let is_asked_for = |line: &&str| match revision {
            "HEAD" => line.starts_with('*'),
            name => line.ends_with(&format!("/{name}")),
        };
        let line = lines().find(is_asked_for).or(lines().next());
        Ok(line.map(|line| line.trim_start_matches(['*', ' ']).to_owned()))
    }
}
