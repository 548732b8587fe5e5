//! What the history of a heal's base shows of an earlier fix.
//!
//! A commit that the mirror no longer has is in no history, so git's refusals are answers here.

use healhost_base::{Context, Result};
use healhost_domain::pull_request::change_id;
use healhost_git::Git;
use healhost_git::mirror::Mirror;
use tokio::io::AsyncReadExt;

/// Of the commits whose trees are compared, and of those whose changes are.
const MAX_TREES: usize = 10_000;
const MAX_CHANGES: usize = 30;
/// What a diff may have beyond twice the patch. Only its context can differ.
const SLACK: u64 = 64 << 10;

pub struct Lineage<'a>(pub &'a Mirror);

impl Lineage<'_> {
    /// Whether `commit` came after `since`, and before the base.
    pub async fn lies_between(&self, since: &str, commit: &str) -> Result<bool> {
        let mirror = self.0;
        let base = &*self.0.commit;
        Ok(commit != base
            && mirror.is_ancestor(commit, base).await?
            && !mirror.is_ancestor(commit, since).await?)
    }

    /// A commit after `since` that has the verified tree, or makes the patch's change to its files.
    pub async fn find_fix(
        &self,
        since: &str,
        tree: &str,
        change: Option<(&[u8], &[String])>,
    ) -> Result<Option<String>> {
        let range = format!("{since}..{}", self.0.commit);
        let trees = self.git(["rev-list", "--no-commit-header", "--format=%T %H"]);
        let trees = lines(trees.args([&format!("--max-count={MAX_TREES}"), &range])).await?;
        let same = trees
            .iter()
            .rev()
            .find_map(|line| line.strip_prefix(tree)?.strip_prefix(' '));
        let (None, Some((patch, files @ [_, ..]))) = (same, change) else {
            return Ok(same.map(str::to_owned));
        };
        let touching = self.git(["rev-list", "--no-merges", "--reverse"]);
        let touching = touching.args([&format!("--max-count={MAX_TREES}"), &range, "--"]);
        let wanted = change_id(patch);
        for commit in lines(touching.args(files))
            .await?
            .into_iter()
            .take(MAX_CHANGES)
        {
            let diff = self.git(healhost_git::command::DIFF);
            let mut diff = diff
                .args(["--no-commit-id", &commit, "--"])
                .args(files)
                .spawn()?;
            let output = diff
                .0
                .stdout
                .take()
                .ok_or("it has no output")
                .context("run git diff-tree")?;
            let mut output = output.take(2 * patch.len() as u64 + SLACK);
            let mut bytes = Vec::new();
            output
                .read_to_end(&mut bytes)
                .await
                .context("read from git")?;
            if change_id(&bytes) == wanted {
                return Ok(Some(commit));
            }
        }
        Ok(None)
    }

    /// It knows a revert by the line that git writes into its message.
    pub async fn reverts(&self, commit: &str) -> Result<bool> {
        let line = format!("--grep=This reverts commit {commit}");
        let range = format!("{commit}..{}", self.0.commit);
        let found = lines(self.git(["rev-list", "-1", "--fixed-strings", &line, &range])).await?;
        Ok(!found.is_empty())
    }

    fn git<const N: usize>(&self, arguments: [&str; N]) -> Git {
        Git::at(&self.0.path)
            .env("GIT_LITERAL_PATHSPECS", "1")
            .args(arguments)
    }
}

async fn lines(git: Git) -> Result<Vec<String>> {
    let output = git.attempt(&[]).await?.unwrap_or_default();
    Ok(healhost_git::command::text(&output)
        .lines()
        .map(str::to_owned)
        .collect())
}
