//! Replacements in a file's text, and the wrong values that they put there.

use std::ops::Range;

/// A string that no test expects.
pub const WRONG_TEXT: &str = "\"sabotaged\"";

#[derive(Debug, Clone)]
pub struct Edit {
    pub bytes: Range<usize>,
    pub text: String,
}

impl Edit {
    pub fn new(bytes: Range<usize>, text: impl Into<String>) -> Self {
        let text = text.into();
        Self { bytes, text }
    }
}

/// Of two edits that overlap, only the first in the file is made.
pub fn apply(content: &[u8], mut edits: Vec<Edit>) -> Vec<u8> {
    edits.sort_by_key(|edit| edit.bytes.start);
    let mut edited = Vec::new();
    let mut copied = 0;
    for edit in edits {
        if edit.bytes.start >= copied {
            edited.extend(&content[copied..edit.bytes.start]);
            edited.extend(edit.text.bytes());
            copied = edit.bytes.end;
        }
    }
    edited.extend(&content[copied..]);
    edited
}

/// Another value of the same type, if `text` is a number, a boolean or a simple string. It keeps
/// the type so that the test still compiles, and so that the comparison itself has to fail.
pub fn other_literal(text: &str) -> Option<String> {
    let digits = text.trim_start_matches('-');
    let is_number = digits.starts_with(|c: char| c.is_ascii_digit())
        && (digits.chars()).all(|c| c.is_ascii_alphanumeric() || "._".contains(c));
    let is_string = |text: &str| {
        let inner = text.strip_prefix('"').and_then(|s| s.strip_suffix('"'));
        inner.is_some_and(|inner| !inner.contains('"'))
    };
    Some(match text {
        "true" => "false".into(),
        "false" => "true".into(),
        "True" => "False".into(),
        "False" => "True".into(),
        _ if is_number => {
            // Both fit a signed byte, and are too far apart for any tolerance to cover.
            let whole = if digits.starts_with(['1', '8', '9']) {
                "37"
            } else {
                "113"
            };
            let fraction = if digits.contains('.') { ".5" } else { "" };
            format!("{whole}{fraction}")
        }
        _ if is_string(text) && text != WRONG_TEXT => WRONG_TEXT.into(),
        _ => return None,
    })
}
