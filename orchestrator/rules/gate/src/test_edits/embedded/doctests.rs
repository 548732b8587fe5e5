//! Finds the examples that rustdoc and Python's `doctest` run.
//!
//! Both searches add to `regions`, and return the lines of each doc comment or docstring.

use std::ops::Range;

use super::file::{Kind, Region, Source};
use super::rust::Items;
use crate::test_edits::language::{Language, Span};
use crate::test_edits::markers::words;

/// Words after a fence that leave the block a Rust doctest.
const RUST_TAGS: &[&str] = &[
    "no_run",
    "should_panic",
    "compile_fail",
    "test_harness",
    "standalone_crate",
];

pub(super) fn rust(source: &Source, items: &Items, regions: &mut Vec<Region>) -> Vec<Range<usize>> {
    let mut docs: Vec<Range<usize>> = Vec::new();
    for (span, bytes) in Language::Rust.spans(source.text) {
        let text = &source.text[bytes.clone()];
        let is_doc = ["///", "//!", "/**", "/*!"]
            .iter()
            .any(|mark| text.starts_with(mark));
        if span != Span::Comment || !is_doc || text.starts_with("////") {
            continue;
        }
        match docs.last_mut() {
            Some(doc) if continues(source, doc, &bytes) => doc.end = bytes.end,
            _ => docs.push(bytes),
        }
    }
    for (doc, bytes) in docs.iter().enumerate() {
        let text = &source.text[bytes.clone()];
        let first = source.lines(bytes).start;
        let fences = fences(text);
        if fences.is_empty() {
            continue;
        }
        let is_outer = text.starts_with("///") || text.starts_with("/**");
        let limit = docs
            .get(doc + 1)
            .map_or(source.code.len(), |next| next.start);
        let item = bytes.end + item_start(&source.code[bytes.end..limit]);
        let conditions = if is_outer {
            items.conditions_at(item)
        } else {
            Vec::new()
        };
        regions.extend(fences.into_iter().map(|lines| Region {
            conditions: conditions.clone(),
            doc: Some(doc),
            stands_alone: text.starts_with("//"),
            ..Region::new(Kind::Fence, first + lines.start..first + lines.end)
        }));
    }
    docs.iter().map(|bytes| source.lines(bytes)).collect()
}

fn continues(source: &Source, doc: &Range<usize>, next: &Range<usize>) -> bool {
    let mark = |bytes: &Range<usize>| source.text.get(bytes.start..bytes.start + 3);
    mark(doc) == mark(next) && source.code[doc.end..next.start].trim().is_empty()
}

/// The offset of the first word that is not part of an attribute.
fn item_start(code: &str) -> usize {
    let mut depth = 0_usize;
    let start = code.find(|c: char| {
        depth = (depth + usize::from(c == '[')).saturating_sub(usize::from(c == ']'));
        depth == 0 && c.is_alphabetic()
    });
    start.unwrap_or(code.len())
}

/// The lines of each code block that is compiled.
fn fences(doc: &str) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    let mut open = None;
    for (index, line) in doc.lines().enumerate() {
        let line = prose(line).trim();
        let mark = if line.starts_with('~') { '~' } else { '`' };
        let (fence, tags) = line.split_at(line.len() - line.trim_start_matches(mark).len());
        match open {
            None if fence.len() >= 3 && !tags.contains('`') => {
                open = Some((index, fence, is_compiled(tags)))
            }
            Some((start, opening, is_test)) if fence.starts_with(opening) && tags.is_empty() => {
                found.extend(is_test.then_some(start..index + 1));
                open = None;
            }
            _ => {}
        }
    }
    if let Some((start, _, true)) = open {
        found.push(start..doc.lines().count());
    }
    found
}

fn is_compiled(tags: &str) -> bool {
    let is_rust =
        |tag: &str| RUST_TAGS.contains(&tag) || tag.starts_with("edition") || tag.starts_with("E0");
    let has = |name| words(tags).any(|tag| tag == name);
    // `ignore-wasm32` and the like skip it on other targets only.
    let is_ignored = has("ignore") && !tags.contains("ignore-");
    !is_ignored && (has("rust") || has("ignore") || words(tags).all(is_rust))
}

/// A doc comment's line without its mark.
fn prose(line: &str) -> &str {
    let mut marks = ["///", "//!", "/**", "/*!", "* "].iter();
    marks
        .find_map(|mark| line.trim_start().strip_prefix(mark))
        .unwrap_or(line)
}

/// A line of a doctest as it is compiled, hidden or not.
pub(super) fn rust_code(line: &str) -> String {
    let line = prose(line);
    format!(
        "{}\n",
        line.trim_start()
            .strip_prefix('#')
            .filter(|rest| rest.starts_with(' '))
            .unwrap_or(line)
    )
}

pub(super) fn python(source: &Source, regions: &mut Vec<Region>) -> Vec<Range<usize>> {
    let mut docs = Vec::new();
    for bytes in docstrings(source) {
        let lines = source.lines(&bytes);
        let mut is_open = false;
        let text = source.text[bytes].trim_matches(['"', '\'']);
        for (index, line) in lines.clone().zip(text.split('\n').map(str::trim)) {
            if line.starts_with(">>>") {
                let region = Region::new(Kind::Prompt, index..index);
                regions.push(Region {
                    doc: Some(docs.len()),
                    ..region
                });
            }
            is_open = line.starts_with(">>>") || (is_open && !line.is_empty());
            if let Some(example) = regions.last_mut().filter(|_| is_open) {
                example.lines.end = index + 1;
                example.stands_alone &= index != lines.start && index + 1 != lines.end;
            }
        }
        docs.push(lines);
    }
    docs
}

/// The strings that come first in the file, in a class or in a function.
fn docstrings(source: &Source) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    let mut at = 0;
    let mut depth = 0_usize;
    let mut in_header = false;
    let mut is_first = true;
    let strings = Language::Python
        .spans(source.text)
        .filter(|(span, _)| *span == Span::String);
    for (_, bytes) in strings {
        let code = &source.code[at..bytes.start];
        let code = code.strip_suffix(['r', 'R', 'u', 'U']).unwrap_or(code);
        for token in code.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_') {
            if token.trim().is_empty() {
                continue;
            }
            depth += usize::from(token.ends_with(['(', '[', '{']));
            depth = depth.saturating_sub(usize::from(token.ends_with([')', ']', '}'])));
            is_first = in_header && depth == 0 && token.ends_with(':');
            in_header = !is_first && (in_header || matches!(token.trim_end(), "def" | "class"));
        }
        at = bytes.end;
        found.extend(std::mem::take(&mut is_first).then_some(bytes));
    }
    found
}
