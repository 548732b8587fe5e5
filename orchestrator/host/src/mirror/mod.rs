//! A bare copy of a repository. It is all that the host and the guests ever read of it.

mod server;
mod source;

pub use server::{PORT, Server, url};
pub use source::Source;

use crate::git::{self, Git};
use healhost_sandbox::{Doing, Error, Result, sha256};
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

const REFSPECS: [&str; 3] = [
    "+refs/heads/*:refs/heads/*",
    "+refs/tags/*:refs/tags/*",
    "+refs/remotes/*:refs/remotes/*",
];
/// Holds a revision that no branch or tag has, such as a pull request's head.
const WANTED: &str = "refs/healhost/wanted";

/// A mirror, and the commit that was asked of it.
pub struct Mirror {
    pub path: PathBuf,
    pub commit: String,
}

impl Mirror {
    /// Brings the mirror of `source` in `parent` up to date, and resolves `revision` there.
    pub async fn fetch(parent: &Path, source: &Source, revision: &str) -> Result<Self> {
        let refs = Refs::of(source).await?;
        let path = parent.join(format!("{}.git", &sha256(source.identity())[..32]));
        let lock = take_turn(&path).await?;
        remove_stale_locks(&path).doing("tidy the mirror")?;
        Git::init(&path, &refs.some_id).await?;
        let fetch = async |refspecs: &[&str]| {
            let options = [
                "fetch",
                "--quiet",
                "--prune",
                "--no-tags",
                "--update-shallow",
            ];
            let mut fetch = source.reach(Git::at(&path), &options).args(refspecs);
            // If healhost is killed, git keeps the lock until it has finished.
            fetch
                .command
                .stdin(lock.try_clone().doing("lock the mirror")?);
            fetch.attempt(&[]).await
        };

        let mut refspecs = REFSPECS.to_vec();
        let head = match (&refs.head_branch, refs.has_head) {
            (Some(branch), _) => branch,
            (None, true) => {
                refspecs.push("+HEAD:refs/healhost/head");
                "refs/healhost/head"
            }
            (None, false) => "refs/healhost/unborn",
        };
        let name = source.name();
        fetch(&refspecs)
            .await?
            .doing(format_args!("fetch {name}"))?;
        Git::at(&path)
            .args(["symbolic-ref", "HEAD", head])
            .run(&[])
            .await?;

        let is_other_ref = revision.starts_with("refs/") && !revision.contains(['*', ':']);
        let mut commit = resolve(&path, revision).await?;
        if commit.is_none()
            && (is_other_ref || git::is_object_id(revision))
            && fetch(&[&format!("+{revision}:{WANTED}")]).await?.is_ok()
        {
            commit = resolve(&path, WANTED).await?;
        }
        let unknown = || Error::Unusable(format!("{name} has no commit {revision:?}"));
        let commit = commit.ok_or_else(unknown)?;
        Ok(Self { path, commit })
    }
}

/// What a source advertises.
struct Refs {
    some_id: String,
    has_head: bool,
    head_branch: Option<String>,
}

impl Refs {
    async fn of(source: &Source) -> Result<Self> {
        let name = source.name();
        let listing = source.reach(Git::nowhere(), &["ls-remote", "--symref"]);
        let listing = listing.attempt(&[]).await?.map_err(|why| {
            Error::Unusable(match source.is_path() && why.contains("git repository") {
                true => format!("{name} is not the top directory of a git repository"),
                false => format!("cannot read the repository {name}: {why}"),
            })
        })?;
        let listing = git::text(&listing);
        let refs = listing.lines().filter_map(|line| line.split_once('\t'));
        let some_id = refs
            .clone()
            .map(|(id, _)| id)
            .find(|id| git::is_object_id(id));
        let empty = || Error::Unusable(format!("the repository {name} has no commits"));
        let head = refs
            .filter(|(_, name)| *name == "HEAD")
            .map(|(value, _)| value)
            .next();
        let branch = head.and_then(|value| value.strip_prefix("ref: "));
        Ok(Self {
            some_id: some_id.ok_or_else(empty)?.to_owned(),
            has_head: head.is_some(),
            head_branch: branch
                .filter(|name| name.starts_with("refs/heads/"))
                .map(str::to_owned),
        })
    }
}

async fn resolve(mirror: &Path, revision: &str) -> Result<Option<String>> {
    let commit = format!("{revision}^{{commit}}");
    let parse = Git::at(mirror).args(["rev-parse", "--verify", "--end-of-options", &commit]);
    let id = parse.attempt(&[]).await?.ok().map(|id| git::text(&id));
    Ok(id.filter(|id| git::is_object_id(id)))
}

async fn take_turn(mirror: &Path) -> Result<File> {
    let directory = fs::create_dir_all(mirror).and_then(|()| File::open(mirror));
    let directory = directory.doing("create the mirror")?;
    loop {
        match directory.try_lock() {
            Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(50)).await,
            locked => return locked.map(|()| directory).doing("lock the mirror"),
        }
    }
}

/// A killed git leaves files that would block every later fetch. Under the lock, none is live.
fn remove_stale_locks(directory: &Path) -> io::Result<()> {
    for entry in fs::read_dir(directory)? {
        let (path, name) = entry.map(|entry| (entry.path(), entry.file_name()))?;
        if path.is_dir() && name != "objects" {
            remove_stale_locks(&path)?;
        } else if path
            .extension()
            .is_some_and(|extension| extension == "lock")
        {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}
