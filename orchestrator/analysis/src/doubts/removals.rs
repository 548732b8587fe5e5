//! Behaviour that a patch removes, with nothing put in its place.

use super::code::{Code, Node};
use super::patch::{Difference, File, Patch, count};
use super::repository::{Repository, extension, file_name, is_code};
use super::roles::{Role, is_one_of};
use super::special_cases::{arm_key, table_entry};
use super::{Doubt, Finding, Rule};
use crate::syntax::Language;
use healhost_core::gate::{Change, Entry};
use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};

const DELETES_FILE: &str = "begins a source file that the patch deletes or empties";
/// What linters say of code that should go.
const LINTS: [&str; 8] = [
    "unused",
    "never used",
    "never constructed",
    "not used",
    "dead code",
    "dead_code",
    "unreachable",
    "duplicate",
];

pub fn find<'a>(patch: &'a Patch, repository: &Repository) -> Vec<Finding<'a>> {
    let failure = repository.failure.lines();
    let lints = failure.filter(|line| {
        let line = line.to_lowercase();
        LINTS.iter().any(|lint| line.contains(lint))
    });
    let linted: HashSet<_> = lints.flat_map(identifiers).collect();
    let mut findings = deleted_definitions(patch, repository, &linted);
    findings.extend(patch.files.iter().flat_map(gutted));
    findings.extend(dropped_entries(patch, &linted));
    // An emptied file is one doubt, not one for each thing in it.
    let emptied = emptied_files(patch, &linted);
    findings.retain(|(node, _)| emptied.iter().all(|it| it.code.path != node.code.path));
    let files = emptied.into_iter().map(|node| (node, DELETES_FILE));
    files.chain(findings).collect()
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
    deleted.map(|change| Doubt::at_first_difference(Rule::Removal, change, DELETES_FILE))
}

fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty())
}

/// The first statement of each file that loses all its code, unless most of that is now elsewhere.
fn emptied_files<'a>(patch: &'a Patch, linted: &HashSet<&str>) -> Vec<Node<'a>> {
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

fn definitions(code: &Code) -> impl Iterator<Item = Node<'_>> {
    code.nodes().filter(|node| {
        matches!(node.role(), Role::Function | Role::Class)
            && !node.name().is_empty()
            && node.parent().role() != Role::Entry
    })
}

/// A function's or class's name, and that of what holds it.
fn place(definition: Node<'_>) -> (&str, &str) {
    let holder = match definition.parent().role() {
        Role::Binding => definition.parent(),
        _ => definition,
    };
    (holder.owner(), definition.name())
}

/// The definitions of `code` that `other` lacks.
fn only_in<'a>(code: &'a Option<Code>, other: &Option<Code>) -> Vec<Node<'a>> {
    let places: HashSet<_> = other.iter().flat_map(definitions).map(place).collect();
    let all = code.iter().flat_map(definitions);
    all.filter(|node| !places.contains(&place(*node))).collect()
}

fn deleted_definitions<'a>(
    patch: &'a Patch,
    repository: &Repository,
    linted: &HashSet<&str>,
) -> Vec<Finding<'a>> {
    let gained: Vec<_> = (patch.files.iter())
        .flat_map(|file| only_in(&file.new, &file.old))
        .collect();
    let moved: HashSet<_> = gained.iter().map(|node| node.name()).collect();
    let bodies: HashSet<_> = gained
        .iter()
        .filter_map(|node| Some(node.body()?.key()))
        .collect();
    let names = patch.new_code().flat_map(|code| code.with_role(Role::Name));
    let used_here: HashSet<_> = names.map(Node::key).collect();
    let defined: HashSet<_> = patch
        .new_code()
        .flat_map(definitions)
        .map(Node::name)
        .collect();
    let used_elsewhere = LazyCell::new(|| {
        let unchanged = (repository.sources().iter()).filter(|it| !repository.is_changed(&it.path));
        let uses =
            unchanged.flat_map(|it| identifiers(&it.text).map(|name| (extension(&it.path), name)));
        uses.collect::<HashSet<_>>()
    });
    let mut findings = Vec::new();
    for file in &patch.files {
        let Some(old) = &file.old else { continue };
        let deleted = only_in(&file.old, &file.new);
        let deleted_names: HashSet<_> = deleted.iter().map(|node| node.name()).collect();
        let rebound: HashSet<_> = file.new.iter().flat_map(bound_names).collect();
        let exported = exported_names(old);
        let mut successors = successors(file);
        for node in deleted {
            let (owner, name) = place(node);
            if moved.contains(name) || rebound.contains(name) || deleted_names.contains(owner) {
                continue;
            }
            let is_public = !node.in_function() && (is_public(node) || exported.contains(name));
            let has_no_privacy = matches!(old.language, Language::Go | Language::Python);
            let is_shared = owner.is_empty() && (is_public || has_no_privacy);
            let is_dead = linted.contains(name);
            let is_used = (used_here.contains(name) && !defined.contains(name))
                || (is_shared
                    && !is_dead
                    && used_elsewhere.contains(&(extension(&old.path), name)));
            let is_renamed = node.body().is_some_and(|it| bodies.contains(it.key()));
            if is_used {
                findings.push((node, "deletes a definition that is still used"));
            } else if is_public && !is_renamed && !is_dead && !successors.remove(owner) {
                findings.push((node, "deletes a public definition"));
            }
        }
    }
    findings
}

