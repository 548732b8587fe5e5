//! The lines that an accepted change adds to the tests in a source file.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::file::{File, Kind, Region};
use super::pairing::pair;
use crate::diff::Differ;
use crate::test_edits::revision::{Effect, Revision};

#[derive(Default)]
pub(crate) struct Additions {
    /// In order.
    pub inserted: Vec<Addition>,
    /// Old lines that only gain something, such as a name in an import.
    pub extended: Vec<Range<usize>>,
    /// The old doc comments without tests, which an inserted one may replace.
    pub docs: Vec<Range<usize>>,
}

impl Additions {
    pub fn to_source_file(path: &[u8], old: &[u8], new: &[u8], differ: &mut Differ) -> Additions {
        find(&File::read(path, old), &File::read(path, new), differ)
    }

    /// Adds those of a revision, whose two sides start on these lines of their files.
    pub fn extend(&mut self, revision: &Revision, old_start: usize, new_start: usize) {
        let shifted = |lines: &Range<usize>, by| lines.start + by..lines.end + by;
        self.inserted
            .extend(revision.edits(Effect::Insertion).map(|edit| Addition {
                lines: shifted(&edit.new, new_start),
                anchor: Anchor::Block,
            }));
        let extensions = revision.edits(Effect::Extension);
        self.extended
            .extend(extensions.map(|edit| shifted(&edit.old, old_start)));
    }
}

/// A run of new lines without which the file is still well-formed.
pub(crate) struct Addition {
    pub lines: Range<usize>,
    pub anchor: Anchor,
}

/// What an addition needs around it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Anchor {
    /// Nothing: it would do as well at the end of the file.
    Free,
    /// The block, test or doc comment that it is in.
    Block,
    /// It is a whole doc comment, and needs the item that follows.
    Next,
    /// It is a whole docstring, and needs the definition before it.
    Previous,
}

fn find(old: &File, new: &File, differ: &mut Differ) -> Additions {
    let (pairs, _) = pair(old, new, differ);
    let mut additions = Additions::default();
    for pair in &pairs {
        if let Some(revision) = &pair.revision {
            additions.extend(revision, pair.old.lines.start, pair.new.lines.start);
        }
    }
    let found = &mut additions.inserted;
    let paired: HashSet<_> = pairs.iter().map(|pair| &pair.new.lines).collect();
    let tested: HashSet<_> = pairs.iter().filter_map(|pair| pair.new.doc).collect();
    let mut moved: HashMap<&[u8], isize> = HashMap::new();
    for (file, step) in [(old, 1), (new, -1)] {
        for line in &file.lines {
            *moved.entry(line.trim_ascii()).or_default() += step;
        }
    }
    for region in new
        .outermost()
        .filter(|region| !paired.contains(&region.lines))
    {
        let whole_doc = region
            .doc
            .filter(|doc| !tested.contains(doc))
            .map(|doc| new.docs[doc].clone());
        let (lines, anchor) = match (region.kind, whole_doc) {
            (Kind::Fence, Some(doc)) => (doc, Anchor::Next),
            (_, Some(doc)) => (doc, Anchor::Previous),
            _ if !region.stands_alone => continue,
            // Old code that gains `#[cfg(test)]` is no new test.
            (Kind::Code, _)
                if moved
                    .get(header(new, region))
                    .is_some_and(|&lost| lost >= 0) =>
            {
                continue;
            }
            _ if region.is_top_level => (with_margin(new, region), Anchor::Free),
            _ => (with_margin(new, region), Anchor::Block),
        };
        found.push(Addition { lines, anchor });
    }
    found.sort_by_key(|addition| addition.lines.start);
    let mut end = 0;
    found.retain_mut(|Addition { lines, .. }| {
        lines.start = lines.start.max(end);
        end = end.max(lines.end);
        lines.start < lines.end
    });
    let tested: HashSet<_> = old.regions.iter().filter_map(|region| region.doc).collect();
    let docs = old
        .docs
        .iter()
        .enumerate()
        .filter(|(doc, _)| !tested.contains(doc));
    additions.docs = docs.map(|(_, lines)| lines.clone()).collect();
    additions.extended.sort_by_key(|lines| lines.start);
    additions
}

/// The first line that is more than an attribute or a decorator.
fn header<'a>(file: &File<'a>, region: &Region) -> &'a [u8] {
    let mut lines = file.lines_of(region).iter().map(|line| line.trim_ascii());
    let is_attribute =
        |line: &[u8]| line.starts_with(b"@") || (line.starts_with(b"#") && line.ends_with(b"]"));
    lines.find(|line| !is_attribute(line)).unwrap_or_default()
}

/// A new test with its doc comment, and the blank lines that set it apart.
fn with_margin(file: &File, region: &Region) -> Range<usize> {
    let Range { start, end } = region.lines;
    let above = |start: usize, belongs: &dyn Fn(&[u8]) -> bool| {
        let lines = file.lines[..start].iter().rev();
        start - lines.take_while(|line| belongs(line.trim_ascii())).count()
    };
    let next = file.lines.get(end).map(|line| line.trim_ascii());
    let start = match region.kind {
        Kind::Code => above(start, &|line| line.starts_with(b"///")),
        Kind::Fence => return above(start, &|line| line == b"///" || line == b"//!")..end,
        Kind::Prompt => start,
    };
    match next {
        None | Some(b"" | b"}" | b"\"\"\"") => above(start, &<[u8]>::is_empty)..end,
        Some(_) => start..end,
    }
}
