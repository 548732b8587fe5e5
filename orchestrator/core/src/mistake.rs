//! Explains a mistake in a TOML file that a person wrote.

use crate::text::one_line;
use serde::de::DeserializeOwned;

/// Reads TOML, with or without a byte order mark. An error is one line, with its line number.
pub fn parse_toml<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    let text = text.trim_start_matches('\u{feff}');
    toml::from_str(text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start));
        let line = before.unwrap_or_default().matches('\n').count() + 1;
        let message = error.message();
        let message = suggest(message).unwrap_or_else(|| message.to_owned());
        format!("line {line}: {}", one_line(&message, 400))
    })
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