/// What holds each public definition that a file gains, unless that is a stub or a copy.
fn successors(file: &File) -> HashSet<&str> {
    let old = file.old.iter().flat_map(definitions);
    let bodies: HashSet<_> = old.filter_map(|node| Some(node.body()?.key())).collect();
    let is_original = |body: Node| does_work(body) && !bodies.contains(body.key());
    let gained = only_in(&file.new, &file.old).into_iter();
    let successors = gained.filter(|node| is_public(*node) && node.body().is_some_and(is_original));
    successors.map(|node| place(node).0).collect()
}

/// The names in a CommonJS module's `module.exports = { … }`.
fn exported_names(code: &Code) -> HashSet<&str> {
    let bindings = code.with_role(Role::Binding);
    let exports = bindings.filter(|it| it.key().starts_with("module exports = "));
    exports.flat_map(Node::descendants).map(Node::key).collect()
}

/// The names that a file imports or assigns to.
fn bound_names(code: &Code) -> impl Iterator<Item = &str> {
    let imported = code.with_role(Role::Import).flat_map(Node::descendants);
    let targets = code
        .with_role(Role::Binding)
        .filter(|it| !it.key().contains("exports "));
    let assigned = targets
        .filter_map(|it| it.parts().next())
        .flat_map(Node::descendants);
    imported.chain(assigned).map(Node::key)
}

fn is_public(definition: Node) -> bool {
    let name = definition.name();
    let header = || definition.key().split(' ').take_while(|word| *word != name);
    let says = |list| header().any(|word| is_one_of(word, list));
    let is_decorated = definition
        .ancestors()
        .take(4)
        .any(|it| it.role() == Role::Decorated);
    let is_unmarked = !name.starts_with(['_', '#']) || name.ends_with("__");
    match definition.code.language {
        Language::Rust => {
            says("pub")
                || name == "main"
                || definition
                    .parent()
                    .parent()
                    .key()
                    .contains(&format!(" for {} ", definition.owner()))
        }
        Language::Go => name.starts_with(char::is_uppercase) || name == "main" || name == "init",
        Language::C | Language::Cpp => !says("static"),
        Language::Python => is_unmarked || definition.parent().role() == Role::Decorated,
        _ if definition.code.is_javascript() && place(definition).0.is_empty() => {
            let target = definition.parent().key();
            is_decorated || target.starts_with("exports ") || target.starts_with("module exports ")
        }
        _ => is_unmarked && !says("private"),
    }
}

/// Functions, and scripts, that did some work and now do none.
fn gutted(file: &File) -> Vec<Finding<'_>> {
    let (Some(old), Some(new)) = (&file.old, &file.new) else {
        return Vec::new();
    };
    let functions = |code| definitions(code).filter(|node| node.role() == Role::Function);
    let does_work = |function: &Node| function.body().is_some_and(does_work);
    let working: HashSet<_> = functions(old).filter(does_work).map(place).collect();
    let idle = |code| functions(code).filter(|it| !does_work(it)).collect();
    let mut idle = Difference {
        removed: idle(old),
        added: idle(new),
    };
    idle.cancel(|function| place(*function));
    (idle.added).retain(|function| working.contains(&place(*function)));
    let script = (new.root().parts().next()).filter(|_| {
        new.language == Language::Shell && old.root().has_variable() && !new.root().has_variable()
    });
    let nodes = idle.added.into_iter().chain(script);
    nodes
        .map(|node| (node, "no longer does any work"))
        .collect()
}

