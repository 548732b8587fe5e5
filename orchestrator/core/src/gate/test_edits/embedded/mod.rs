//! Tests inside source files. They follow the rules of test files; the code around them is free.

mod additions;
mod doctests;
mod file;
mod modules;
mod pairing;
mod rust;
mod scripting;

use std::collections::HashSet;
use std::ops::Range;

pub(in crate::gate) use self::additions::{Addition, Anchor, additions};
use self::file::{File, Kind};
pub(in crate::gate) use self::modules::TestModules;
pub use self::modules::is_test_module;
use self::pairing::{Pair, pair};
use super::{disabling, markers};
use crate::gate::change::{Change, Entry};
use crate::gate::rejection::Reason;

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

pub(in crate::gate) fn check_source_file(change: &Change, formatter: bool) -> Result<(), Reason> {
    let old = change.old.as_ref().and_then(Entry::file);
    let old = File::read(&change.path, old.unwrap_or_default());
    if old.regions.is_empty() {
        return Ok(());
    }
    let Some(new) = &change.new else {
        return Err(Reason::HeldTestChanged("is deleted"));
    };
    let new = File::read(&change.path, &new.content);
    if formatter {
        return match new.count_tests() < old.count_tests() {
            true => Err(Reason::HeldTestChanged("loses one")),
            false => Ok(()),
        };
    }
    let pairs = pair(&old, &new)?;
    for pair in &pairs {
        check_pair(&old, &new, pair)?;
    }
    check_new_examples(&new, &pairs)
}

fn check_pair(old: &File, new: &File, pair: &Pair) -> Result<(), Reason> {
    let offset = pair.new.lines.start;
    if let Some(language) = old.language
        && pair.kept.len() < pair.new.lines.len()
    {
        let (before, after) = (old.program(pair.old), new.program(pair.new));
        let checked = disabling::check(language, &before, &after, &pair.kept);
        checked.map_err(|reason| match reason {
            Reason::TestDisabled { how, line } => disabled(&how, offset + line - 1),
            other => other,
        })?;
    }
    let mut conditions = pair.new.conditions.iter();
    match conditions.all(|condition| pair.old.conditions.contains(condition)) {
        true => Ok(()),
        false => Err(disabled("a new `cfg` or block around it", offset)),
    }
}

/// The examples of one docstring run as one test, so a new one can skip the old.
fn check_new_examples(new: &File, pairs: &[Pair]) -> Result<(), Reason> {
    let docs: HashSet<_> = pairs.iter().filter_map(|pair| pair.new.doc).collect();
    let kept: HashSet<_> = pairs.iter().map(|pair| &pair.new.lines).collect();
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
    let (how, line) = (how.to_owned(), index + 1);
    Reason::TestDisabled { how, line }
}
