//! Entries that are dropped from a table, registry or `switch`.

use super::identifiers;
use crate::doubts::Finding;
use crate::doubts::code::{Code, Node};
use crate::doubts::patch::{Patch, count};
use crate::doubts::roles::Role;
use crate::doubts::shapes::{arm_key, table_entry};
use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};

struct Entry<'a> {
    node: Node<'a>,
    table: &'a str,
    key: &'a str,
    value: &'a str,
}

/// Entries that are gone from a table that stays and shrinks. A table also shrinks if it has fewer
/// different values, so a corrected key is no loss, but one swapped for a copy of another is.
pub fn dropped<'a>(patch: &'a Patch, linted: &HashSet<&str>) -> Vec<Finding<'a>> {
    let mut difference = patch.list(|code| code.nodes().filter_map(entry).collect());
    let old_sizes = sizes(&difference.removed);
    let new_sizes = sizes(&difference.added);
    let emptied: HashSet<_> = patch.new_code().flat_map(empty_tables).collect();
    let has_shrunk = |table| match (old_sizes.get(table), new_sizes.get(table)) {
        (Some(old), Some(new)) => new.entries < old.entries || new.values < old.values,
        _ => emptied.contains(table),
    };
    let place = |entry: &Entry<'a>| (entry.table, entry.key);
    let kept: HashSet<_> = difference.added.iter().map(place).collect();
    difference.cancel(place);
    difference.cancel(|entry| entry.key);
    difference.cancel(|entry| (entry.table, entry.value));
    let lost = LazyCell::new(|| patch.lost_tokens());
    let dropped = difference.removed.into_iter().filter(|entry| {
        // An arm with any other pattern may have become an `if`.
        let is_keyed = arm_key(entry.node).is_none_or(|key| !key.constants().is_empty());
        is_keyed
            && has_shrunk(entry.table)
            && !kept.contains(&place(entry))
            && entry.key.split(' ').all(|token| lost.contains(token))
            && !identifiers(entry.key).any(|word| linted.contains(word))
    });
    let findings = dropped.map(|entry| (entry.node, "drops an entry from a table"));
    findings.collect()
}

struct Size {
    entries: usize,
    /// How many different values they have.
    values: usize,
}

fn sizes<'a>(entries: &[Entry<'a>]) -> HashMap<&'a str, Size> {
    let distinct: HashSet<_> = entries.iter().map(|it| (it.table, it.value)).collect();
    let values = count(distinct.into_iter().map(|(table, _)| table));
    let size = |(table, entries)| {
        let values = values[table];
        (table, Size { entries, values })
    };
    let tables = count(entries.iter().map(|entry| entry.table));
    tables.into_iter().map(size).collect()
}

fn empty_tables(code: &Code) -> impl Iterator<Item = &str> {
    let is_empty = |binding: &Node| binding.parts().last().is_some_and(|it| it.key().is_empty());
    let bindings = code.with_role(Role::Binding);
    bindings.filter(is_empty).map(Node::name)
}

/// Inside a function, most tables are options or records, so only those of functions count there.
fn entry(node: Node<'_>) -> Option<Entry<'_>> {
    let is_global = !node.in_function() || node.scope() == "init";
    let is_registration = |callee: &str| callee.to_lowercase().starts_with("register");
    let is_element = node.parent().role() == Role::List
        && node.role() != Role::Token
        && !matches!(node.owner(), "" | "__all__" | "__slots__");
    let (key, value) = if let Some((key, value)) = table_entry(node) {
        // In Go, an unquoted key is a struct's field.
        let holds_function = key.role() != Role::Name && value.role() == Role::Function;
        (is_global || holds_function).then_some((key, value))?
    } else if let Some(key) = arm_key(node) {
        (key, node.parts().last()?)
    } else if is_global && node.callee().is_some_and(is_registration) {
        (node.parts().next()?, node)
    } else if is_global && is_element {
        (node, node)
    } else {
        return None;
    };
    let table = match node.role() {
        Role::Binding => node.name(),
        _ => node.owner(),
    };
    Some(Entry {
        node,
        table,
        key: key.key(),
        value: value.key(),
    })
}
