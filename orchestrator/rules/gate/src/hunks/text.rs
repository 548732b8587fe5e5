//! The pieces of one text file.
//!
//! The added tests are taken out of the new file first, and only the rest is compared with the old
//! one. So a diff never pairs a new test's `}` with an old function's, or joins a test to a fix.

use std::ops::Range;

use crate::diff::{Differ, Edit, lines};
use crate::test_edits::{Addition, Additions, Anchor};

#[derive(Debug, Clone)]
pub(super) struct Text {
    /// For each piece, whether it is an added test.
    pub is_test: Vec<bool>,
    /// In the order of both files.
    splices: Vec<Splice>,
    /// The line break to add to a last line when a piece is appended after it.
    line_break: &'static [u8],
}

/// A piece, or the part of one on one side of an added test. The ranges count lines.
#[derive(Debug, Clone)]
struct Splice {
    piece: usize,
    old: Range<usize>,
    new: Range<usize>,
    /// If this is a test in the middle of other new lines: the piece that those lines belong to.
    host: Option<(usize, Anchor)>,
}

impl Text {
    pub fn cut(old: &[u8], new: &[u8], additions: &Additions, differ: &mut Differ) -> Text {
        let old = lines(old);
        let new = lines(new);
        // Each addition, with how many of the other new lines come before it.
        let mut rest = Vec::new();
        let mut placed = Vec::new();
        let mut at = 0;
        for addition in &additions.inserted {
            rest.extend(&new[at..addition.lines.start]);
            placed.push((rest.len(), addition));
            at = addition.lines.end;
        }
        rest.extend(&new[at..]);
        let is_crlf = new.first().is_some_and(|line| line.ends_with(b"\r\n"));
        let mut line_break: &[u8] = if is_crlf { b"\r\n" } else { b"\n" };
        // A line break that was added only so that a test could follow is not a separate change.
        if let (Some(&before), Some(after)) = (old.last(), rest.last_mut())
            && at == new.len()
            && !before.ends_with(b"\n")
            && let Some(gained) = [&b"\n"[..], b"\r\n"]
                .into_iter()
                .find(|end| *after == [before, end].concat())
        {
            (*after, line_break) = (before, gained);
        }
        let text = Text {
            is_test: Vec::new(),
            splices: Vec::new(),
            line_break,
        };
        let mut cutter = Cutter {
            text,
            docs: &additions.docs,
            extended: &additions.extended,
            old: 0,
            rest: 0,
            new: 0,
        };
        let mut placed = placed.as_slice();
        for edit in differ.edits(&old, &rest) {
            let (before, later) =
                placed.split_at(placed.partition_point(|(at, _)| *at < edit.new.start));
            let (within, later) =
                later.split_at(later.partition_point(|(at, _)| *at <= edit.new.end));
            cutter.among_old_lines(before);
            cutter.edit(&edit, within);
            placed = later;
        }
        cutter.among_old_lines(placed);
        cutter.text
    }

    /// The old content with the `chosen` pieces of the new.
    pub fn apply(&self, old: &[u8], new: &[u8], chosen: &[bool]) -> Vec<u8> {
        let old = lines(old);
        let new = lines(new);
        let mut runs = Vec::new();
        let mut last = Vec::new();
        let mut at = 0;
        for splice in self.splices.iter().filter(|splice| chosen[splice.piece]) {
            let lines = &new[splice.new.clone()];
            match splice.host.filter(|(host, _)| !chosen[*host]) {
                Some((_, Anchor::Free)) => last.push(lines),
                Some(_) => {}
                None => {
                    runs.extend([&old[at..splice.old.start], lines]);
                    at = splice.old.end;
                }
            }
        }
        runs.push(&old[at..]);
        let mut content: Vec<u8> = Vec::new();
        for line in runs.into_iter().chain(last).flatten() {
            if content.last().is_some_and(|&byte| byte != b'\n') {
                content.extend(self.line_break);
            }
            content.extend(*line);
        }
        content
    }
}

/// Walks the old file, the new one, and the rest: the new one without its added tests.
struct Cutter<'a> {
    text: Text,
    docs: &'a [Range<usize>],
    extended: &'a [Range<usize>],
    old: usize,
    rest: usize,
    new: usize,
}

impl Cutter<'_> {
    fn among_old_lines(&mut self, tests: &[(usize, &Addition)]) {
        for (at, test) in tests {
            self.pass(*at);
            self.test(test, self.old, None);
        }
    }

    /// Adds an edit and the tests that touch it.
    fn edit(&mut self, edit: &Edit, tests: &[(usize, &Addition)]) {
        self.pass(edit.new.start);
        let next = self
            .extended
            .partition_point(|lines| lines.end <= edit.old.start);
        let is_extension = (self.extended.get(next))
            .is_some_and(|lines| lines.start <= edit.old.start && edit.old.end <= lines.end);
        let mut piece = (is_extension && !edit.old.is_empty()).then(|| self.piece(true));
        for &(at, test) in tests {
            let is_doc = matches!(test.anchor, Anchor::Next | Anchor::Previous);
            let next_doc = self
                .docs
                .get(self.docs.partition_point(|doc| doc.start < self.old));
            if let Some(doc) = next_doc.filter(|doc| is_doc && doc.end <= edit.old.end) {
                self.code(&mut piece, doc.start, at);
                self.test(test, doc.end, None);
                continue;
            }
            let is_first = at == edit.new.start;
            let is_last = at == edit.new.end;
            self.code(
                &mut piece,
                if is_first { self.old } else { edit.old.end },
                at,
            );
            let needs_the_edit = match test.anchor {
                _ if !is_first && !is_last => true,
                Anchor::Next => is_first && edit.old.is_empty(),
                Anchor::Previous => is_last && edit.old.is_empty(),
                Anchor::Free | Anchor::Block => false,
            };
            let host = needs_the_edit.then(|| *piece.get_or_insert_with(|| self.piece(false)));
            self.test(test, self.old, host);
        }
        self.code(&mut piece, edit.old.end, edit.new.end);
    }

    /// Moves over unchanged lines.
    fn pass(&mut self, rest: usize) {
        let count = rest - self.rest;
        (self.old, self.rest, self.new) = (self.old + count, rest, self.new + count);
    }

    fn code(&mut self, piece: &mut Option<usize>, old: usize, rest: usize) {
        if (old, rest) != (self.old, self.rest) {
            let piece = *piece.get_or_insert_with(|| self.piece(false));
            self.splice(piece, old, self.new + rest - self.rest, None);
            self.rest = rest;
        }
    }

    fn test(&mut self, test: &Addition, old: usize, host: Option<usize>) {
        let piece = self.piece(true);
        self.splice(
            piece,
            old,
            test.lines.end,
            host.map(|host| (host, test.anchor)),
        );
    }

    fn piece(&mut self, is_test: bool) -> usize {
        self.text.is_test.push(is_test);
        self.text.is_test.len() - 1
    }

    fn splice(&mut self, piece: usize, old: usize, new: usize, host: Option<(usize, Anchor)>) {
        let old = std::mem::replace(&mut self.old, old)..old;
        let new = std::mem::replace(&mut self.new, new)..new;
        self.text.splices.push(Splice {
            piece,
            old,
            new,
            host,
        });
    }
}
