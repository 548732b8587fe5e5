//! Failing files that are moved to where the check does not look.

use crate::doubts::repository::{Repository, content, stem};
use crate::doubts::{Doubt, MAX_PER_RULE, Rule};
use healhost_gate::Change;
use std::collections::{HashMap, HashSet};

const MOVED: &str = "begins a failing file that the patch moves away unchanged";

pub fn moved_away(sources: &[&Change], repository: &Repository) -> Vec<Doubt> {
    let changes = repository.changes;
    let added = changes.iter().filter(|change| change.old.is_none());
    let added: HashMap<_, _> = added.map(|it| (content(&it.new), &it.path)).collect();
    let is_separator = |c: char| c.is_whitespace() || "\"'`:,()[]".contains(c);
    let words = repository.failure.split(is_separator);
    // The failure's paths may be absolute.
    let named: HashSet<_> = words.flat_map(|it| tails(it.as_bytes())).collect();
    let edited = changes
        .iter()
        .filter(|it| it.old.is_some() && it.new.is_some());
    let edited_words: HashSet<_> = edited.flat_map(edited_words).collect();
    let moved = sources.iter().filter(|change| {
        let path = change.path.as_slice();
        let target = added.get(&content(&change.old));
        change.new.is_none()
            && named.contains(path)
            && target.is_some_and(|to| directory(to) != directory(path) && !named.contains(&to[..]))
            && !edited_words.contains(stem(path).as_bytes())
    });
    let doubts = moved.map(|change| Doubt::at_first_difference(Rule::Removal, change, MOVED));
    doubts.take(MAX_PER_RULE).collect()
}

/// A path, and what is left of it without each of its first few directories.
fn tails(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    let slashes = (0..path.len()).filter(|&index| path[index] == b'/');
    slashes
        .take(16)
        .map(|index| &path[index + 1..])
        .chain([path])
}

fn directory(path: &[u8]) -> &[u8] {
    &path[..path.iter().rposition(|&byte| byte == b'/').unwrap_or(0)]
}

/// The words on the lines that a change adds.
fn edited_words(change: &Change) -> impl Iterator<Item = &[u8]> {
    let lines = |entry| {
        content(entry)
            .unwrap_or_default()
            .split(|&byte| byte == b'\n')
    };
    let old: HashSet<_> = lines(&change.old).collect();
    let added = lines(&change.new).filter(move |line| !old.contains(line));
    added.flat_map(|line| line.split(|byte| !byte.is_ascii_alphanumeric() && !b"_-".contains(byte)))
}
