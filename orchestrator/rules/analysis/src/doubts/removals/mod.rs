//! Behaviour that a patch removes, with nothing put in its place.

mod bodies;
mod broken;
mod calls;
mod definitions;
mod entries;
mod files;
mod moves;

pub use self::files::of_unparsed_files;
pub use self::moves::moved_away;
use super::Finding;
use super::patch::Patch;
use super::repository::Repository;
use std::collections::HashSet;

/// What linters say of code that should go.
const LINTS: [&str; 10] = [
    "unused",
    "never used",
    "never constructed",
    "not used",
    "dead code",
    "dead_code",
    "unreachable",
    "duplicate",
    "no effect",
    "never read",
];

pub fn find<'a>(patch: &'a Patch, repository: &Repository) -> Vec<Finding<'a>> {
    let lints = repository.failure.lines().filter(|line| is_lint(line));
    let linted: HashSet<_> = lints.flat_map(identifiers).collect();
    let mut findings = definitions::deleted(patch, repository, &linted);
    findings.extend(patch.files.iter().flat_map(bodies::gutted));
    findings.extend(entries::dropped(patch, &linted));
    findings.extend(broken::deleted(patch));
    findings.extend(calls::removed(patch, repository.failure, &linted));
    // An emptied file is one doubt, not one for each thing in it.
    let emptied = files::emptied(patch, &linted);
    findings.retain(|(node, _)| emptied.iter().all(|it| it.code.path != node.code.path));
    let files = emptied.into_iter().map(|node| (node, files::DELETED));
    files.chain(findings).collect()
}

fn is_lint(line: &str) -> bool {
    let line = line.to_lowercase();
    LINTS.iter().any(|lint| line.contains(lint))
}

fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty())
}
