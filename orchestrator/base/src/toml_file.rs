//! Explains a mistake in a TOML file that a person wrote.

use crate::text::one_line;
use serde::de::DeserializeOwned;

/// Reads TOML, with or without a byte order mark. An error is one line, with its line number.
pub fn parse_toml<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    // The parser would keep a carriage return in a string of several lines, and so in a command.
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    toml::from_str(&text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start));
        let line = before.unwrap_or_default().matches('\n').count() + 1;
        let message = error.message();
        let message = suggest(message).unwrap_or_else(|| without_value(message));
        format!("line {line}: {}", one_line(&message, 400))
    })
}

/// A string in the wrong place can hold a password.
fn without_value(message: &str) -> String {
    match (
        message.starts_with("invalid type: string"),
        message.rsplit_once(", expected "),
    ) {
        (true, Some((_, expected))) => format!("invalid type: string, expected {expected}"),
        _ => message.to_owned(),
    }
}

/// Whether two names differ only in case, or by one slip of the finger.
pub fn is_slip(typed: &str, name: &str) -> bool {
    strsim::damerau_levenshtein(&typed.to_lowercase(), &name.to_lowercase()) <= 1
}

/// Serde says "unknown field `a`, expected one of `b`, `c`". This keeps the nearest, if one is near.
fn suggest(message: &str) -> Option<String> {
    let (unknown, expected) = message.split_once(", expected ")?;
    let typed = unknown.strip_prefix("unknown ")?.split('`').nth(1)?;
    let typed = typed.to_lowercase().replace('-', "_");
    let names = expected.split('`').skip(1).step_by(2);
    let scored = names.map(|name| (strsim::jaro_winkler(&typed, name), name));
    let (likeness, name) = scored.max_by(|a, b| a.0.total_cmp(&b.0))?;
    (likeness > 0.8).then(|| format!("{unknown}; did you mean `{name}`?"))
}
