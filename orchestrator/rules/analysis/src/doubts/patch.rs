//! The code of a patch's source files, before and after it.

use super::code::{Code, Node};
use super::repository::{content, is_same_but_for_whitespace};
use super::{Doubt, Finding, MAX_PER_RULE, Rule};
use crate::syntax::{Language, MAX_BYTES};
use healhost_gate::{Base, Change, is_test_module};
use std::collections::{HashMap, HashSet};
use std::hash::Hash;

/// The most source that is compared for one patch, old and new together.
const MAX_TOTAL_BYTES: usize = 6 << 20;

pub struct Patch {
    pub files: Vec<File>,
}

pub struct File {
    pub old: Option<Code>,
    pub new: Option<Code>,
    /// The lines, counted from zero, that the new file shares with an old one that had syntax
    /// errors. The old tree may lack them, but they are not new.
    repaired_lines: HashSet<usize>,
}

impl Patch {
    /// Also gives a doubt for each file that cannot be parsed.
    pub fn parse(base: &dyn Base, changes: &[&Change]) -> (Patch, Vec<Doubt>) {
        let mut files = Vec::new();
        let mut doubts = Vec::new();
        let mut total = 0;
        let mut modules = HashMap::new();
        let mut read = |path: &[u8]| {
            let entry = modules.entry(path.to_vec());
            entry
                .or_insert_with(|| base.read(path).map(|it| it.content))
                .clone()
        };
        for change in changes {
            let path = &change.path;
            let sides = [content(&change.old), content(&change.new)];
            let code = sides.map(|side| side.filter(|side| Language::of(path, side).is_some()));
            if code == [None, None] || is_test_module(path, &mut read) {
                continue;
            }
            let sizes = code.map(|side| side.map_or(0, <[u8]>::len));
            let cause = if sizes.iter().any(|&size| size > MAX_BYTES) {
                "is over 1 MiB, too large to check for changes that only please the tests"
            } else if total + sizes[0] + sizes[1] > MAX_TOTAL_BYTES {
                "is past the 6 MiB of source that is checked for changes that only please the tests"
            } else {
                match code.map(|side| side.map(|content| Code::parse(path, content))) {
                    [Some(None), _] | [_, Some(None)] => "has too many syntax errors to parse",
                    [Some(Some(old)), Some(Some(new))] if old.tokens == new.tokens => continue,
                    [old, new] => {
                        total += sizes[0] + sizes[1];
                        files.push(File::new(old.flatten(), new.flatten()));
                        continue;
                    }
                }
            };
            if !is_same_but_for_whitespace(change) && doubts.len() < MAX_PER_RULE {
                doubts.push(Doubt::at_first_difference(Rule::Unreadable, change, cause));
            }
        }
        (Patch { files }, doubts)
    }

    pub fn old_code(&self) -> impl Iterator<Item = &Code> {
        self.files.iter().filter_map(|file| file.old.as_ref())
    }

    pub fn new_code(&self) -> impl Iterator<Item = &Code> {
        self.files.iter().filter_map(|file| file.new.as_ref())
    }

    /// What `list` finds in the old code, and in the new.
    pub fn list<'a, T>(&'a self, list: impl Fn(&'a Code) -> Vec<T>) -> Difference<T> {
        Difference {
            removed: self.old_code().flat_map(&list).collect(),
            added: self.new_code().flat_map(&list).collect(),
        }
    }

    /// The tokens that the new code has fewer of than the old.
    pub fn lost_tokens(&self) -> HashSet<&str> {
        let mut tokens = self.list(|code| code.tokens.split(' ').collect());
        tokens.cancel(|token| *token);
        tokens.removed.into_iter().collect()
    }

    /// Whether a node of the new code was there all along, in a file that did not parse.
    pub fn was_unparsed(&self, node: Node) -> bool {
        self.files.iter().any(|file| {
            file.repaired_lines.contains(&node.line())
                && (file.new.as_ref()).is_some_and(|new| new.path == node.code.path)
        })
    }

    /// The findings of `list` that the patch adds. Two that say the same count as one that moved.
    pub fn added<'a>(&'a self, list: impl Fn(&'a Code) -> Vec<Finding<'a>>) -> Vec<Finding<'a>> {
        let mut difference = self.list(list);
        difference.cancel(|(node, what)| (*what, node.scope(), node.surroundings()));
        difference.cancel(|(node, what)| (*what, node.scope(), node.key()));
        difference.cancel(|(node, what)| (*what, node.scope()));
        difference.cancel(|(_, what)| *what);
        (difference.added).retain(|(node, _)| !self.was_unparsed(*node));
        difference.added
    }
}

impl File {
    fn new(old: Option<Code>, new: Option<Code>) -> File {
        fn lines(code: &Code) -> impl Iterator<Item = &[u8]> {
            let lines = code.content.split(|&byte| byte == b'\n');
            lines.map(<[u8]>::trim_ascii)
        }
        let mut repaired_lines = HashSet::new();
        if let (Some(old), Some(new)) = (&old, &new)
            && old.has_errors
            && !new.has_errors
        {
            let known: HashSet<_> = lines(old).collect();
            let shared = lines(new).enumerate().filter(|(_, it)| known.contains(it));
            repaired_lines.extend(shared.map(|(index, _)| index));
        }
        File {
            old,
            new,
            repaired_lines,
        }
    }
}

/// Items of the old code and of the new that are not yet paired with each other.
pub struct Difference<T> {
    pub removed: Vec<T>,
    pub added: Vec<T>,
}

impl<T> Difference<T> {
    /// Drops each pair of a removed and an added item that have the same key.
    pub fn cancel<K: Hash + Eq>(&mut self, key: impl Fn(&T) -> K) {
        let removed = count(self.removed.iter().map(&key));
        let added = count(self.added.iter().map(&key));
        for (items, mut others) in [(&mut self.removed, added), (&mut self.added, removed)] {
            items.retain(|item| match others.get_mut(&key(item)) {
                Some(left @ 1..) => {
                    *left -= 1;
                    false
                }
                _ => true,
            });
        }
    }
}

pub fn count<K: Hash + Eq>(keys: impl Iterator<Item = K>) -> HashMap<K, usize> {
    let mut counts = HashMap::new();
    for key in keys {
        *counts.entry(key).or_default() += 1;
    }
    counts
}
