//! Gathers the commits and deployments that a signal is joined to.

#[cfg(test)]
pub mod scripted;
#[cfg(test)]
mod tests;

use healhost_base::{Context, Error, Result};
use healhost_config::Repo;
use healhost_domain::intake::correlation::{Commit, Deployment, History};
use healhost_forge::{Deployments, Forge};
use healhost_git::Git;
use healhost_git::mirror::Mirror;
use std::collections::HashMap;
use std::io::{Seek, Write};
use std::time::Duration;

const MAX_COMMITS: usize = 500;
const MAX_TAGS: usize = 500;
/// How many tags and deployments off the first-parent line are placed. Each costs a git process.
const MAX_SIDE_COMMITS: usize = 30;
/// Bounds the list of paths at the tip, and separately the list of changed paths.
const MAX_LISTING_BYTES: usize = 32 << 20;
const TIMEOUT: Duration = Duration::from_secs(60);

/// The history that ends at the mirror's commit. A heal by hand has no forge, and its repository
/// may not be configured.
pub async fn history(
    mirror: &Mirror,
    repo: Option<&Repo>,
    forge: Option<&dyn Forge>,
) -> Result<History> {
    let environment = repo.and_then(|repo| Some((&repo.name, repo.deploy_environment.as_ref()?)));
    let deployed = match forge.zip(environment) {
        Some((forge, (name, environment))) => Some(forge.deployments(name, environment).await?),
        None => None,
    };
    let pattern = repo.and_then(|repo| repo.deploy_tags.as_deref());
    let reading = tokio::time::timeout(TIMEOUT, read(mirror, pattern, deployed)).await;
    let late = |_| format!("it took over {} s", TIMEOUT.as_secs());
    let action = format!(
        "read the history of {}",
        healhost_git::command::short(&mirror.commit)
    );
    reading.map_err(late).context(action)?
}

async fn read(
    mirror: &Mirror,
    pattern: Option<&str>,
    deployed: Option<Deployments>,
) -> Result<History> {
    let mut commits = commits(mirror).await?;
    add_changes(mirror, &mut commits).await?;
    let mut paths = Vec::new();
    let listing = ["ls-tree", "-r", "-z", "--name-only", &mirror.commit];
    let keep = |path: &[u8]| paths.extend(String::from_utf8(path.to_vec()));
    for_each_field(Git::at(&mirror.path).args(listing), keep).await?;

    let mut line = FirstParentLine::of(mirror, &commits);
    let mut deployments = None;
    if let Some(deployed) = deployed {
        deployments = Some(line.deployments(deployed).await?);
    }
    if let Some(pattern) = pattern {
        let tags = tags(mirror, pattern).await?;
        let is_truncated = tags.len() == MAX_TAGS;
        let shipped = tags.into_iter().map(|tag| (tag.commit, tag.time)).collect();
        let tagged = line
            .deployments(Deployments {
                shipped,
                is_truncated,
            })
            .await?;
        deployments.get_or_insert_default().extend(tagged);
    }
    let mut releases = Vec::new();
    for tag in tags(mirror, "").await? {
        releases.extend(
            line.place(&tag.commit)
                .await?
                .map(|place| (tag.name, place)),
        );
    }
    let history = History::new(commits, paths).with_tags(releases);
    Ok(match deployments {
        Some(deployments) => history.with_deployments(deployments),
        None => history,
    })
}

async fn commits(mirror: &Mirror) -> Result<Vec<Commit>> {
    let list = Git::at(&mirror.path)
        .args(["rev-list", "--first-parent", "--timestamp", "--parents"])
        .args([&format!("--max-count={MAX_COMMITS}"), &mirror.commit]);
    let commit = |line: &str| {
        let mut words = line.split(' ');
        Some(Commit {
            time: words.next()?.parse().unwrap_or(i64::MAX),
            id: words.next()?.to_owned(),
            parent: words.next().map(str::to_owned),
            files: Vec::new(),
        })
    };
    Ok(list.line().await?.lines().filter_map(commit).collect())
}

