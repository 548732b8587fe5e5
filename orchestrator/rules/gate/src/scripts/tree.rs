//! The base as a command sees it: a checkout at an absolute path.

use std::cell::Cell;
use std::collections::BTreeSet;

use globset::GlobBuilder;

use super::UNKNOWN;
use crate::change::{Base, Entry, Mode, holds};
use crate::path::directories;
use crate::patterns::text;

/// Where the checkout is taken to be. No real command spells this path.
pub(super) const ROOT: &str = "/\u{1}";

/// The work allowed for one command: bytes read, bytes expanded and paths searched.
const BUDGET: usize = 8 << 20;
const MAX_LINKS: usize = 8;
const MAX_GLOB: usize = 256;

pub(super) struct Tree<'a> {
    base: &'a dyn Base,
    budget: Cell<usize>,
}

impl<'a> Tree<'a> {
    pub fn new(base: &'a dyn Base) -> Tree<'a> {
        let budget = Cell::new(BUDGET);
        Tree { base, budget }
    }

    /// Counts `work` against the budget. Returns false once the budget is used up.
    pub fn spend(&self, work: usize) -> bool {
        self.budget.set(self.budget.get().saturating_sub(work + 1));
        self.budget.get() > 0
    }

    pub fn holds(&self, path: &str) -> bool {
        holds(self.base.paths(), path.as_bytes())
    }

    /// The repository paths that an absolute path may stand for. If its directory is unknown, they
    /// are all that end like it.
    pub fn locate(&self, absolute: &str) -> Vec<String> {
        match absolute.rsplit_once(UNKNOWN) {
            None => relative(absolute).map(str::to_owned).into_iter().collect(),
            Some((_, tail)) => {
                let paths = self.paths().map(|path| format!("/{path}"));
                paths
                    .filter(|path| tail.starts_with('/') && path.ends_with(tail))
                    .map(|path| path[1..].to_owned())
                    .collect()
            }
        }
    }

    /// The files and directories that an absolute pattern matches, as absolute paths.
    pub fn glob(&self, pattern: &str) -> BTreeSet<String> {
        let glob = relative(pattern)
            .filter(|pattern| pattern.len() <= MAX_GLOB && self.spend(MAX_GLOB * MAX_GLOB))
            .map(|pattern| GlobBuilder::new(pattern).literal_separator(true).build());
        let Some(Ok(glob)) = glob else {
            return BTreeSet::new();
        };
        let glob = glob.compile_matcher();
        let with_directories = |path: &'a str| {
            let above = directories(path.as_bytes()).skip(1);
            above.map(|d| &path[..d.len() - 1]).chain([path])
        };
        let paths = self.paths().flat_map(with_directories);
        let matches = paths.filter(|path| glob.is_match(path));
        matches.map(|path| join(ROOT, path)).collect()
    }

    /// Follows symlinks from `path`. Returns the links and the last path, and the text there.
    pub fn open(&self, path: &str) -> (Vec<String>, Option<String>) {
        let mut trail = Vec::new();
        let mut path = path.to_owned();
        while let Some((step, entry)) = self.first_entry(&path) {
            if entry.mode != Mode::Symlink {
                let content = entry.file().filter(|content| !content.contains(&0));
                let content = content.filter(|c| step == path && self.spend(c.len()));
                trail.push(path);
                return (trail, content.map(|content| text(content).into_owned()));
            }
            let target = text(&entry.content) + &path[step.len()..];
            let target = join(&parent(&join(ROOT, step)), &target);
            trail.push(step.to_owned());
            match relative(&target).filter(|_| trail.len() < MAX_LINKS) {
                Some(target) => path = target.to_owned(),
                None => return (trail, None),
            }
        }
        trail.push(path);
        (trail, None)
    }

    /// The entry at `path`, or else the file or link that is in the place of one of its
    /// directories.
    fn first_entry<'p>(&self, path: &'p str) -> Option<(&'p str, Entry)> {
        let above = path.match_indices('/').map(|(end, _)| &path[..end]);
        let step = above.chain([path]).find(|step| self.holds(step))?;
        let entry = self
            .spend(1024)
            .then(|| self.base.read(step.as_bytes()))??;
        Some((step, entry))
    }

    fn paths(&self) -> impl Iterator<Item = &'a str> {
        let paths = self.base.paths();
        let paths = if self.spend(paths.len()) { paths } else { &[] };
        paths.iter().filter_map(|path| str::from_utf8(path).ok())
    }
}

fn relative(absolute: &str) -> Option<&str> {
    absolute.strip_prefix(ROOT)?.strip_prefix('/')
}

/// `path` as seen from an absolute directory, without `.` and `..`.
pub(super) fn join(directory: &str, path: &str) -> String {
    let directory = if path.starts_with('/') { "" } else { directory };
    let mut names: Vec<&str> = Vec::new();
    for name in directory.split('/').chain(path.split('/')) {
        match name {
            "" | "." => {}
            ".." => drop(names.pop_if(|last| !last.contains(UNKNOWN))),
            _ => names.push(name),
        }
    }
    format!("/{}", names.join("/"))
}

pub(super) fn parent(absolute: &str) -> String {
    join(absolute, "..")
}

pub(super) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
