//! A patch, file by file, with the changed words of each line marked.

use crate::views::parts::{notice, text};
use maud::{Markup, html};
use similar::{ChangeTag, TextDiff};

/// A browser slows down well before a patch reaches the policy's limit.
const MAX_LINES: usize = 20_000;
/// Comparing two lines takes up to the square of their length.
const MAX_COMPARED_BYTES: usize = 400;

#[derive(Default)]
struct File<'a> {
    name: &'a str,
    /// Such as a change of mode.
    notes: Vec<&'a str>,
    lines: Vec<Line<'a>>,
}

#[derive(Clone, Copy)]
struct Line<'a> {
    kind: Kind,
    /// Its numbers before and after the patch.
    old: Option<u64>,
    new: Option<u64>,
    text: &'a str,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// A hunk's header, or git's remark on a last line.
    Remark,
    Kept,
    Removed,
    Added,
}

pub fn diff(patch: &str) -> Markup {
    let mut lines = patch.split_terminator('\n');
    let files = parse(lines.by_ref().take(MAX_LINES));
    let unshown = lines.count();
    html! {
        @if unshown > 0 {
            (notice("bad", html! { (unshown) " more lines are not shown here. Read the patch's file." }))
        }
        @for file in files {
            @let count = |kind| file.lines.iter().filter(|line| line.kind == kind).count();
            div.diff {
                div.file {
                    b { (text(file.name)) }
                    @for note in &file.notes { span.badge.warn { (text(note)) } }
                    span.counts { span.plus { "+" (count(Kind::Added)) } " " span.minus { "−" (count(Kind::Removed)) } }
                }
                table role="presentation" { (rows(&file.lines)) }
            }
        }
    }
}

fn parse<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<File<'a>> {
    let (mut files, mut file) = (Vec::new(), None::<File>);
    let (mut old, mut new) = (0, 0);
    for line in lines {
        if let Some(paths) = line.strip_prefix("diff --git ") {
            files.extend(file.replace(File {
                name: name_in(paths),
                ..File::default()
            }));
            continue;
        }
        let file = file.get_or_insert_default();
        // A removed line can look like a header, and a line of binary data like anything.
        if file.notes.last() == Some(&"GIT binary patch") {
            continue;
        } else if file.lines.is_empty() && !line.starts_with("@@") {
            // The index line also has the mode of a link or a program.
            let is_plain_index = line.starts_with("index ")
                && (line.ends_with(" 100644") || line.matches(' ').count() == 1);
            let says_nothing =
                is_plain_index || line.starts_with("--- ") || line.starts_with("+++ ");
            file.notes.extend((!says_nothing).then_some(line));
            continue;
        }
        let (kind, text) = match line.split_at_checked(1) {
            Some(("+", rest)) => (Kind::Added, rest),
            Some(("-", rest)) => (Kind::Removed, rest),
            Some((" ", rest)) => (Kind::Kept, rest),
            _ => (Kind::Remark, line),
        };
        if line.starts_with("@@") {
            let start = |sign| {
                line.split([' ', ','])
                    .find_map(|it| it.strip_prefix(sign)?.parse().ok())
            };
            (old, new) = (start('-').unwrap_or(0), start('+').unwrap_or(0));
        }
        let take = |number: &mut u64, is_there: bool| {
            is_there.then(|| std::mem::replace(number, number.saturating_add(1)))
        };
        file.lines.push(Line {
            old: take(&mut old, matches!(kind, Kind::Kept | Kind::Removed)),
            new: take(&mut new, matches!(kind, Kind::Kept | Kind::Added)),
            kind,
            text,
        });
    }
    files.extend(file);
    files
}

/// The one path in `a/PATH b/PATH`, or else both.
fn name_in(paths: &str) -> &str {
    let halves = paths.split_at_checked(paths.len() / 2);
    let both = halves.and_then(|(a, b)| a.strip_prefix("a/").zip(b.strip_prefix(" b/")));
    both.filter(|(a, b)| a == b).map_or(paths, |(path, _)| path)
}

fn rows(lines: &[Line]) -> Markup {
    let runs: Vec<_> = lines.chunk_by(|one, next| one.kind == next.kind).collect();
    html! {
        @for (index, run) in runs.iter().enumerate() {
            // Lines are compared in pairs where as many were added as removed.
            @let counterparts = match run[0].kind {
                Kind::Removed => runs.get(index + 1).filter(|it| it[0].kind == Kind::Added),
                Kind::Added => runs[..index].last().filter(|it| it[0].kind == Kind::Removed),
                _ => None,
            };
            @let counterparts = counterparts.filter(|it| it.len() == run.len());
            @for (place, line) in run.iter().enumerate() {
                (row(line, counterparts.map(|it| it[place].text)))
            }
        }
    }
}

fn row(line: &Line, counterpart: Option<&str>) -> Markup {
    let (class, sign) = match line.kind {
        Kind::Remark => ("remark", ""),
        Kind::Kept => ("kept", ""),
        Kind::Removed => ("removed", "−"),
        Kind::Added => ("added", "+"),
    };
    let comparable = counterpart.filter(|it| it.len().max(line.text.len()) <= MAX_COMPARED_BYTES);
    html! {
        tr class=(class) {
            @for number in [line.old, line.new] { td.number { @if let Some(number) = number { (number) } } }
            td.sign { (sign) }
            td { (comparable.map_or_else(|| text(line.text), |other| marked(line.text, other))) }
        }
    }
}

/// `own`, with the words marked that `other` lacks.
fn marked(own: &str, other: &str) -> Markup {
    let (own_words, other_words) = (words(own), words(other));
    let compared = TextDiff::from_slices(&own_words, &other_words);
    if compared.ratio() < 0.5 {
        return text(own);
    }
    html! {
        @for change in compared.iter_all_changes() {
            @match change.tag() {
                ChangeTag::Equal => (text(change.value())),
                ChangeTag::Delete => mark { (text(change.value())) },
                ChangeTag::Insert => {}
            }
        }
    }
}

/// Each run of letters and digits, and each other character.
fn words(mut line: &str) -> Vec<&str> {
    let mut words = Vec::new();
    while let Some(first) = line.chars().next() {
        let end = line
            .find(|c: char| !c.is_alphanumeric())
            .unwrap_or(line.len());
        let (word, rest) = line.split_at(end.max(first.len_utf8()));
        words.push(word);
        line = rest;
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_numbered_and_one_that_looks_like_a_header_is_shown() {
        let patch = "diff --git a/a b b/a b\nold mode 100644\nnew mode 100755\n--- a/a b\n+++ b/a b\n\
                     @@ -7,2 +9,2 @@ f -1\n kept\n--- a/x\n+++ b/x\n";
        let [file] = &parse(patch.lines())[..] else {
            panic!("there is one file")
        };
        assert_eq!(
            (file.name, &file.notes[..]),
            ("a b", &["old mode 100644", "new mode 100755"][..])
        );
        let lines: Vec<_> = file.lines[1..]
            .iter()
            .map(|it| (it.old, it.new, it.text))
            .collect();
        assert_eq!(
            lines,
            [
                (Some(7), Some(9), "kept"),
                (Some(8), None, "-- a/x"),
                (None, Some(10), "++ b/x")
            ]
        );
    }

    #[test]
    fn only_the_changed_words_are_marked() {
        let line = marked("return größe - b", "return größe + b").into_string();
        assert_eq!(line, "return größe <mark>-</mark> b");
    }
}