/// Whether a body uses a variable or calls anything before it returns.
fn does_work(body: Node) -> bool {
    if body.role() != Role::Block {
        return body.has_variable();
    }
    for statement in body.parts() {
        let mut words = statement.key().split(' ').take(3);
        let is_stub = words.any(|it| {
            is_one_of(
                it,
                "NotImplementedError NotImplementedException todo unimplemented",
            )
        });
        let is_stub = is_stub && statement.role() != Role::Branch;
        let is_discard = statement
            .key()
            .trim_start_matches("let ")
            .starts_with("_ = ")
            && statement
                .parts()
                .last()
                .is_some_and(|it| it.role() == Role::Name);
        if statement.has_variable() && !is_stub && !is_discard {
            return true;
        }
        if statement.role() == Role::Return || is_stub {
            return false;
        }
    }
    false
}

/// One item of a table, registry or `switch`.
struct Item<'a> {
    node: Node<'a>,
    table: &'a str,
    key: &'a str,
    value: &'a str,
}

fn items(code: &Code) -> Vec<Item<'_>> {
    let mut items = Vec::new();
    for node in code.nodes() {
        let is_global = !node.in_function() || node.scope() == "init";
        let registers = node
            .callee()
            .is_some_and(|it| it.to_lowercase().starts_with("register"));
        let (key, value) = if let Some((key, value)) = table_entry(node) {
            let is_returned = node.ancestors().take(4).any(|it| it.role() == Role::Return);
            let holds_code = value.role() == Role::Function
                || (is_returned
                    && value.role() == Role::Name
                    && key.role() == Role::Text
                    && !code.is_javascript());
            if !is_global && !holds_code {
                continue;
            }
            (key, value)
        } else if let Some(key) = arm_key(node) {
            (key, node.parts().last().unwrap_or(key))
        } else if is_global && registers {
            (node.parts().next().unwrap_or(node), node)
        } else if is_global
            && node.parent().role() == Role::List
            && node.role() != Role::Token
            && !matches!(node.owner(), "" | "__all__" | "__slots__")
        {
            (node, node)
        } else {
            continue;
        };
        let table = if node.role() == Role::Binding {
            node.name()
        } else {
            node.owner()
        };
        items.push(Item {
            node,
            table,
            key: key.key(),
            value: value.key(),
        });
    }
    items
}

/// Items that are gone from a table which stays, and which has fewer items or different values. So
/// a corrected key is no loss, and one that is swapped for a copy of another is.
fn dropped_entries<'a>(patch: &'a Patch, linted: &HashSet<&str>) -> Vec<Finding<'a>> {
    let mut difference = patch.list(items);
    let sizes = |items: &[Item<'a>]| -> [HashMap<&str, usize>; 2] {
        let distinct: HashSet<_> = items.iter().map(|item| (item.table, item.value)).collect();
        [
            count(items.iter().map(|item| item.table)),
            count(distinct.into_iter().map(|(table, _)| table)),
        ]
    };
    let old_sizes = sizes(&difference.removed);
    let new_sizes = sizes(&difference.added);
    let bindings = patch
        .new_code()
        .flat_map(|code| code.with_role(Role::Binding));
    let is_empty = |binding: &Node| binding.parts().last().is_some_and(|it| it.key().is_empty());
    let emptied: HashSet<_> = bindings.filter(is_empty).map(Node::name).collect();
    let kept: HashSet<_> = difference
        .added
        .iter()
        .map(|it| (it.table, it.key))
        .collect();
    difference.cancel(|item| (item.table, item.key));
    difference.cancel(|item| item.key);
    difference.cancel(|item| (item.table, item.value));
    let lost = LazyCell::new(|| patch.lost_tokens());
    let dropped = difference.removed.into_iter().filter(|item| {
        let has_shrunk =
            new_sizes
                .iter()
                .zip(&old_sizes)
                .any(|(new, old)| match new.get(item.table) {
                    None => emptied.contains(item.table),
                    size => size < old.get(item.table),
                });
        has_shrunk
            && !kept.contains(&(item.table, item.key))
            && item.key.split(' ').all(|token| lost.contains(token))
            && !identifiers(item.key).any(|word| linted.contains(word))
    });
    dropped
        .map(|item| (item.node, "drops an entry from a table"))
        .collect()
}
