//! A file that Git LFS tracks must stay a pointer: no filter runs when the commit is built.

use std::collections::HashMap;

use super::change::{Base, Change, Entry, holds};
use super::path::directories;
use super::patterns::{GitPatterns, text};
use super::rejection::{Reason, Rejection};
use crate::lfs_pointer::Pointer;

/// Returns the changed files that are pointers.
pub(super) fn check(
    base: &dyn Base,
    changes: &[Change],
) -> Result<Vec<(Vec<u8>, Pointer)>, Rejection> {
    let mut attributes = HashMap::new();
    let mut pointers = Vec::new();
    for Change { path, new, .. } in changes {
        let Some(content) = new.as_ref().and_then(Entry::file) else {
            continue;
        };
        let tracked = directories(path).rev().find_map(|directory| {
            attributes
                .entry(directory)
                .or_insert_with(|| lfs_patterns(base, changes, directory))
                .as_ref()?
                .decide(&path[directory.len()..], false)
        });
        // An empty file is its own pointer.
        if tracked == Some(true) && !content.is_empty() {
            let pointer =
                Pointer::parse(content).ok_or_else(|| Rejection::at(path, Reason::Lfs))?;
            pointers.push((path.clone(), pointer));
        }
    }
    Ok(pointers)
}

/// The `filter` lines of a directory's `.gitattributes`, as it is after the patch.
fn lfs_patterns(base: &dyn Base, changes: &[Change], directory: &[u8]) -> Option<GitPatterns> {
    let path = [directory, b".gitattributes"].concat();
    let entry = match changes.iter().find(|change| change.path == path) {
        Some(change) => change.new.clone()?,
        None if holds(base.paths(), &path) => base.read(&path)?,
        None => return None,
    };
    let content = text(entry.file()?);
    Some(GitPatterns::new(content.lines().filter_map(filter_pattern)))
}

/// A line's pattern, negated if the line gives its files a filter other than LFS, or none.
fn filter_pattern(line: &str) -> Option<String> {
    let line = line.trim_start();
    let (pattern, attributes) = match line.strip_prefix('"') {
        Some(quoted) => quoted.split_once('"')?,
        None => line.split_once(char::is_whitespace)?,
    };
    let filter = attributes.split_whitespace().rfind(|attribute| {
        attribute.trim_start_matches(['-', '!']).split('=').next() == Some("filter")
    })?;
    let negation = if filter == "filter=lfs" { "" } else { "!" };
    // `git lfs track` writes a space as a character class, which the matcher lacks.
    let pattern = pattern.replace("[[:space:]]", "[ \t]");
    (!pattern.starts_with(['#', '!'])).then(|| format!("{negation}{pattern}"))
}
