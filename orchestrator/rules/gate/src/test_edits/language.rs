//! Tells a test's code from its comments and strings.

use std::ops::Range;

use crate::path::{fold, split_name};

/// A string or regular expression that must close on its line is sought this far.
const MAX_INLINE: usize = 512;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Span {
    Comment,
    String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Language {
    Python,
    /// The shells, Ruby, Perl and Elixir.
    Script,
    Rust,
    JavaScript,
    Go,
    /// The other languages with C's comments.
    C,
}

impl Language {
    /// `None` for data, and for languages not known here.
    pub fn of(path: &[u8], content: &[u8]) -> Option<Language> {
        let name = fold(split_name(path).1);
        match name.rsplit_once('.').map_or("", |(_, extension)| extension) {
            "py" => Some(Language::Python),
            "sh" | "bash" | "zsh" | "bats" | "rb" | "pl" | "t" | "exs" => Some(Language::Script),
            "rs" => Some(Language::Rust),
            "js" | "jsx" | "mjs" | "cjs" | "ts" | "tsx" | "mts" => Some(Language::JavaScript),
            "go" => Some(Language::Go),
            "c" | "h" | "cc" | "cpp" | "cxx" | "hpp" | "java" | "kt" | "scala" | "groovy"
            | "cs" | "swift" | "php" | "dart" => Some(Language::C),
            _ => content.starts_with(b"#!").then_some(Language::Script),
        }
    }

    /// Whether `source` may hold text that [`Language::spans`] does not find, such as a raw string
    /// or a here-document. White space there is no mere layout.
    pub fn may_hide_text(self, source: &str) -> bool {
        let leaves_a_quote_open = |line: &str| {
            let is_open = |quote| line.matches(quote).count() % 2 == 1;
            !line.trim_start().starts_with('#') && (is_open('"') || is_open('\''))
        };
        source.contains(char::REPLACEMENT_CHARACTER)
            || match self {
                Language::Script => {
                    source.contains("<<") || source.lines().any(leaves_a_quote_open)
                }
                Language::C => ["<<<", "R\"", "@\""].iter().any(|it| source.contains(it)),
                _ => false,
            }
    }

    /// The comments and strings of `source`, as byte ranges, in order.
    pub fn spans(self, source: &str) -> impl Iterator<Item = (Span, Range<usize>)> {
        let mut at = 0;
        let mut last = '\n';
        std::iter::from_fn(move || {
            loop {
                let start = at;
                let rest = &source[at..];
                let c = rest.chars().next()?;
                let after_space = at == 0 || source[..at].ends_with(char::is_whitespace);
                if let Some(length) = self.comment(rest, after_space) {
                    at += length;
                    return Some((Span::Comment, start..at));
                }
                if let Some(length) = self.string(rest, last) {
                    (at, last) = (at + length, '"');
                    return Some((Span::String, start..at));
                }
                at += c.len_utf8();
                last = if c.is_whitespace() { last } else { c };
            }
        })
    }

    /// `source` with comments, and strings after their first quote, blanked. Lines and byte
    /// offsets stay in place.
    pub fn code(self, source: &str) -> String {
        let mut code = String::with_capacity(source.len());
        for (span, range) in self.spans(source) {
            code.push_str(&source[code.len()..range.start]);
            if span == Span::String {
                code.push('"');
            }
            let blank = |&byte| if byte == b'\n' { '\n' } else { ' ' };
            code.extend(source.as_bytes()[code.len()..range.end].iter().map(blank));
        }
        code.push_str(&source[code.len()..]);
        code
    }

    /// The length of the comment that `text` starts with.
    fn comment(self, text: &str, after_space: bool) -> Option<usize> {
        let is_line_comment = match self {
            Language::Python => text.starts_with('#'),
            Language::Script => text.starts_with('#') && after_space,
            Language::Rust if text.starts_with("/*") => return Some(nested_comment(text)),
            _ if text.starts_with("/*") => return Some(closed(text, 2, "*/", false)),
            // A build constraint only looks like a comment.
            _ => text.starts_with("//") && !text.starts_with("//go:build"),
        };
        is_line_comment.then(|| text.find(['\n', '\r']).unwrap_or(text.len()))
    }

    /// The length of the string that `text` starts with. `last` is the code's previous character.
    fn string(self, text: &str, last: char) -> Option<usize> {
        let inline = |quote| {
            let line = &text[..text.floor_char_boundary(MAX_INLINE)];
            let line = line.split('\n').next()?;
            let length = closed(line, 1, quote, true);
            line[1..length].ends_with(quote).then_some(length)
        };
        match (self, text.as_bytes()) {
            (Language::Rust, [b'r', b'"' | b'#', ..]) => {
                let after = text[1..].trim_start_matches('#').strip_prefix('"')?;
                let opening = text.len() - after.len();
                let closing = format!("\"{}", &text[1..opening - 1]);
                Some(closed(text, opening, &closing, false))
            }
            (Language::Rust, [b'"', ..]) => Some(closed(text, 1, "\"", true)),
            // Any other apostrophe starts a lifetime.
            (Language::Rust, [b'\'', b'\\', ..] | [b'\'', _, b'\'', ..]) => inline("'"),
            (Language::Rust, _) => None,
            (Language::Python | Language::C, [b'"', b'"', b'"', ..])
            | (Language::Python, [b'\'', b'\'', b'\'', ..]) => {
                Some(closed(text, 3, &text[..3], true))
            }
            (Language::JavaScript | Language::Go, [b'`', ..]) => {
                Some(closed(text, 1, "`", self == Language::JavaScript))
            }
            (Language::JavaScript, [b'/', ..]) if "(,=:[".contains(last) => inline("/"),
            (_, [b'"', ..]) => inline("\""),
            (_, [b'\'', ..]) => inline("'"),
            _ => None,
        }
    }
}

/// The length of a block comment in which others nest, or of all `text`.
fn nested_comment(text: &str) -> usize {
    let mut at = 2;
    let mut depth = 1_usize;
    while depth > 0 && at < text.len() {
        (at, depth) = match &text.as_bytes()[at..] {
            [b'/', b'*', ..] => (at + 2, depth + 1),
            [b'*', b'/', ..] => (at + 2, depth - 1),
            _ => (at + 1, depth),
        };
    }
    at
}

/// The length of `text` through the first `closing` at or after `start`, or all of it.
fn closed(text: &str, start: usize, closing: &str, escapes: bool) -> usize {
    let mut at = start;
    while let Some(rest @ [first, ..]) = text.as_bytes().get(at..) {
        if rest.starts_with(closing.as_bytes()) {
            return at + closing.len();
        }
        at += if escapes && *first == b'\\' { 2 } else { 1 };
    }
    text.len()
}
