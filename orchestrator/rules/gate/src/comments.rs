//! Removes the comments from a source file.

use super::test_edits::{Language, Span};

/// What starts a comment in configuration files, SQL, Lua, Lisp, Erlang and markup.
const OTHER_MARKERS: [&str; 6] = ["#", "//", "--", ";", "%", "<!--"];

/// `source` without its comments and Python's docstrings. Every line keeps its number.
pub fn without_comments(path: &[u8], source: &str) -> String {
    let Some(language) = Language::of(path, source.as_bytes()) else {
        let is_comment = |line: &str| {
            let line = line.trim_start();
            OTHER_MARKERS.iter().any(|marker| line.starts_with(marker))
        };
        return (source.split_inclusive('\n'))
            .map(|line| if is_comment(line) { "\n" } else { line })
            .collect();
    };
    let mut code = String::new();
    let mut next = 0;
    for (span, range) in language.spans(source) {
        code.push_str(&source[next..range.start]);
        next = range.end;
        let text = &source[range];
        if span == Span::Comment || language == Language::Python && starts_a_block(&code) {
            code.extend(text.matches('\n'));
        } else {
            code.push_str(text);
        }
    }
    code + &source[next..]
}

/// Whether what follows `code` is the first statement of a module, class or function.
fn starts_a_block(code: &str) -> bool {
    let before = code.trim_end();
    before.is_empty() || before.ends_with(':') && code[before.len()..].contains('\n')
}
