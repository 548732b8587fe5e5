//! A patch as suggested changes, which a pull request's author applies with a click.

use healhost_base::text::is_shown;
use regex::Regex;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::LazyLock;

const MAX_SUGGESTIONS: usize = 10;
/// The lines that are replaced, and those that replace them.
const MAX_LINES: usize = 200;
/// A forge's comment holds 65,536 characters.
const MAX_BYTES: usize = 32 << 10;

/// Replaces a run of lines in one file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Suggestion {
    pub path: String,
    /// From 1, in the file before the patch.
    pub first_line: u32,
    /// Inclusive.
    pub last_line: u32,
    /// What replaces them, without line ends. Empty for a deletion.
    pub lines: Vec<String>,
}

/// A line of a hunk.
struct Row<'a> {
    is_old: bool,
    is_new: bool,
    text: &'a str,
}

struct Hunk<'a> {
    first_line: u32,
    rows: Vec<Row<'a>>,
}

/// The whole of a patch in git's format, in order and with no overlap. `None` unless applying all
/// of them on a forge gives exactly the patched tree.
pub fn suggestions(patch: &[u8]) -> Option<Vec<Suggestion>> {
    let patch = str::from_utf8(patch).ok().filter(|it| !it.contains('\r'))?;
    let mut lines = patch.strip_suffix('\n')?.split('\n').peekable();
    let mut found = Vec::new();
    let mut paths = BTreeSet::new();
    while lines.peek().is_some() {
        let path = edited_path(&mut lines).filter(|path| paths.insert(*path))?;
        let mut last_line = 0;
        loop {
            let hunk = Hunk::read(&mut lines)?;
            for span in hunk.spans()? {
                let suggestion = hunk.suggestion(path, span)?;
                if suggestion.first_line <= last_line || found.len() == MAX_SUGGESTIONS {
                    return None;
                }
                last_line = suggestion.last_line;
                found.push(suggestion);
            }
            if !lines.peek().is_some_and(|line| line.starts_with("@@ ")) {
                break;
            }
        }
    }
    let size = |it: &Suggestion| (it.last_line - it.first_line) as usize + 1 + it.lines.len();
    let new_lines = || found.iter().flat_map(|it| &it.lines);
    let fits = found.iter().map(size).sum::<usize>() <= MAX_LINES
        && new_lines().map(String::len).sum::<usize>() <= MAX_BYTES;
    (fits && new_lines().all(|line| is_inert(line))).then_some(found)
}

/// Reads a file's header, if it is that of a text file which keeps its name and its mode.
fn edited_path<'a>(lines: &mut impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let names = lines.next()?.strip_prefix("diff --git a/")?;
    let (_, mode) = lines.next()?.strip_prefix("index ")?.split_once(' ')?;
    let path = lines.next()?.strip_prefix("--- a/")?;
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._+@".contains(&byte);
    let is_part = |part: &str| !matches!(part, "" | "." | "..") && part.bytes().all(is_plain);
    let is_edit = lines.next()?.strip_prefix("+++ b/")? == path
        && names == format!("{path} b/{path}")
        && matches!(mode, "100644" | "100755");
    (is_edit && path.split('/').all(is_part)).then_some(path)
}

/// Whether a forge shows the line as it is, and does not act on it.
fn is_inert(line: &str) -> bool {
    // A mention; a suggestion within this one; the fence of GitLab's quotes; a mark of direction.
    static ACTIVE: LazyLock<Regex> = LazyLock::new(|| {
        let active = r"(?:^|[^0-9A-Za-z])@\w|(?:```|~~~)\s*suggestion|^\s*>>>\s*$|\p{Bidi_Control}";
        Regex::new(active).expect("the pattern is fixed")
    });
    line.chars().all(is_shown) && !ACTIVE.is_match(line)
}

impl Row<'_> {
    fn is_change(&self) -> bool {
        self.is_old != self.is_new
    }

    fn is_blank(&self) -> bool {
        self.text.trim().is_empty()
    }
}

