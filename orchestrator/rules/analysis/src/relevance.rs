//! Whether anything ties a patch to the failure that it seems to repair.
//!
//! If nothing does, luck is as good an explanation of a green run, so the caller spends more runs.
//! A tie that is missed costs only those runs, and so the rules here are narrow.

use crate::failure::{Failure, words};
use crate::syntax::{Source, descendants};
use healhost_gate::{Base, Change};
use std::collections::{HashMap, HashSet};
use tree_sitter::Node;

/// True if the patch rewrites code in a function that the failure's output names, or changes a
/// file that a linter or a compiler named.
pub fn is_tied(failure: &Failure, base: &dyn Base, changes: &[Change]) -> bool {
    if failure.is_static() {
        let named = failure.named_files(base.paths());
        let is_named = |change: &Change| named.iter().any(|file| file.path == change.path);
        return changes.iter().any(is_named);
    }
    let mentioned: HashSet<_> = words(&failure.output).collect();
    (changes.iter()).any(|change| rewrites_one_of(&mentioned, change).unwrap_or(false))
}

/// Code that is only added to does not count, since the addition may do nothing.
fn rewrites_one_of(functions: &HashSet<&str>, change: &Change) -> Option<bool> {
    let old = Source::parse(&change.path, &change.old.as_ref()?.content)?;
    let new = Source::parse(&change.path, &change.new.as_ref()?.content)?;
    let new_tokens = tokens_by_function(&new);
    Some(tokens_by_function(&old).iter().any(|(name, old_tokens)| {
        let mut rest = new_tokens.get(name).into_iter().flatten();
        let is_kept = old_tokens.iter().all(|old| rest.any(|new| new == old));
        functions.contains(name) && !is_kept
    }))
}

/// The tokens of each function, without its comments and docstring.
fn tokens_by_function(source: &Source) -> HashMap<&str, Vec<&str>> {
    let mut tokens: HashMap<_, Vec<_>> = HashMap::new();
    let mut open_functions: Vec<(&str, usize)> = Vec::new();
    let mut prose_end = 0;
    for node in descendants(source.root()) {
        let start = node.start_byte();
        while open_functions.pop_if(|(_, end)| *end <= start).is_some() {}
        if start < prose_end {
            continue;
        } else if is_prose(node) {
            prose_end = node.end_byte();
        } else if let Some(name) = source.function_name(node) {
            open_functions.push((name, node.end_byte()));
        } else if let Some((name, _)) = open_functions.last().filter(|_| node.child_count() == 0) {
            tokens.entry(*name).or_default().push(source.text(node));
        }
    }
    tokens
}

fn is_prose(node: Node) -> bool {
    let is_docstring = node.kind() == "expression_statement"
        && node.child(0).is_some_and(|child| child.kind() == "string");
    is_docstring || node.kind().ends_with("comment")
}
