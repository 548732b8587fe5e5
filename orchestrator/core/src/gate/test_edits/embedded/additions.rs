//! The lines that an accepted change adds to the tests in a source file.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::file::{File, Kind, Region};
use super::pairing::pair;

/// A run of new lines without which the file is still well-formed.
pub(in crate::gate) struct Addition {
    pub lines: Range<usize>,
    pub anchor: Anchor,
}

/// What an addition needs around it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::gate) enum Anchor {
    /// Nothing: it would do as well at the end of the file.
    Free,
    /// The block, test or doc comment that it is in.
    Block,
    /// It is a whole doc comment, and needs the item that follows.
    Next,
    /// It is a whole docstring, and needs the definition before it.
    Previous,
}

/// The additions, in order, and the old doc comments without tests, which one of them may replace.
pub(in crate::gate) fn additions(
    path: &[u8],
    old: &[u8],
    new: &[u8],
) -> (Vec<Addition>, Vec<Range<usize>>) {
    let (old, new) = (File::read(path, old), File::read(path, new));
    let pairs = pair(&old, &new).unwrap_or_default();
    let mut found = Vec::new();
    for pair in &pairs {
        let Range { start, end } = pair.new.lines;
        let kept = pair.kept.iter().map(|line| start + line);
        found.extend(Addition::between(start..end, kept));
    }
    let paired: HashSet<_> = pairs.iter().map(|pair| &pair.new.lines).collect();
    let tested: HashSet<_> = pairs.iter().filter_map(|pair| pair.new.doc).collect();
    let mut moved: HashMap<&[u8], isize> = HashMap::new();
    for (file, step) in [(&old, 1), (&new, -1)] {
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
                    .get(header(&new, region))
                    .is_some_and(|&lost| lost >= 0) =>
            {
                continue;
            }
            _ if region.is_top_level => (with_margin(&new, region), Anchor::Free),
            _ => (with_margin(&new, region), Anchor::Block),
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
    (found, docs.map(|(_, lines)| lines.clone()).collect())
}

impl Addition {
    /// The runs of `lines` that the ascending `kept` leaves.
    pub fn between(lines: Range<usize>, kept: impl Iterator<Item = usize>) -> Vec<Addition> {
        let (mut start, anchor) = (lines.start, Anchor::Block);
        let gaps = kept
            .chain([lines.end])
            .map(|line| std::mem::replace(&mut start, line + 1)..line);
        gaps.filter(|lines| !lines.is_empty())
            .map(|lines| Addition { lines, anchor })
            .collect()
    }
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