impl<'a> Hunk<'a> {
    /// `None` also if either side is an empty file, or has no line end after its last line.
    fn read(lines: &mut impl Iterator<Item = &'a str>) -> Option<Self> {
        let (ranges, _) = lines.next()?.strip_prefix("@@ -")?.split_once(" @@")?;
        let (old, new) = ranges.split_once(" +")?;
        let range = |text: &str| -> Option<(u32, u32)> {
            let (start, count) = text.split_once(',').unwrap_or((text, "1"));
            Some((start.parse().ok()?, count.parse().ok().filter(|n| *n > 0)?))
        };
        let (first_line, mut old_left) = range(old)?;
        let (_, mut new_left) = range(new)?;
        let mut rows = Vec::new();
        while old_left > 0 || new_left > 0 {
            let (sign, text) = lines.next()?.split_at_checked(1)?;
            let (is_old, is_new) = match sign {
                " " => (true, true),
                "-" => (true, false),
                "+" => (false, true),
                _ => return None,
            };
            old_left = old_left.checked_sub(is_old.into())?;
            new_left = new_left.checked_sub(is_new.into())?;
            rows.push(Row {
                is_old,
                is_new,
                text,
            });
        }
        let changes = rows.iter().filter(|row| row.is_change()).count();
        (1..=MAX_LINES)
            .contains(&changes)
            .then_some(Self { first_line, rows })
    }

    /// The rows of each suggestion. A run of changes takes in its context until it has a line to
    /// replace, and no blank line at either end of its text: a forge may trim those, and takes a
    /// blank text for a deletion.
    fn spans(&self) -> Option<Vec<Range<usize>>> {
        let rows = &self.rows;
        let mut spans: Vec<Range<usize>> = Vec::new();
        let mut end = 0;
        while let Some(mut start) = (end..rows.len()).find(|at| rows[*at].is_change()) {
            end = start;
            loop {
                while rows.get(end).is_some_and(Row::is_change) {
                    end += 1;
                }
                let span = rows.get(start..end)?;
                let new = || span.iter().filter(|row| row.is_new);
                let needs_anchor = !span.iter().any(|row| row.is_old);
                let prefers_next = start == 0 || (rows[start - 1].is_blank() && end < rows.len());
                if new().next_back().is_some_and(Row::is_blank) || (needs_anchor && prefers_next) {
                    end += 1;
                } else if new().next().is_some_and(Row::is_blank) || needs_anchor {
                    start = start.checked_sub(1)?;
                    let overlapped = spans.pop_if(|earlier| earlier.end > start);
                    start = overlapped.map_or(start, |earlier| earlier.start);
                } else {
                    break;
                }
            }
            spans.push(start..end);
        }
        Some(spans)
    }

