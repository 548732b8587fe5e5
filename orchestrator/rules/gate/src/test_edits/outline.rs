//! A test file's structure, as its indentation and braces show it.

use super::language::Language;

/// A line that holds code. Its links are indices into the outline.
pub(super) struct Line<'a> {
    /// Counted from zero, among all the file's lines.
    pub number: usize,
    /// Trimmed, as written.
    pub text: &'a str,
    /// Trimmed, without comments and strings.
    pub code: &'a str,
    /// How many braces are open before it.
    pub braces: isize,
    /// The line that it is indented under.
    pub parent: Option<usize>,
    /// The line that this decorator, attribute or annotation applies to.
    pub decorates: Option<usize>,
}

impl Line<'_> {
    /// Whether the line is more than punctuation, which every test shares.
    pub fn has_words(&self) -> bool {
        self.code != "end" && self.code.contains(char::is_alphanumeric)
    }
}

/// `code` is [`Language::code`] of `source`.
pub(super) fn outline<'a>(language: Language, source: &'a str, code: &'a str) -> Vec<Line<'a>> {
    let mut lines: Vec<Line> = Vec::new();
    // Both hold a line's indentation and index.
    let mut open: Vec<(usize, usize)> = Vec::new();
    let mut decorators: Vec<(usize, usize)> = Vec::new();
    let mut braces = 0;
    for (number, (text, padded)) in source.lines().zip(code.lines()).enumerate() {
        let code = padded.trim();
        let index = lines.len();
        if code.is_empty() {
            continue;
        }
        let indent = padded.len() - padded.trim_start().len();
        // The end of a long signature or string, a brace on its own line, or a preprocessor's line.
        let continues = code.starts_with([')', ']', '{'])
            || indent > text.len() - text.trim_start().len()
            || code == "where"
            || (language == Language::C && code.starts_with('#'));
        if !continues {
            open.truncate(open.partition_point(|&(outer, _)| outer < indent));
        }
        lines.push(Line {
            number,
            text: text.trim(),
            code,
            braces,
            parent: open.last().map(|&(_, parent)| parent),
            decorates: None,
        });
        let step = |c| isize::from(c == '{') - isize::from(c == '}');
        braces += code.chars().map(step).sum::<isize>();
        if continues {
            continue;
        }
        open.push((indent, index));
        if is_decorator(language, code) {
            decorators.push((indent, index));
        } else {
            while let Some((_, decorator)) = decorators.pop_if(|(own, _)| *own >= indent) {
                lines[decorator].decorates = Some(index);
            }
        }
    }
    lines
}

fn is_decorator(language: Language, code: &str) -> bool {
    let stands_alone = !code.ends_with(['{', '}', ';']);
    match language {
        Language::Python => code.starts_with('@'),
        Language::Script => code.starts_with("@tag "),
        Language::Rust => code.starts_with("#[") && stands_alone,
        Language::C => code.starts_with(['@', '[']) && stands_alone && !code.ends_with(','),
        Language::JavaScript | Language::Go => false,
    }
}
