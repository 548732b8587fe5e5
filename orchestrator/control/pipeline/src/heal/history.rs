//! The commits that led to a red one: what they touched, and which dependencies they moved.

use super::{Input, Request};
use healhost_base::text::one_line;
use healhost_base::{Context, Error, Result};
use healhost_git::Git;
use healhost_git::command::{fields, short, text};
use healhost_git::mirror::Mirror;
use healhost_manifests::{FileChange, Move, is_dependency_file};
use tokio::io::AsyncReadExt;

/// How many commits are searched for a bump.
const MAX_COMMITS: &str = "--max-count=32";
const MAX_MANIFEST: u64 = 32 << 20;
/// More than a fixer is shown, so that no secret is halved before it is scrubbed.
const MAX_TEXT: u64 = 256 << 10;
const SUBMODULE: &str = "160000";

/// A commit that changed which versions the project depends on.
pub struct Bump {
    pub commit: String,
    pub parent: String,
    /// Its short id and its subject.
    pub title: String,
    pub packages: Vec<Move>,
    /// Each one's path, and its old and new commits.
    pub submodules: Vec<[String; 3]>,
    pub changes_nothing_else: bool,
    /// It came after [`Input::last_known_good`].
    pub is_recent: bool,
}

impl Request {
    /// A job is run on it with the gateway open, so it must be as trusted as the commit itself.
    pub(super) async fn last_green(&self, mirror: &Mirror) -> Result<Option<String>> {
        let Some(revision) = &self.ci_run.last_green else {
            return Ok(None);
        };
        match mirror.resolve(revision).await? {
            Some(green)
                if green != mirror.commit && mirror.is_ancestor(&green, &mirror.commit).await? =>
            {
                Ok(Some(green))
            }
            _ if self.watched.is_some() => Ok(None),
            _ => {
                let commit = short(&mirror.commit);
                let why = format!("--last-green {revision:?} is no commit before {commit}");
                Err(Error::InvalidInput(why))
            }
        }
    }
}

impl Input {
    /// Where a branch left its base, or else CI's last green commit, or else the parent.
    pub async fn last_known_good(&self) -> Result<Option<String>> {
        let commit = &self.mirror.commit;
        if self.off_default_branch().is_some() {
            let fork = self.git(&["merge-base", &self.branches.base_tip, commit]);
            let fork = fork.attempt(&[]).await?.ok().map(|id| text(&id));
            if let Some(fork) = fork.filter(|fork| fork != commit) {
                return Ok(Some(fork));
            }
        }
        match self.last_green.clone() {
            None => Ok(self.mirror.first_parents(1).await?.pop()),
            green => Ok(green),
        }
    }

    /// The files that have changed since then.
    pub async fn touched_files(&self) -> Result<Vec<String>> {
        let Some(good) = self.last_known_good().await? else {
            return Ok(Vec::new());
        };
        let list = self.git(&[
            "diff-tree",
            "-r",
            "-z",
            "--name-only",
            &good,
            &self.mirror.commit,
        ]);
        let listing = list.run(&[]).await?;
        Ok(fields(&listing)
            .map(|path| String::from_utf8_lossy(path).into())
            .collect())
    }

    /// The start of the log since then, and of the diff. A lockfile's would crowd out the rest.
    pub async fn recent_commits(&self) -> Result<Option<(String, String)>> {
        let Some(good) = self.last_known_good().await? else {
            return Ok(None);
        };
        let commit = &self.mirror.commit;
        let log = self.git(&[
            "log",
            "--format=%h %s%n%w(0,4,4)%b",
            &format!("{good}..{commit}"),
        ]);
        let mut locks = self.touched_files().await?;
        locks.retain(|path| healhost_manifests::is_lockfile(path));
        let diff = self.git(&["diff-tree", "-p", "-M", &good, commit, "--"]);
        let diff = diff.args(
            locks
                .iter()
                .take(100)
                .map(|path| format!(":(exclude,literal){path}")),
        );
        Ok(Some((start_of(log).await?, start_of(diff).await?)))
    }

