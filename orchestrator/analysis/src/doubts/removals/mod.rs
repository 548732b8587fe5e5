//! Behaviour that a patch removes, with nothing put in its place.

mod bodies;
mod definitions;
mod entries;
mod files;

pub use self::files::of_unparsed_files;
use super::Finding;
use super::patch::Patch;
use super::repository::Repository;
use std::collections::HashSet;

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
    let mut findings = definitions::deleted(patch, repository, &linted);
    findings.extend(patch.files.iter().flat_map(bodies::gutted));
    findings.extend(entries::dropped(patch, &linted));
    // An emptied file is one doubt, not one for each thing in it.
    let emptied = files::emptied(patch, &linted);
    findings.retain(|(node, _)| emptied.iter().all(|it| it.code.path != node.code.path));
    let files = emptied.into_iter().map(|node| (node, files::DELETED));
    files.chain(findings).collect()
}

fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty())
}
