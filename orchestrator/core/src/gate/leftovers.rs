//! Untracked files that are by-products of running things, and no part of a fix.

use std::collections::{HashMap, HashSet};

use super::change::{Base, Entry, holds};
use super::path::{directories, split_name};
use super::patterns::{GitPatterns, text};
use super::policy::Policy;

/// The paths to drop before a patch is judged.
#[derive(Debug, Clone)]
pub struct Leftovers {
    policy: Policy,
    tracked: Vec<Vec<u8>>,
    created: HashSet<Vec<u8>>,
    /// The base's `.gitignore` files, by directory. A fixer's edits to them have no say.
    ignore_files: HashMap<Vec<u8>, GitPatterns>,
}

impl Leftovers {
    /// `created` is what setup or the check made. An entry that ends in `/` is a whole directory.
    pub fn new(policy: &Policy, base: &dyn Base, created: &[Vec<u8>]) -> Leftovers {
        let ignore_file = |path: &Vec<u8>| {
            let (directory, b".gitignore") = split_name(path) else {
                return None;
            };
            let entry = base.read(path)?;
            let patterns = GitPatterns::new(text(Entry::file(&entry)?).lines());
            Some((directory.to_vec(), patterns))
        };
        Leftovers {
            policy: policy.clone(),
            tracked: base.paths().to_vec(),
            created: created.iter().cloned().collect(),
            ignore_files: base.paths().iter().filter_map(ignore_file).collect(),
        }
    }

    /// Whether the file at `path` is a leftover. A path that the base tracks never is.
    pub fn contains(&self, path: &[u8]) -> bool {
        !holds(&self.tracked, path)
            && (self.was_created(path)
                || self.policy.lists_as_leftover(path)
                || self.is_ignored(path))
    }

    fn was_created(&self, path: &[u8]) -> bool {
        let mut candidates = directories(path).skip(1).chain([path]);
        candidates.any(|candidate| self.created.contains(candidate))
    }

    /// Git never enters an ignored directory, so no negation can rescue a file inside one.
    fn is_ignored(&self, path: &[u8]) -> bool {
        directories(path)
            .filter_map(|directory| directory.strip_suffix(b"/"))
            .any(|directory| self.nearest_file_ignores(directory, true))
            || self.nearest_file_ignores(path, false)
    }

    fn nearest_file_ignores(&self, path: &[u8], is_directory: bool) -> bool {
        let decision = directories(path).rev().find_map(|directory| {
            let patterns = self.ignore_files.get(directory)?;
            patterns.decide(&path[directory.len()..], is_directory)
        });
        decision == Some(true)
    }
}
