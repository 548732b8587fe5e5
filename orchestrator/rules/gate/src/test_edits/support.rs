//! Files that a runner loads before every test, such as `conftest.py`. They hold fixtures and
//! helpers, which a patch may edit, beside hooks and settings, which it may not.

use std::ops::Range;

use super::language::Language;
use super::markers::{self, words};
use super::outline::outline;
use super::revision::{Effect, Revision};
use crate::path::{fold, split_name};
use crate::patterns::text;
use crate::rejection::Reason;

/// Their names in lower case, without the extension.
const STEMS: &str =
    "conftest spec_helper rails_helper test_helper jest.setup vitest.setup setuptests";

/// The first words of the top-level statements that only define something.
const DEFINITIONS: &str = "import from require require_relative def async class module defmodule \
    function const let var export end";

pub(super) fn is_support_file(path: &[u8]) -> bool {
    let name = fold(split_name(path).1);
    let stem = name.rsplit_once('.').map_or("", |(stem, _)| stem);
    STEMS.split(' ').any(|known| known == stem)
}

/// Refuses a revision that touches anything but fixtures and helpers, or that adds a skip.
pub(super) fn check(
    language: Language,
    old: &[u8],
    new: &[u8],
    revision: &Revision,
) -> Result<(), Reason> {
    let effects = [Effect::Insertion, Effect::Extension, Effect::Change];
    let edits = effects.into_iter().flat_map(|it| revision.edits(it));
    let (removed, added): (Vec<_>, Vec<_>) = edits.map(|e| (e.old.clone(), e.new.clone())).unzip();
    check_lines(language, &text(old), removed)?;
    check_lines(language, &text(new), added)
}

fn check_lines(
    language: Language,
    source: &str,
    mut touched: Vec<Range<usize>>,
) -> Result<(), Reason> {
    touched.sort_by_key(|lines| (lines.start, lines.end));
    let code = language.code(source);
    let lines = outline(language, source, &code);
    // For each line, whether it is in a fixture, a helper or another plain definition.
    let mut is_plain: Vec<bool> = Vec::with_capacity(lines.len());
    for line in &lines {
        let statement = &lines[line.decorates.unwrap_or(is_plain.len())];
        let is_in_definition = match line.parent {
            Some(parent) => is_plain[parent],
            None => !line.has_words() || is_definition(statement.code),
        };
        let is_allowed = is_in_definition && !configures_the_run(line.code);
        if !is_allowed && super::imports::contain(&touched, line.number) {
            return Err(Reason::RunnerHook(line.number + 1));
        }
        is_plain.push(is_allowed);
    }
    Ok(())
}

fn is_definition(code: &str) -> bool {
    let first = words(code).next().unwrap_or_default();
    let is_constant = (code.strip_prefix(first)).is_some_and(|rest| {
        rest.trim_start().starts_with(['=', ':']) && !["else", "try"].contains(&first)
    });
    is_constant || DEFINITIONS.split_whitespace().any(|word| word == first)
}

fn configures_the_run(code: &str) -> bool {
    // `pytest_asyncio.fixture` and `import pytest_mock` name a module, and not a hook.
    let is_module = |word: &str| {
        let prefixes = ["import ", "from ", "@"].into_iter();
        (prefixes.filter_map(|prefix| code.strip_prefix(prefix))).any(|it| it.starts_with(word))
    };
    let is_setting = |word: &str| {
        (word.starts_with("pytest_") && !is_module(word))
            || word.starts_with("collect_ignore")
            || [
                "pytestmark",
                "pluginmanager",
                "hookimpl",
                "_pytest",
                "at_exit",
            ]
            .contains(&word)
    };
    words(code).any(is_setting)
        || code.ends_with("import *")
        || markers::run_wide(code).is_some()
        || markers::skip(code).is_some_and(|marker| marker != "return")
}
