//! Finds the lines of a patch that name its files.

use std::iter::Peekable;
use std::ops::Range;

/// The header of one file's diff.
#[derive(Debug, PartialEq, Eq)]
pub struct Header<'a> {
    /// Where it is in the patch.
    pub bytes: Range<usize>,
    /// What follows `diff --git `.
    pub git: Option<&'a [u8]>,
    /// What follows `--- ` and `+++ `. Git writes neither for a diff without hunks.
    pub names: Option<[&'a [u8]; 2]>,
}

type Line<'a> = (usize, &'a [u8]);

/// The headers in order. Hunks are passed over by their counts, since their lines can look like one.
pub fn headers(patch: &[u8]) -> impl Iterator<Item = Header<'_>> {
    let mut start = 0;
    let ends = memchr::memchr_iter(b'\n', patch);
    let lines = ends.map(move |end| {
        let start = std::mem::replace(&mut start, end + 1);
        (start, &patch[start..end])
    });
    let mut lines = lines.peekable();
    std::iter::from_fn(move || {
        loop {
            let (start, line) = lines.next()?;
            let git = line.strip_prefix(b"diff --git ");
            let mut old = line.strip_prefix(b"--- ");
            if git.is_some() {
                while lines.next_if(|(_, line)| is_git_detail(line)).is_some() {}
                old = take(&mut lines, b"--- ");
            } else if let Some(counts) = line.strip_prefix(b"@@ -") {
                skip_hunk(&mut lines, counts);
            }
            let names = old.and_then(|old| Some([old, take(&mut lines, b"+++ ")?]));
            let (end, next) = lines.peek().copied().unwrap_or((patch.len(), b""));
            if git.is_some() || (names.is_some() && next.starts_with(b"@@ -")) {
                let bytes = start..end;
                return Some(Header { bytes, git, names });
            }
        }
    })
}

fn take<'a>(lines: &mut Peekable<impl Iterator<Item = Line<'a>>>, mark: &[u8]) -> Option<&'a [u8]> {
    let (_, line) = lines.next_if(|(_, line)| line.starts_with(mark))?;
    Some(&line[mark.len()..])
}

fn is_git_detail(line: &[u8]) -> bool {
    let starts = [
        "index ",
        "old ",
        "new ",
        "deleted ",
        "rename ",
        "copy ",
        "similarity ",
        "dissimilarity ",
    ];
    starts
        .iter()
        .any(|start| line.starts_with(start.as_bytes()))
}

/// `counts` is what follows `@@ -`, as in `1,3 +1,4 @@`.
fn skip_hunk<'a>(lines: &mut Peekable<impl Iterator<Item = Line<'a>>>, counts: &[u8]) {
    let counts = String::from_utf8_lossy(counts);
    let mut counts = counts.split(' ').map(|range| match range.split_once(',') {
        Some((_, count)) => count.parse().unwrap_or(0_usize),
        None => 1,
    });
    let [mut old, mut new] = [(); 2].map(|()| counts.next().unwrap_or(0));
    let is_in_hunk =
        |(_, line): &Line| matches!(line, [] | [b' ' | b'-' | b'+' | b'\\' | b'\r', ..]);
    while (old > 0 || new > 0)
        && let Some((_, line)) = lines.next_if(is_in_hunk)
    {
        old = old.saturating_sub(usize::from(!matches!(line, [b'+' | b'\\', ..])));
        new = new.saturating_sub(usize::from(!matches!(line, [b'-' | b'\\', ..])));
    }
}

/// A `---` or `+++` line's path, and what follows it, which is usually a date.
pub fn split_name(line: &[u8]) -> (Vec<u8>, &[u8]) {
    let line = line.trim_ascii_end();
    if let Some(quoted) = line.strip_prefix(b"\"") {
        return unquote(quoted);
    }
    // An editor may have turned the tab before the date into spaces.
    let is_date = |it: &[u8]| {
        matches!(
            it,
            [b' ', b'1' | b'2', _, _, _, b'-', _, _, b'-', _, _, b' ']
        )
    };
    let end = memchr::memchr(b'\t', line).or_else(|| line.windows(12).position(is_date));
    let (name, rest) = line.split_at(end.unwrap_or(line.len()));
    (name.trim_ascii_end().to_vec(), rest.trim_ascii())
}

/// Reads a name in C's syntax, from after its opening quote.
fn unquote(mut rest: &[u8]) -> (Vec<u8>, &[u8]) {
    let mut name = Vec::new();
    loop {
        let (byte, length) = match rest {
            [] => return (name, rest),
            [b'"', after @ ..] => return (name, after.trim_ascii()),
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', ..] => {
                ((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'), 4)
            }
            [b'\\', letter, ..] => {
                let control = b"abtnvfr".iter().zip(7..).find(|(it, _)| *it == letter);
                (control.map_or(*letter, |(_, byte)| byte), 2)
            }
            [byte, ..] => (*byte, 1),
        };
        name.push(byte);
        rest = &rest[length..];
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::command::quoted;
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(3),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn only_headers_are_found_whatever_the_hunks_hold(
            names in vec(vec(any::<u8>(), 1..8), 1..4),
            body in vec(select(&["--- a\n", "+++ b\n", " @@ -1 +1 @@\n", "\n", "-x\n"][..]), 1..6),
        ) {
            let count = |other| body.iter().filter(|line| !line.starts_with(other)).count();
            let hunk = format!("@@ -1,{} +1,{} @@\n{}", count('+'), count('-'), body.concat());
            let file = |name: &Vec<u8>| format!("--- x\n+++ {}\tdate\n{hunk}{hunk}", quoted(name));
            let patch: String = names.iter().map(file).collect();
            let found = headers(patch.as_bytes()).map(|it| split_name(it.names.unwrap()[1]).0);
            prop_assert_eq!(found.collect::<Vec<_>>(), names);
        }
    }
}