    fn suggestion(&self, path: &str, span: Range<usize>) -> Option<Suggestion> {
        let line_at = |row: usize| {
            let before = self.rows[..row].iter().filter(|row| row.is_old).count();
            self.first_line.checked_add(before.try_into().ok()?)
        };
        let new = self.rows[span.clone()].iter().filter(|row| row.is_new);
        Some(Suggestion {
            path: path.to_owned(),
            first_line: line_at(span.start)?,
            last_line: line_at(span.end)? - 1,
            lines: new.map(|row| row.text.to_owned()).collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed, TestRunner};
    use std::cell::Cell;

    fn patch(hunks: &str) -> String {
        format!("diff --git a/d/f b/d/f\nindex 1..2 100644\n--- a/d/f\n+++ b/d/f\n{hunks}")
    }

    /// Each row starts with its sign. The hunks have three lines of context, as git's do.
    fn diff(rows: &[String]) -> String {
        let count =
            |rows: &[String], other| rows.iter().filter(|it| !it.starts_with(other)).count();
        let is_near_change = |at: usize| {
            let mut near = rows.iter().take(at + 4).skip(at.saturating_sub(3));
            near.any(|row| !row.starts_with(' '))
        };
        let shown: Vec<_> = (0..rows.len()).filter(|at| is_near_change(*at)).collect();
        let hunk = |run: &[usize]| {
            let (before, own) = (&rows[..run[0]], &rows[run[0]..][..run.len()]);
            let range = |other| format!("{},{}", count(before, other) + 1, count(own, other));
            format!(
                "@@ -{} +{} @@\n{}\n",
                range('+'),
                range('-'),
                own.join("\n")
            )
        };
        let runs = shown.chunk_by(|a, b| a + 1 == *b);
        patch(&runs.map(hunk).collect::<String>())
    }

    fn of(rows: &str) -> Option<Vec<(u32, u32, String)>> {
        let rows: Vec<_> = rows.split('|').map(str::to_owned).collect();
        let found = suggestions(diff(&rows).as_bytes())?.into_iter();
        let brief = |it: Suggestion| (it.first_line, it.last_line, it.lines.join("|"));
        Some(found.map(brief).collect())
    }

    #[test]
    fn applying_every_suggestion_gives_the_new_text() {
        let mut runner = TestRunner::new(Config {
            cases: 2000,
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            ..Config::default()
        });
        let row = "( | | | | |-|\\+)(a|b|c|\té|-- a/f|@@ -1 \\+1 @@|```|| )";
        let offered = Cell::new(0);
        let outcome = runner.run(&prop::collection::vec(row, 1..30), |rows| {
            let side = |other| {
                let kept = rows.iter().filter(|row| !row.starts_with(other));
                kept.map(|row| row[1..].to_owned()).collect::<Vec<_>>()
            };
            let Some(found) = suggestions(diff(&rows).as_bytes()) else {
                return Ok(());
            };
            offered.set(offered.get() + 1);
            let (mut text, mut next) = (side('+'), u32::MAX);
            for it in found.into_iter().rev() {
                prop_assert!(it.first_line <= it.last_line && it.last_line < next);
                let mut ends = it.lines.first().into_iter().chain(it.lines.last());
                prop_assert!(ends.all(|line| !line.trim().is_empty()));
                next = it.first_line;
                text.splice(next as usize - 1..it.last_line as usize, it.lines);
            }
            prop_assert_eq!(text, side('-'));
            Ok(())
        });
        outcome.unwrap();
        assert!(offered.get() > 1000, "{offered:?}");
    }

    #[test]
    fn an_insertion_or_a_blank_line_takes_in_its_neighbours() {
        for (rows, expected) in [
            (" a|-b| c", (2, 2, "")),
            (" a|+b| c", (1, 1, "a|b")),
            ("+a| b", (1, 1, "a|b")),
            ("+a| b|+c", (1, 1, "a|b|c")),
            (" a|-b|+| c", (1, 3, "a||c")),
        ] {
            let (first, last, text) = expected;
            assert_eq!(of(rows), Some(vec![(first, last, text.into())]), "{rows}");
        }
        assert_eq!([of("-a|+"), of("+a"), of("-a")], [None, None, None]);
    }

    #[test]
    fn text_that_a_forge_would_change_or_act_on_is_not_suggested() {
        for bad in [
            "@all",
            "# by @ann",
            "a\r",
            "\u{1b}[0m",
            "\u{202e}",
            "\u{200f}",
            ">>>",
            "```suggestion",
        ] {
            assert_eq!(of(&format!("-a|+{bad}")), None, "{bad:?}");
        }
        assert!(of("-@gone|+\tann@example.invalid @ 2").is_some());
    }

    #[test]
    fn a_large_patch_is_not_suggested() {
        let many = |count| of(&vec!["-a|+b| c"; count].join("|"));
        let long = |count| of(&format!("-a{}", "|+b".repeat(count)));
        assert!(many(10).is_some() && long(199).is_some());
        let wide = of(&format!("-a|+{}", "b".repeat(40_000)));
        assert_eq!([many(11), long(200), wide], [None, None, None]);
    }

    #[test]
    fn only_edits_to_the_lines_of_plain_files_are_suggested() {
        let good = patch("@@ -1 +1 @@ fn f\n-a\n+b\n");
        let two = good.clone() + &good.replace("d/f", "g");
        assert_eq!(suggestions(two.as_bytes()).unwrap()[1].path, "g");
        let no_newline = "\\ No newline at end of file\n";
        for bad in [
            String::new(),
            good.repeat(2),
            good.replace("index", "old mode 100644\nnew mode 100755\nindex"),
            good.replace("index", "new file mode 100644\nindex"),
            good.replace("+++ b/d/f", "+++ /dev/null"),
            good.replace("b/d/f", "b/d/g"),
            good.replace("100644", "160000"),
            good.replace("d/f", "../f"),
            good.replace("d/f", "d f"),
            good.replace("-a\n", &format!("-a\n{no_newline}")),
            good.clone() + no_newline,
            good.clone() + "@@ -1 +1 @@\n-a\n+b\n",
            good.clone() + "diff --git a/x b/x\nindex 1..2 100644\nGIT binary patch\n",
            good.replace("-1 ", "-1,2 "),
            good.replace("-1 ", "-0 "),
            good.replace("-1 ", "-4294967295 "),
        ] {
            assert_eq!(suggestions(bad.as_bytes()), None, "{bad}");
        }
        let latin = [&good.as_bytes()[..good.len() - 1], b"\xe9\n"].concat();
        assert_eq!(suggestions(&latin), None);
    }
}
