//! Finds the Rust items that exist only for tests, in one pass over brackets and attributes.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use super::file::{Kind, Region, Source};
use crate::test_edits::markers::words;

/// Brackets deeper than this are only counted.
const MAX_DEPTH: usize = 64;
/// The most conditions that are kept for an item. A patch that adds any is refused, so more would
/// change nothing.
const MAX_CONDITIONS: usize = 16;
/// No file system has a longer name.
const MAX_NAME: usize = 255;

/// Commas in such an item's header do not end it.
const KEYWORDS: &[&str] = &[
    "fn", "mod", "impl", "trait", "struct", "enum", "type", "static", "const", "let",
];
/// Tests in any other block are never collected.
const CONTAINERS: &[&str] = &["mod", "impl", "trait", "struct", "enum"];
const TEST_ATTRIBUTES: &[&str] = &[
    "test",
    "bench",
    "rstest",
    "test_case",
    "quickcheck",
    "proptest",
];

#[derive(Default)]
pub(super) struct Items {
    pub regions: Vec<Region>,
    pub modules: Vec<Module>,
    /// The offset of each item that has other conditions than the one before, and those.
    conditions: Vec<(usize, Vec<u64>)>,
}

/// A test module whose body is in another file.
pub(super) enum Module {
    /// With the inline modules around it, as in `outer/name`.
    Named(String),
    /// The value of its `#[path]`.
    At(String),
}

impl Items {
    /// The conditions of the item whose first word is at or before `offset`.
    pub fn conditions_at(&self, offset: usize) -> Vec<u64> {
        let after = self.conditions.partition_point(|(at, _)| *at <= offset);
        let last = self.conditions[..after].last();
        last.map(|(_, list)| list.clone()).unwrap_or_default()
    }
}

/// The file, or what is between two brackets.
#[derive(Default)]
struct Block<'a> {
    conditions: Vec<u64>,
    /// How many test items are around it.
    tests_around: usize,
    item: Option<Item<'a>>,
}

/// An item, field, arm or statement that has not ended yet.
#[derive(Default)]
struct Item<'a> {
    start: usize,
    conditions: Vec<u64>,
    is_test: bool,
    keyword: Option<&'a str>,
    name: Option<&'a str>,
    path: Option<&'a str>,
}

struct Scanner<'a> {
    source: &'a Source<'a>,
    outer: Vec<Block<'a>>,
    block: Block<'a>,
    found: Items,
}

pub(super) fn scan<'a>(source: &'a Source<'a>) -> Items {
    let (outer, block, found) = Default::default();
    let mut scanner = Scanner {
        source,
        outer,
        block,
        found,
    };
    let code = source.code.as_str();
    let mut at = 0;
    let mut too_deep = 0_usize;
    while let Some(c) = code[at..].chars().next() {
        let mut end = at + c.len_utf8();
        match c {
            '(' | '[' | '{' if scanner.outer.len() == MAX_DEPTH => too_deep += 1,
            ')' | ']' | '}' if too_deep > 0 => too_deep -= 1,
            _ if too_deep > 0 || c.is_whitespace() => {}
            '#' => end = scanner.attribute(at).unwrap_or(end),
            '(' | '[' | '{' => scanner.open(at),
            ')' | ']' | '}' => scanner.close(at, c),
            ';' => scanner.end_item(end),
            ',' if scanner.item(at).keyword.is_none() => scanner.end_item(end),
            _ => {
                let rest = code[at..].trim_start_matches(|c: char| c.is_alphanumeric() || c == '_');
                end = end.max(code.len() - rest.len());
                scanner.word(at..end);
            }
        }
        at = end;
    }
    while !scanner.outer.is_empty() {
        scanner.close(code.len(), ')');
    }
    scanner.end_item(code.len());
    scanner.found
}

