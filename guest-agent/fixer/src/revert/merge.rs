//! The three-way reversal of a text file's hunks, line by line.

use std::ops::Range;
use std::time::{Duration, Instant};

use healhost_gate::test_lines;
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

/// After this long a diff settles for larger hunks.
const DIFF_TIME: Duration = Duration::from_secs(10);

/// The lines of the head to replace, so as to undo one hunk.
pub struct Splice {
    pub lines: Range<usize>,
    pub text: Vec<u8>,
}

/// One zero-context hunk from a parent to a culprit.
pub struct TextHunk {
    /// The numbers of its lines in the parent.
    pub old: Vec<usize>,
    /// And in the culprit.
    pub new: Range<usize>,
    /// How to undo it on the head, or nothing if its lines have changed since.
    pub splice: Option<Splice>,
}

/// Git's own test: a NUL byte near the start.
pub fn is_binary(content: &[u8]) -> bool {
    content.iter().take(8000).any(|&byte| byte == 0)
}

pub fn lines(content: &[u8]) -> Vec<&[u8]> {
    content.split_inclusive(|&byte| byte == b'\n').collect()
}

/// The hunks from `parent` to `culprit`. Unlike in git, a later change beside one is no conflict.
///
/// Tests inside the file at `path` belong to no hunk, since the gate would refuse their reversal.
pub fn reversals(path: &[u8], parent: &[u8], culprit: &[u8], head: &[u8]) -> Vec<TextHunk> {
    let [old_code, new_code] = [parent, culprit].map(|content| code_lines(path, content));
    let tests = test_lines(path, head);
    let converted = (ending(culprit) != ending(head)).then(|| ending(head));
    let since = changed_lines(culprit, head);
    let [parent, culprit] = [parent, culprit].map(lines);
    let parent: Vec<_> = old_code.iter().map(|&line| parent[line]).collect();
    let culprit: Vec<_> = new_code.iter().map(|&line| culprit[line]).collect();
    let reverse = |old: Range<usize>, new: Range<usize>| {
        if since.iter().any(|(edited, _)| collide(edited, &new)) {
            return None;
        }
        let before = since.iter().rfind(|(edited, _)| edited.end <= new.start);
        let start = before.map_or(new.start, |(from, to)| new.start - from.end + to.end);
        let text = match converted {
            Some(ending) => parent[old]
                .iter()
                .flat_map(|line| [bare(line), ending].concat())
                .collect(),
            None => parent[old].concat(),
        };
        let lines = start..start + new.len();
        let is_test_by_now = tests.iter().any(|test| collide(test, &lines));
        (!is_test_by_now).then_some(Splice { lines, text })
    };
    let hunks = hunks(&parent, &culprit).into_iter();
    hunks
        .flat_map(|(old, new)| around_tests(old, new, &new_code))
        .map(|(old, new)| TextHunk {
            old: old_code[old.clone()].to_vec(),
            splice: reverse(old, new.clone()),
            new,
        })
        .collect()
}

/// The old and new lines of each change between two versions, whatever their line endings.
pub fn changed_lines(old: &[u8], new: &[u8]) -> Vec<(Range<usize>, Range<usize>)> {
    hunks(&all_bare(&lines(old)), &all_bare(&lines(new)))
}

/// The numbers of the lines that are not part of a test.
fn code_lines(path: &[u8], content: &[u8]) -> Vec<usize> {
    let mut code = Vec::new();
    let mut next = 0;
    for test in test_lines(path, content) {
        code.extend(next..test.start);
        next = test.end;
    }
    code.extend(next..lines(content).len());
    code
}

/// Turns `new` from indices into `code` to line numbers, with one hunk for each side of a test.
fn around_tests(
    mut old: Range<usize>,
    new: Range<usize>,
    code: &[usize],
) -> Vec<(Range<usize>, Range<usize>)> {
    if new.is_empty() {
        let at = code[..new.start].last().map_or(0, |line| line + 1);
        return vec![(old, at..at)];
    }
    let runs = code[new].chunk_by(|line, next| line + 1 == *next);
    runs.map(|run| (std::mem::take(&mut old), run[0]..run[0] + run.len()))
        .collect()
}

/// Applies splices that [`reversals`] made for this `head`.
pub fn apply(head: &[u8], mut splices: Vec<&Splice>) -> Vec<u8> {
    splices.sort_by_key(|splice| (splice.lines.start, splice.lines.end));
    let lines = lines(head);
    let mut merged = Vec::new();
    let mut append = |text: &[u8]| {
        // What was the last line of one version need not be the last any more.
        if !text.is_empty() && merged.last().is_some_and(|&byte| byte != b'\n') {
            merged.extend(ending(head));
        }
        merged.extend(text);
    };
    let mut next = 0;
    for splice in splices {
        append(&lines[next..splice.lines.start].concat());
        append(&splice.text);
        next = splice.lines.end;
    }
    append(&lines[next..].concat());
    merged
}

/// Two insertions at one place collide too, since their order is unknown.
fn collide(a: &Range<usize>, b: &Range<usize>) -> bool {
    a == b || (a.start < b.end && b.start < a.end)
}

/// The old and new lines of each run of changes.
fn hunks(old: &[&[u8]], new: &[&[u8]]) -> Vec<(Range<usize>, Range<usize>)> {
    let deadline = Some(Instant::now() + DIFF_TIME);
    let operations = capture_diff_slices_deadline(Algorithm::Myers, old, new, deadline);
    let mut hunks = Vec::new();
    let mut old_at = 0;
    let mut new_at = 0;
    for run in
        operations.chunk_by(|a, b| (a.tag() == DiffTag::Equal) == (b.tag() == DiffTag::Equal))
    {
        let old_end = old_at + run.iter().map(|op| op.old_range().len()).sum::<usize>();
        let new_end = new_at + run.iter().map(|op| op.new_range().len()).sum::<usize>();
        if run[0].tag() != DiffTag::Equal {
            hunks.push((old_at..old_end, new_at..new_end));
        }
        (old_at, new_at) = (old_end, new_end);
    }
    hunks
}

/// The line ending of a file's first line.
fn ending(content: &[u8]) -> &'static [u8] {
    let first = content.split_inclusive(|&byte| byte == b'\n').next();
    if first.is_some_and(|line| line.ends_with(b"\r\n")) {
        b"\r\n"
    } else {
        b"\n"
    }
}

fn bare(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}

fn all_bare<'a>(lines: &[&'a [u8]]) -> Vec<&'a [u8]> {
    lines.iter().map(|line| bare(line)).collect()
}
