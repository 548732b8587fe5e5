//! Source files that are deleted or emptied.

use crate::doubts::code::{Code, Node};
use crate::doubts::patch::Patch;
use crate::doubts::repository::{file_name, is_code};
use crate::doubts::roles::Role;
use crate::doubts::{Doubt, Rule};
use crate::syntax::Language;
use healhost_gate::{Change, Entry};
use std::cell::LazyCell;
use std::collections::HashSet;

pub const DELETED: &str = "begins a source file that the patch deletes or empties";

/// The first statement of each file that loses all its code, unless most of that is now elsewhere.
pub fn emptied<'a>(patch: &'a Patch, linted: &HashSet<&str>) -> Vec<Node<'a>> {
    let statements = |code: &'a Code| {
        let is_inert = |node: &Node| {
            matches!(node.key(), "" | "pass" | "<?php") || node.key().starts_with("package ")
        };
        code.root()
            .parts()
            .filter(move |node| node.role() != Role::Import && !is_inert(node))
    };
    let lost = LazyCell::new(|| patch.lost_tokens());
    let emptied = patch.files.iter().filter_map(|file| {
        let old = file.old.as_ref()?;
        if file.new.iter().flat_map(statements).next().is_some() {
            return None;
        }
        let distinct: HashSet<_> = old.tokens.split(' ').collect();
        let has_moved = distinct.intersection(&lost).count() * 2 < distinct.len();
        let is_dead = statements(old).all(|node| linted.contains(node.name()));
        statements(old).next().filter(|_| !has_moved && !is_dead)
    });
    emptied.collect()
}

/// Deleted files in languages that have no grammar here. One that keeps its name has moved.
pub fn of_unparsed_files(changes: &[&Change]) -> impl Iterator<Item = Doubt> {
    let has_text = |entry: &Option<Entry>| {
        (entry.as_ref()).is_some_and(|it| !it.content.trim_ascii().is_empty())
    };
    let added = changes.iter().filter(|change| change.old.is_none());
    let names: HashSet<_> = added.map(|change| file_name(&change.path)).collect();
    let deleted = changes.iter().filter(move |change| {
        let path = &change.path;
        is_code(path, b"")
            && Language::of(path, b"").is_none()
            && has_text(&change.old)
            && !has_text(&change.new)
            && !names.contains(file_name(path))
    });
    deleted.map(|change| Doubt::at_first_difference(Rule::Removal, change, DELETED))
}
