//! The sample that `healhost demo` heals.

use healhost_base::{Context, Result, Store, sha256};
use healhost_git::Git;
use std::path::{Path, PathBuf};

pub const CHECK: &str = "python3 -m unittest";
pub const LAST_GREEN: &str = "HEAD~3";
pub const INTRODUCTION: &str = "\
The sample is a small pricing library whose tests are red. One of its commits hid a logic error
among good changes. healhost finds that commit, takes back only the bad part, and proves the fix.
";
/// The commits, oldest first. Each is a line `=== subject`, then its diff.
const HISTORY: &str = include_str!("history.txt");

/// The sample's bare repository. Its commit ids are always the same, so its baseline is cached.
pub async fn repository(store: &Store) -> Result<PathBuf> {
    let name = format!("shop-{}.git", &sha256(HISTORY.as_bytes())[..6]);
    let path = store.directory("demo")?.join(&name);
    let claim = store.claim_in_turn("demo").await?;
    if !path.exists() {
        let draft = claim.path().join(name);
        replay(&draft).await?;
        std::fs::rename(draft, &path).context("store the sample")?;
    }
    Ok(path)
}

async fn replay(path: &Path) -> Result<()> {
    Git::init(path, "").await?;
    let mut head = None;
    let history = format!("\n{HISTORY}");
    for (day, commit) in (1..).zip(history.split("\n=== ").skip(1)) {
        let (subject, diff) = commit.split_once('\n').unwrap_or_default();
        let apply = Git::at(path).args(["apply", "--cached"]);
        apply.run(format!("{diff}\n").as_bytes()).await?;
        let tree = Git::at(path).args(["write-tree"]).line().await?;
        let date = format!("2026-01-{day:02}T12:00:00Z");
        let commit = Git::at(path)
            .env("GIT_AUTHOR_DATE", &date)
            .env("GIT_COMMITTER_DATE", &date);
        let commit = commit
            .args(["commit-tree", &tree])
            .args(head.iter().map(|id| format!("-p{id}")));
        head = Some(healhost_git::command::text(
            &commit.run(format!("{subject}\n").as_bytes()).await?,
        ));
    }
    Git::at(path)
        .args(["update-ref", "HEAD"])
        .args(head)
        .run(&[])
        .await
        .map(drop)
}
