//! The sample that `healhost demo` heals.

use healhost_base::{Context, Result, Store, sha256};
use healhost_git::Git;
use std::path::{Path, PathBuf};

pub const CHECK: &str = "python3 -m unittest";
pub const LAST_GREEN: &str = "HEAD~3";
/// The commits, oldest first. Each is a line `=== subject`, then its diff.
const HISTORY: &str = include_str!("history.txt");
/// The commits that go before and after those, to give the sample CI.
const WITH_CI: [&str; 2] = [
    include_str!("workflow.txt"),
    include_str!("lint-failure.txt"),
];

#[derive(Clone, Copy)]
pub enum Sample {
    /// It has a written check, so it needs no network.
    Plain,
    WithCi,
}

impl Sample {
    pub fn introduction(self) -> &'static str {
        match self {
            Self::Plain => "\
The sample is a small pricing library whose tests are red. One of its commits hid a logic error
among good changes. healhost finds that commit, takes back only the bad part, and proves the fix.
",
            Self::WithCi => "\
The sample is a small pricing library with a GitHub workflow, and both of its jobs are red. healhost
runs them as they are written. `tools` mends the lint failure, `revert` takes back the bad part of an
older commit, and one patch is proven against both. The lint job installs Ruff from this host's own
Python registry.
",
        }
    }

    /// The jobs to heal. With none, [`CHECK`] is the check.
    pub fn jobs(self) -> &'static [&'static str] {
        match self {
            Self::Plain => &[],
            Self::WithCi => &["lint", "test"],
        }
    }

    /// Its bare repository. Its commit ids are always the same, so its baseline is cached.
    pub async fn repository(self, store: &Store) -> Result<PathBuf> {
        let history = match self {
            Self::Plain => HISTORY.to_owned(),
            Self::WithCi => WITH_CI.join(HISTORY),
        };
        repository(&history, store).await
    }
}

/// `history` has the form of [`HISTORY`].
pub async fn repository(history: &str, store: &Store) -> Result<PathBuf> {
    let name = format!("shop-{}.git", &sha256(history.as_bytes())[..6]);
    let path = store.directory("demo")?.join(&name);
    let claim = store.claim_in_turn("demo").await?;
    if !path.exists() {
        let draft = claim.path().join(name);
        replay(history, &draft).await?;
        std::fs::rename(draft, &path).context("store the sample")?;
    }
    Ok(path)
}

async fn replay(history: &str, path: &Path) -> Result<()> {
    Git::init(path, "").await?;
    let mut head = None;
    let history = format!("\n{history}");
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
