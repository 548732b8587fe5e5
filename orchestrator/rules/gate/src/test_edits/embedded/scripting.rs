//! Finds test functions in Python source, and Vitest's blocks in JavaScript.

use std::ops::Range;

use super::file::{Kind, Region, Source};
use crate::test_edits::markers::words;

/// Top-level `TestCase` classes, and top-level `test_` functions that assert. Without an assertion,
/// a name such as `test_connection` is more likely part of the program.
pub(super) fn python(source: &Source) -> Vec<Region> {
    let lines: Vec<&str> = source.code.lines().collect();
    let mut statements: Vec<Range<usize>> = Vec::new();
    let mut is_decorated = false;
    for (index, (code, text)) in lines.iter().zip(source.text.lines()).enumerate() {
        // The last line of a long string holds no code.
        if code.trim().is_empty() && !text.trim_end().ends_with(['"', '\'']) {
            continue;
        }
        let is_flush = code.starts_with(|c: char| !c.is_whitespace() && !")]}".contains(c));
        match statements.last_mut() {
            Some(last) if is_decorated || !is_flush => last.end = index + 1,
            _ => statements.push(index..index + 1),
        }
        if is_flush {
            is_decorated = code.starts_with('@');
        }
    }
    statements.retain(|statement| is_python_test(&lines[statement.clone()]));
    statements.into_iter().map(top_level).collect()
}

fn is_python_test(lines: &[&str]) -> bool {
    let lines = || lines.iter().copied();
    let is_case = |line: &str| line.starts_with("class ") && line.contains("TestCase)");
    let is_method = |line: &str| bare(line.trim_start()).starts_with("def test");
    let is_function = |line: &str| bare(line).starts_with("def test_");
    let asserts = |line: &str| words(line).any(|word| word == "assert" || word == "raises");
    (lines().any(is_case) && lines().any(is_method))
        || (lines().any(is_function) && lines().any(asserts))
}

fn bare(line: &str) -> &str {
    line.strip_prefix("async ").unwrap_or(line)
}

/// Top-level `if (import.meta.vitest) { … }` blocks.
pub(super) fn vitest(source: &Source) -> Vec<Region> {
    let mut regions = Vec::new();
    let mut start = None;
    let mut depth = 0_usize;
    for (index, line) in source.code.lines().enumerate() {
        if depth == 0 && line.starts_with("if") && line.contains("(import.meta.vitest) {") {
            start = Some(index);
        }
        depth = (depth + line.matches('{').count()).saturating_sub(line.matches('}').count());
        if depth == 0 && line.contains('}') {
            regions.extend(start.take().map(|start| top_level(start..index + 1)));
        }
    }
    regions
}

fn top_level(lines: Range<usize>) -> Region {
    Region {
        is_top_level: true,
        ..Region::new(Kind::Code, lines)
    }
}