    /// When the base was committed, in seconds since 1970.
    pub async fn committed_at(&self) -> Result<Option<i64>> {
        let log = self.git(&["log", "-1", "--format=%ct", &self.mirror.commit]);
        Ok(log.line().await?.parse().ok())
    }

    /// The latest first. On a branch, they are the branch's own.
    pub async fn bumps(&self) -> Result<Vec<Bump>> {
        let good = self.last_known_good().await?;
        let mut log = self.git(&["log", "--first-parent", MAX_COMMITS, "--format=%H %P%x00%s"]);
        if let Some(good) = good
            .as_ref()
            .filter(|_| self.off_default_branch().is_some())
        {
            log = log.args(["--no-merges", &format!("^{good}")]);
        }
        let mut bumps = Vec::new();
        let mut is_recent = true;
        for line in log.args([&self.mirror.commit]).line().await?.lines() {
            let (ids, subject) = line.split_once('\0').unwrap_or((line, ""));
            let [commit, parent, ..] = ids.split_whitespace().collect::<Vec<_>>()[..] else {
                continue;
            };
            is_recent &= good.as_deref() != Some(commit);
            let mut bump = Bump {
                commit: commit.to_owned(),
                parent: parent.to_owned(),
                title: format!("{} {:?}", short(commit), one_line(subject, 72)),
                packages: Vec::new(),
                submodules: Vec::new(),
                changes_nothing_else: true,
                is_recent,
            };
            self.read_bump(&mut bump).await?;
            if !bump.packages.is_empty() || !bump.submodules.is_empty() {
                bumps.push(bump);
            }
        }
        Ok(bumps)
    }

    async fn read_bump(&self, bump: &mut Bump) -> Result<()> {
        let diff = self.git(&[
            "diff-tree",
            "-r",
            "-z",
            "--no-renames",
            &bump.parent,
            &bump.commit,
        ]);
        let listing = diff.run(&[]).await?;
        let entries: Vec<_> = fields(&listing).map(String::from_utf8_lossy).collect();
        let mut files = Vec::new();
        for [record, path] in entries.as_chunks().0 {
            match record
                .trim_start_matches(':')
                .split(' ')
                .collect::<Vec<_>>()[..]
            {
                [SUBMODULE, SUBMODULE, old, new, _] => {
                    (bump.submodules).push([path, short(old), short(new)].map(str::to_owned));
                }
                [_, _, old, new, "M"] if is_dependency_file(path) => {
                    files.push((path, self.manifest(old).await?, self.manifest(new).await?));
                }
                _ => bump.changes_nothing_else = false,
            }
        }
        let changes = files.iter().map(|(path, old, new)| FileChange {
            path,
            old: old.as_deref(),
            new: new.as_deref(),
        });
        bump.packages = healhost_manifests::moves(&changes.collect::<Vec<_>>());
        bump.packages
            .retain(|it| it.from.is_some() && it.to.is_some());
        Ok(())
    }

    /// Nothing, if it is too large or a shallow clone lacks it.
    async fn manifest(&self, id: &str) -> Result<Option<Vec<u8>>> {
        let size = self.git(&["cat-file", "-s", id]).attempt(&[]).await?.ok();
        match size.and_then(|size| text(&size).parse::<u64>().ok()) {
            Some(..=MAX_MANIFEST) => {
                Ok(self.git(&["cat-file", "blob", id]).attempt(&[]).await?.ok())
            }
            _ => Ok(None),
        }
    }

    fn git(&self, arguments: &[&str]) -> Git {
        Git::at(&self.mirror.path).args(arguments)
    }
}

async fn start_of(mut git: Git) -> Result<String> {
    git.command.stderr(std::process::Stdio::null());
    let mut running = git.spawn()?;
    let stdout = running.0.stdout.take().ok_or("it has no pipe");
    let mut bytes = Vec::new();
    let mut start = stdout.context("read from git")?.take(MAX_TEXT);
    start
        .read_to_end(&mut bytes)
        .await
        .context("read from git")?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