impl<'a> Scanner<'a> {
    fn item(&mut self, start: usize) -> &mut Item<'a> {
        let Block {
            conditions, item, ..
        } = &mut self.block;
        item.get_or_insert_with(|| Item {
            start,
            conditions: conditions.clone(),
            ..Item::default()
        })
    }

    fn word(&mut self, bytes: Range<usize>) {
        let at = bytes.start;
        let word = &self.source.code[bytes];
        let item = self.item(at);
        match item.keyword {
            None if KEYWORDS.contains(&word) => item.keyword = Some(word),
            Some("mod") if word.len() <= MAX_NAME => item.name = Some(word),
            _ => {}
        }
        let last = self.found.conditions.last().map(|(_, list)| list);
        if let Some(item) = &self.block.item
            && last != Some(&item.conditions)
        {
            self.found.conditions.push((at, item.conditions.clone()));
        }
    }

    /// Reads the attribute at `start`, if it is one, and returns its end.
    fn attribute(&mut self, start: usize) -> Option<usize> {
        let Source { code, text, .. } = self.source;
        let rest = code[start + 1..].trim_start();
        let inner = rest.strip_prefix('!').map(str::trim_start);
        let body = inner.unwrap_or(rest).strip_prefix('[')?;
        let mut depth = 1_usize;
        let length = body.find(|c| {
            depth = depth + usize::from(c == '[') - usize::from(c == ']');
            depth == 0
        });
        let from = code.len() - body.len();
        let body = from..length.map_or(code.len(), |length| from + length);
        let [compact, written] =
            [code.as_str(), text].map(|s| s.get(body.clone()).unwrap_or_default());
        let compact: String = compact.split_whitespace().collect();
        let is_condition =
            compact != "cfg(test)" && (compact.starts_with("cfg(") || compact.contains(",cfg("));
        let condition = is_condition.then(|| written.split_whitespace().collect::<String>());
        if inner.is_some() {
            require(&mut self.block.conditions, condition.as_deref());
            if is_for_tests(&compact) {
                self.mark_block();
            }
        } else {
            let item = self.item(start);
            require(&mut item.conditions, condition.as_deref());
            item.is_test |= is_for_tests(&compact);
            if compact.starts_with("path=") {
                item.path = written.split('"').nth(1);
            }
        }
        Some(code.len().min(body.end + 1))
    }

    /// `#![cfg(test)]` applies to what it stands in.
    fn mark_block(&mut self) {
        match self.outer.last_mut().and_then(|block| block.item.as_mut()) {
            Some(item) => item.is_test = true,
            None if self.block.tests_around == 0 => {
                self.record(0..self.source.code.len(), self.block.conditions.clone());
            }
            None => {}
        }
        self.block.tests_around += 1;
    }

    fn open(&mut self, at: usize) {
        let around = self.block.tests_around;
        let item = self.item(at);
        let mut conditions = item.conditions.clone();
        let is_container = item.keyword.is_some_and(|word| CONTAINERS.contains(&word));
        require(&mut conditions, (!is_container).then_some("{"));
        let tests_around = around + usize::from(item.is_test);
        let inner = Block {
            conditions,
            tests_around,
            item: None,
        };
        self.outer.push(std::mem::replace(&mut self.block, inner));
    }

    fn close(&mut self, at: usize, bracket: char) {
        let code = &self.source.code;
        self.end_item(code[..at].trim_end().len());
        if let Some(outer) = self.outer.pop() {
            self.block = outer;
        }
        if bracket == '}' {
            let next = code[at + 1..].trim_start();
            if !next.starts_with([';', ',', '.', '?', '=']) && !next.starts_with("else ") {
                self.end_item(at + 1);
            }
        }
    }

    fn end_item(&mut self, end: usize) {
        let Some(item) = self.block.item.take() else {
            return;
        };
        if let Some(name) = item.name
            && (item.is_test || self.block.tests_around > 0)
            && self.source.code[..end].ends_with(';')
        {
            let around = self
                .outer
                .iter()
                .filter_map(|block| block.item.as_ref()?.name);
            let name = around.chain([name]).collect::<Vec<_>>().join("/");
            if name.len() <= MAX_NAME {
                let at = item.path.map(|path| Module::At(path.to_owned()));
                self.found.modules.push(at.unwrap_or(Module::Named(name)));
            }
        }
        // Tests one level down count too: a patch may put `#[cfg(test)]` on their module.
        if item.is_test && self.block.tests_around <= 1 {
            self.record(item.start..end, item.conditions);
        }
    }

    fn record(&mut self, bytes: Range<usize>, conditions: Vec<u64>) {
        self.found.regions.push(Region {
            conditions,
            stands_alone: self.source.stands_alone(&bytes),
            is_top_level: self.outer.is_empty(),
            ..Region::new(Kind::Code, self.source.lines(&bytes))
        });
    }
}

fn require(conditions: &mut Vec<u64>, condition: Option<&str>) {
    if let Some(condition) = condition.filter(|_| conditions.len() < MAX_CONDITIONS) {
        let mut hasher = DefaultHasher::new();
        condition.hash(&mut hasher);
        if !conditions.contains(&hasher.finish()) {
            conditions.push(hasher.finish());
        }
    }
}

/// Whether an attribute, without its white space, declares a test or holds only under `test`.
fn is_for_tests(attribute: &str) -> bool {
    let Some(predicate) = attribute.strip_prefix("cfg(") else {
        let name = attribute
            .split(['(', '='])
            .next()
            .and_then(|path| words(path).last());
        return name.is_some_and(|name| TEST_ATTRIBUTES.contains(&name) || name.ends_with("_test"));
    };
    // How deep inside an `any` or a `not`, where `test` is no longer required.
    let mut optional = 0_usize;
    predicate.split_inclusive(['(', ')', ',']).any(|part| {
        let is_required =
            optional == 0 && matches!(part, "test," | "test)" | "doctest," | "doctest)");
        if part.ends_with('(') && (optional > 0 || part != "all(") {
            optional += 1;
        } else if part.ends_with(')') {
            optional = optional.saturating_sub(1);
        }
        is_required
    })
}