/// A merge is compared with its first parent, so it brings all that its branch changed.
async fn add_changes(mirror: &Mirror, commits: &mut [Commit]) -> Result<()> {
    let pair = |commit: &Commit| Some(format!("{} {}\n", commit.id, commit.parent.as_ref()?));
    let pairs: String = commits.iter().filter_map(pair).collect();
    let input = tempfile::tempfile().and_then(|mut file| {
        file.write_all(pairs.as_bytes())?;
        file.rewind().and(Ok(file))
    });
    let mut diff = Git::at(&mirror.path).args(["diff-tree", "--stdin", "-r", "-z", "--no-renames"]);
    diff.command.stdin(input.context("list commits for git")?);
    // A commit's id comes first, and then a field that starts with a colon before each path.
    let mut place = None;
    let mut is_path = false;
    for_each_field(diff, |field| {
        if std::mem::take(&mut is_path) {
            if let Some(commit) = place.and_then(|place: usize| commits.get_mut(place)) {
                commit.files.extend(String::from_utf8(field.to_vec()));
            }
        } else if field.starts_with(b":") {
            is_path = true;
        } else {
            place = commits.iter().position(|it| it.id.as_bytes() == field);
        }
    })
    .await
}

/// Passes each field of git's output to `take`, and stops git once it has printed
/// [`MAX_LISTING_BYTES`].
async fn for_each_field(git: Git, mut take: impl FnMut(&[u8])) -> Result<()> {
    let mut bytes = 0;
    let outcome = git.each_field(|field| {
        bytes += field.len() + size_of::<String>();
        if bytes > MAX_LISTING_BYTES {
            return Err(Error::Internal("git printed too much".into()));
        }
        take(field);
        Ok(())
    });
    let outcome = outcome.await;
    if bytes > MAX_LISTING_BYTES {
        Ok(())
    } else {
        outcome
    }
}

struct Tag {
    name: String,
    commit: String,
    /// A lightweight tag has no time of its own, so this is its commit's.
    time: i64,
}

/// The newest first.
async fn tags(mirror: &Mirror, pattern: &str) -> Result<Vec<Tag>> {
    let format = "--format=%(creatordate:unix) %(refname:strip=2) %(objectname) %(*objectname)";
    let list = Git::at(&mirror.path)
        .args(["for-each-ref", "--sort=-creatordate", format])
        .args([
            format!("--count={MAX_TAGS}"),
            format!("refs/tags/{pattern}"),
        ]);
    let tag = |line: &str| {
        let mut words = line.trim_end().split(' ');
        Some(Tag {
            time: words.next()?.parse().ok()?,
            name: words.next()?.to_owned(),
            commit: words.next_back()?.to_owned(),
        })
    };
    Ok(list.line().await?.lines().filter_map(tag).collect())
}

/// Finds where commits stand on the first-parent line.
struct FirstParentLine<'a> {
    mirror: &'a Mirror,
    commits: &'a [Commit],
    places: HashMap<String, Option<usize>>,
}

impl<'a> FirstParentLine<'a> {
    fn of(mirror: &'a Mirror, commits: &'a [Commit]) -> Self {
        let places = commits.iter().enumerate();
        let places = places
            .map(|(place, commit)| (commit.id.clone(), Some(place)))
            .collect();
        Self {
            mirror,
            commits,
            places,
        }
    }

    /// The place of the newest commit on the line that `commit` contains. A release is often cut
    /// on a branch, so `commit` itself may be off the line.
    async fn place(&mut self, commit: &str) -> Result<Option<usize>> {
        if let Some(place) = self.places.get(commit) {
            return Ok(*place);
        } else if self.places.len() >= self.commits.len() + MAX_SIDE_COMMITS {
            return Ok(None);
        }
        let count = Git::at(&self.mirror.path)
            .args(["rev-list", "--first-parent", "--count"])
            .args([format!("--max-count={}", self.commits.len())])
            .args([self.mirror.commit.clone(), format!("^{commit}^{{commit}}")]);
        // It fails for a commit that the mirror lacks, and for the tag of a file.
        let count = count.attempt(&[]).await?.ok();
        let place = count.and_then(|count| healhost_git::command::text(&count).parse().ok());
        self.places.insert(commit.to_owned(), place);
        Ok(place)
    }

    async fn deployments(&mut self, deployed: Deployments) -> Result<Vec<Deployment>> {
        let mut deployments = Vec::new();
        for (commit, time) in deployed.shipped {
            let place = self.place(&commit).await?;
            deployments.extend(place.map(|place| Deployment { place, time }));
        }
        // If the list is truncated, what the oldest deployment holds may have shipped long before
        // it. Those commits then count from their own times.
        let oldest = deployments.last().filter(|_| deployed.is_truncated);
        deployments.extend(oldest.map(|&oldest| Deployment { time: 0, ..oldest }));
        Ok(deployments)
    }
}
