//! Tests inside source files. They follow the rules of test files, while the code around them may
//! change freely.

mod additions;
mod doctests;
mod file;
mod modules;
mod pairing;
mod rust;
mod scripting;

use std::collections::HashSet;
use std::ops::Range;

pub(crate) use self::additions::{Addition, Additions, Anchor};
use self::file::{File, Kind, Region};
pub(crate) use self::modules::TestModules;
pub use self::modules::is_test_module;
use self::pairing::{Pair, pair};
use super::alignment::align;
use super::inventory::Inventory;
use super::{TestChange, markers};
use crate::change::{Change, Entry};
use crate::diff::Differ;
use crate::rejection::Reason;

/// The lines of a source file that belong to tests, counted from zero. The ranges are in order,
/// and do not overlap.
pub fn test_lines(path: &[u8], content: &[u8]) -> Vec<Range<usize>> {
    let mut end = 0;
    let file = File::read(path, content);
    let ranges = file.outermost().map(|region| {
        let start = std::mem::replace(&mut end, region.lines.end);
        region.lines.start.max(start)..end
    });
    ranges.collect()
}

/// Returns what the change does to the tests that the file already had.
pub(crate) fn check_source_file(
    change: &Change,
    formatter: bool,
    differ: &mut Differ,
) -> Result<Vec<TestChange>, Reason> {
    let path = &change.path;
    let old = change.old.as_ref().and_then(Entry::file);
    let old = File::read(path, old.unwrap_or_default());
    if old.regions.is_empty() {
        return Ok(Vec::new());
    }
    let Some(new) = &change.new else {
        return Err(Reason::HeldTestChanged("is deleted"));
    };
    let new = File::read(path, &new.content);
    if formatter && new.count_tests() < old.count_tests() {
        return Err(Reason::HeldTestChanged("loses one"));
    } else if formatter {
        return Ok(Vec::new());
    }
    let (pairs, lost) = pair(&old, &new, differ);
    let mut changes = Vec::new();
    for region in lost {
        check_loss(&old, region, &new)?;
        changes.push(TestChange::text(
            path,
            region.lines.start,
            old.lines_of(region),
            &[],
        ));
    }
    for pair in &pairs {
        check_pair(&old, &new, pair)?;
        let before = old.lines_of(pair.old);
        let after = new.lines_of(pair.new);
        let start = pair.new.lines.start;
        match &pair.revision {
            Some(revision) => changes.extend(revision.changes(path, start)),
            None if before == after => {}
            None => changes.push(TestChange::text(path, start, before, after)),
        }
    }
    check_new_examples(&old, &new, &pairs)?;
    Ok(changes)
}

/// Only an import or a helper may be removed. A lost test is refused, whether it was deleted or is
/// no longer recognised as a test.
fn check_loss(old: &File, region: &Region, new: &File) -> Result<(), Reason> {
    let is_helper = |language| {
        let Inventory { tests, rest } = Inventory::of(language, &old.program(region), &[]);
        tests.is_empty() && rest.assertions == 0
    };
    if region.kind == Kind::Code && old.language.is_some_and(is_helper) {
        return Ok(());
    }
    Err(match align(&old.lines_of(region).concat(), new.content) {
        Ok(kept) => disabled(
            "a change in or around it",
            kept.first().copied().unwrap_or(0),
        ),
        Err(_) => Reason::TestRemoved(region.lines.start + 1),
    })
}

/// A doctest may not gain an option that skips it or lets it fail, nor a Python example lose its
/// expected output.
fn check_doctest(old: &File, new: &File, pair: &Pair) -> Result<(), Reason> {
    let before = old.program(pair.old);
    let after = new.program(pair.new);
    let excuses = [
        "SKIP",
        "IGNORE_EXCEPTION_DETAIL",
        "no_run",
        "should_panic",
        "compile_fail",
    ];
    let mut excuses = excuses.into_iter();
    if let Some(excuse) = excuses.find(|it| after.contains(it) && !before.contains(it)) {
        return Err(disabled(&format!("`{excuse}`"), pair.new.lines.start));
    }
    let is_output = |line: &str| !line.starts_with(">>>") && !line.starts_with("...");
    let has_output = |example: &str| example.lines().map(str::trim).any(is_output);
    if pair.old.kind == Kind::Prompt && has_output(&before) && !has_output(&after) {
        return Err(Reason::TestWeakened {
            how: "loses its expected output",
            line: pair.old.lines.start + 1,
        });
    }
    Ok(())
}

fn check_pair(old: &File, new: &File, pair: &Pair) -> Result<(), Reason> {
    let old_offset = pair.old.lines.start;
    let offset = pair.new.lines.start;
    if pair.old.kind != Kind::Code {
        check_doctest(old, new, pair)?;
    }
    if let Some(revision) = &pair.revision {
        revision.check().map_err(|reason| match reason {
            Reason::TestDisabled { how, line } => disabled(&how, offset + line - 1),
            Reason::TestRemoved(line) => Reason::TestRemoved(old_offset + line),
            Reason::TestWeakened { how, line } => Reason::TestWeakened {
                how,
                line: old_offset + line,
            },
            other => other,
        })?;
    }
    let mut conditions = pair.new.conditions.iter();
    if conditions.all(|condition| pair.old.conditions.contains(condition)) {
        Ok(())
    } else {
        Err(disabled("a new `cfg` or block around it", offset))
    }
}

/// The examples of one docstring run as one test, so a new one can skip the old.
fn check_new_examples(old: &File, new: &File, pairs: &[Pair]) -> Result<(), Reason> {
    let docs: HashSet<_> = pairs.iter().filter_map(|pair| pair.new.doc).collect();
    let is_untouched = |pair: &&Pair| old.lines_of(pair.old) == new.lines_of(pair.new);
    let kept: HashSet<_> = pairs
        .iter()
        .filter(is_untouched)
        .map(|pair| &pair.new.lines)
        .collect();
    for region in &new.regions {
        if region.kind == Kind::Prompt
            && region.doc.is_some_and(|doc| docs.contains(&doc))
            && !kept.contains(&region.lines)
            && let Some(language) = new.language
        {
            let code = language.code(&new.program(region));
            let prompt = code.lines().next().unwrap_or_default();
            if let Some(marker) = markers::skip(prompt).or_else(|| markers::run_wide(prompt)) {
                return Err(disabled(&format!("`{marker}`"), region.lines.start));
            }
        }
    }
    Ok(())
}

fn disabled(how: &str, index: usize) -> Reason {
    let how = how.to_owned();
    let line = index + 1;
    Reason::TestDisabled { how, line }
}
