//! A branch's recent commits, and when each went into production.
//!
//! A commit's place is its distance from the tip along first parents, so the tip's is 0. The place
//! after the last commit stands for all older commits.

use super::paths::Paths;
use std::collections::HashMap;

/// How far the sender's clock may be behind the committer's or the forge's, in seconds.
pub(super) const SKEW: i64 = 120;

#[derive(Debug, Clone, Default)]
pub struct Commit {
    pub id: String,
    /// The first parent. A root commit has none.
    pub parent: Option<String>,
    /// In seconds since 1970, as every time here is.
    pub time: i64,
    /// What differs from the parent.
    pub files: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Deployment {
    pub place: usize,
    pub time: i64,
}

/// A branch's recent commits and deployments, and the paths at its tip.
#[derive(Debug, Clone, Default)]
pub struct History {
    /// Their files are in `changed`.
    pub(super) commits: Vec<Commit>,
    /// For each commit, sorted indices of `paths`.
    pub(super) changed: Vec<Vec<usize>>,
    pub(super) paths: Paths,
    tags: HashMap<String, usize>,
    pub(super) deployments: Option<Vec<Deployment>>,
}

impl History {
    /// `commits` start at the tip. Each is assumed to be in production from the time of the commit.
    pub fn new(mut commits: Vec<Commit>, paths: Vec<String>) -> Self {
        let paths = Paths::new(paths);
        let index = |commit: &mut Commit| {
            let files = std::mem::take(&mut commit.files);
            let mut files: Vec<_> = files.iter().filter_map(|it| paths.exactly(it)).collect();
            files.sort_unstable();
            files
        };
        Self {
            changed: commits.iter_mut().map(index).collect(),
            commits,
            paths,
            ..Self::default()
        }
    }

    /// Names that a release may have, each with its place.
    pub fn with_tags(mut self, tags: impl IntoIterator<Item = (String, usize)>) -> Self {
        self.tags.extend(tags);
        self
    }

    /// With deployments, a commit is in production only from the first one that includes it.
    pub fn with_deployments(mut self, deployments: Vec<Deployment>) -> Self {
        self.deployments = Some(deployments);
        self
    }

    /// Vendors write a commit, a tag, or `PACKAGE@VERSION+BUILD`.
    pub(super) fn place_of_release(&self, release: &str) -> Option<usize> {
        let release = release.trim();
        let version = release.rsplit('@').next().unwrap_or(release);
        let mut names = [release, version]
            .into_iter()
            .chain(version.rsplit('+').take(2));
        names.find_map(|name| {
            let tag = self.tags.get(name).or(self.tags.get(&format!("v{name}")));
            let start = name.to_ascii_lowercase();
            let is_it = |commit: &Commit| start.len() >= 7 && commit.id.starts_with(&start);
            tag.copied().or_else(|| self.commits.iter().position(is_it))
        })
    }

    /// The place of the newest commit that can have been running, which a rollback moves back.
    pub(super) fn running_at(&self, time: i64) -> usize {
        let Some(deployments) = &self.deployments else {
            return 0;
        };
        let times = deployments.iter().map(|deployment| deployment.time);
        let last = times.filter(|it| *it <= time).max().unwrap_or(time);
        let current = deployments
            .iter()
            .filter(|it| (last..=time.saturating_add(SKEW)).contains(&it.time));
        current
            .map(|it| it.place)
            .min()
            .unwrap_or(self.commits.len())
    }

    pub(super) fn live_since(&self, place: usize) -> i64 {
        let shipped = self
            .deployments
            .iter()
            .flatten()
            .filter(|it| it.place <= place);
        let first = shipped.map(|deployment| deployment.time).min();
        first.unwrap_or(i64::MIN).max(self.commits[place].time)
    }
}
