//! Functions, methods and classes that are deleted.

use super::bodies::does_work;
use super::identifiers;
use crate::doubts::Finding;
use crate::doubts::code::{Code, Node};
use crate::doubts::patch::{File, Patch};
use crate::doubts::repository::{Repository, extension};
use crate::doubts::roles::{Role, is_one_of};
use crate::syntax::Language;
use std::cell::LazyCell;
use std::collections::HashSet;

pub fn definitions(code: &Code) -> impl Iterator<Item = Node<'_>> {
    code.nodes().filter(|node| {
        matches!(node.role(), Role::Function | Role::Class)
            && !node.name().is_empty()
            && node.parent().role() != Role::Entry
    })
}

/// A function's or class's name, and that of what holds it.
pub fn place(definition: Node<'_>) -> (&str, &str) {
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

pub fn deleted<'a>(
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
        let provided: HashSet<_> = file.new.iter().flat_map(provided_names).collect();
        let derived: HashSet<_> = file.new.iter().flat_map(derived_traits).collect();
        let exported = exported_names(old);
        let mut successors = successors(file);
        for node in deleted {
            let (owner, name) = place(node);
            let is_provided = provided.contains(name)
                || implemented_trait(node).is_some_and(|it| derived.contains(it));
            if moved.contains(name) || is_provided || deleted_names.contains(owner) {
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
pub fn provided_names(code: &Code) -> impl Iterator<Item = &str> {
    let providers = code.nodes().filter_map(|node| match node.role() {
        Role::Import => Some(node),

        Role::Binding if !node.key().contains("exports ") => node.parts().next(),
        _ => None,
    });
    providers.flat_map(Node::descendants).map(Node::key)
}

fn derived_traits(code: &Code) -> impl Iterator<Item = &str> {
    let lists = code.nodes().filter(|node| node.callee() == Some("derive"));
    lists.flat_map(Node::parts).map(Node::key)
}

/// The trait that a Rust method belongs to.
fn implemented_trait(method: Node<'_>) -> Option<&str> {
    let block = method.parent().parent();
    let mut after = block.children().skip_while(|it| it.key() != "for");
    let is_trait_impl = block.key().starts_with("impl ") && after.next().is_some();
    let (head, _) = block.key().split_once(" for ").filter(|_| is_trait_impl)?;
    head.rsplit(' ').next()
}

fn is_public(definition: Node) -> bool {
    let name = definition.name();
    let parent = definition.parent();
    let header = || definition.key().split(' ').take_while(|word| *word != name);
    let says = |keyword| header().any(|word| word == keyword);
    let is_unmarked = !name.starts_with(['_', '#']) || name.ends_with("__");
    match definition.code.language {
        Language::Rust => says("pub") || name == "main" || implemented_trait(definition).is_some(),
        Language::Go => name.starts_with(char::is_uppercase) || is_one_of(name, "init main"),
        Language::C | Language::Cpp => !says("static"),
        // A decorator may register the function.
        Language::Python => is_unmarked || parent.role() == Role::Decorated,
        _ if definition.code.is_javascript() && place(definition).0.is_empty() => {
            let mut around = definition.ancestors().take(4);
            around.any(|it| it.role() == Role::Decorated)
                || parent
                    .key()
                    .trim_start_matches("module ")
                    .starts_with("exports ")
        }
        _ => is_unmarked && !says("private"),
    }
}
