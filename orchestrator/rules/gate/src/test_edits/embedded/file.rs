//! A source file, and where its tests are.

use std::cmp::Reverse;
use std::ops::Range;

use super::{doctests, rust, scripting};
use crate::patterns::text;
use crate::test_edits::language::Language;
use crate::test_edits::markers;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Code,
    /// A Rust doctest, with its fences.
    Fence,
    /// One example of a Python doctest, with the output that it expects.
    Prompt,
}

/// One test, or one item that exists only for tests.
pub(super) struct Region {
    pub kind: Kind,
    pub lines: Range<usize>,
    /// A hash of each `cfg` and block that could keep it from running.
    pub conditions: Vec<u64>,
    /// For a doctest, its index in [`File::docs`].
    pub doc: Option<usize>,
    /// Nothing else is on its lines.
    pub stands_alone: bool,
    pub is_top_level: bool,
}

impl Region {
    pub fn new(kind: Kind, lines: Range<usize>) -> Region {
        Region {
            kind,
            lines,
            conditions: Vec::new(),
            doc: None,
            stands_alone: true,
            is_top_level: false,
        }
    }
}

/// A file's text, in the forms that the searches for tests need.
pub(super) struct Source<'a> {
    pub text: &'a str,
    /// Without comments and strings, at the same offsets.
    pub code: String,
    breaks: Vec<usize>,
}

impl<'a> Source<'a> {
    pub fn new(language: Language, text: &'a str) -> Source<'a> {
        let breaks = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
        let code = language.code(text);
        Source { text, code, breaks }
    }

    /// The lines that hold these bytes.
    pub fn lines(&self, bytes: &Range<usize>) -> Range<usize> {
        let line = |offset| self.breaks.partition_point(|&at| at < offset);
        line(bytes.start)..line(bytes.end.saturating_sub(1)) + 1
    }

    pub fn stands_alone(&self, bytes: &Range<usize>) -> bool {
        let is_mark = |byte: &u8| !b" \t\r".contains(byte);
        let before = self.code.as_bytes()[..bytes.start]
            .iter()
            .copied()
            .rfind(is_mark);
        let after = self.code.as_bytes()[bytes.end..]
            .iter()
            .copied()
            .find(is_mark);
        [before, after].iter().flatten().all(|&byte| byte == b'\n')
    }
}

pub(super) struct File<'a> {
    pub content: &'a [u8],
    pub language: Option<Language>,
    pub lines: Vec<&'a [u8]>,
    /// In order, and a region before those inside it.
    pub regions: Vec<Region>,
    /// The lines of each doc comment or docstring, in order.
    pub docs: Vec<Range<usize>>,
}

impl<'a> File<'a> {
    pub fn read(path: &[u8], content: &'a [u8]) -> File<'a> {
        let language = Language::of(path, content);
        let mut regions = Vec::new();
        let mut docs = Vec::new();
        if let Some(language @ (Language::Rust | Language::Python | Language::JavaScript)) =
            language
        {
            let text = text(content);
            let source = Source::new(language, &text);
            if language == Language::Rust {
                let items = rust::scan(&source);
                docs = doctests::rust(&source, &items, &mut regions);
                regions.extend(items.regions);
            } else if language == Language::Python {
                docs = doctests::python(&source, &mut regions);
                regions.extend(scripting::python(&source));
            } else {
                regions.extend(scripting::vitest(&source));
            }
        }
        regions.sort_by_key(|region| (region.lines.start, Reverse(region.lines.end)));
        // Otherwise each of many tests on one long line would cost the whole line.
        regions.dedup_by(|later, first| later.lines == first.lines);
        let lines = content.split_inclusive(|&byte| byte == b'\n').collect();
        File {
            content,
            language,
            lines,
            regions,
            docs,
        }
    }

    /// The regions that are not inside another.
    pub fn outermost(&self) -> impl Iterator<Item = &Region> {
        let mut end = 0;
        self.regions.iter().filter(move |region| {
            let reaches_further = region.lines.end > end;
            end = end.max(region.lines.end);
            reaches_further
        })
    }

    pub fn lines_of(&self, region: &Region) -> &[&'a [u8]] {
        self.lines.get(region.lines.clone()).unwrap_or_default()
    }

    /// A region as its runner sees it, line for line.
    pub fn program(&self, region: &Region) -> String {
        let written = self.lines_of(region).concat();
        let written = text(&written);
        match region.kind {
            Kind::Fence => written.lines().map(doctests::rust_code).collect(),
            Kind::Code | Kind::Prompt => written.into_owned(),
        }
    }

    /// A number that falls when a test is deleted, and that no change of layout moves.
    pub fn count_tests(&self) -> usize {
        let count = |region: &Region| match (region.kind, self.language) {
            (Kind::Code, Some(language)) => {
                markers::count_tests(&language.code(&self.program(region)))
            }
            _ => 1,
        };
        self.outermost().map(count).sum()
    }
}
