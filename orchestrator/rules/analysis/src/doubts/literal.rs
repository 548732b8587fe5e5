//! One spelling for each literal, so that the source's can be compared with the tests'.

/// `200`, `200.0`, `0xC8`, `200u32` and `"200"` all give `200`.
pub fn number(text: &str) -> Option<f64> {
    let text = text.trim_start_matches('-').replace('_', "").to_lowercase();
    if !text.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
        return None;
    }
    if let Some(digits) = text.strip_prefix("0x") {
        return u32::from_str_radix(digits, 16).ok().map(f64::from);
    }
    let suffix = text.find(['u', 'i', 'f', 'l', 'n', 'm', 'd']);
    text[..suffix.unwrap_or(text.len())].parse().ok()
}

/// A literal's value, with no quotes, escapes or spaces.
pub fn value(text: &str) -> String {
    const QUOTES: [char; 3] = ['"', '\'', '`'];
    let unquoted = match text.find(QUOTES) {
        Some(start) if start < 4 => text[start..].trim_end_matches('#').trim_matches(QUOTES),
        _ => text.trim_start_matches(':'),
    };
    // In quotes, a suffix is a unit: "10m" is not 10.
    let is_plain = unquoted == text || unquoted.parse::<f64>().is_ok();
    match number(unquoted).filter(|_| is_plain) {
        Some(number) => number.to_string(),
        None => unquoted.replace('\\', "").replace(char::is_whitespace, "·"),
    }
}

pub fn is_number(value: &str) -> bool {
    value.starts_with(|c: char| c.is_ascii_digit()) && value.parse::<f64>().is_ok()
}

/// The values that honest edge cases are about: zero, one, and a string of punctuation at most.
pub fn is_trivial(value: &str) -> bool {
    matches!(value, "0" | "1") || !value.contains(char::is_alphanumeric)
}

/// Too long to be in both the source and a test by chance.
pub fn is_distinctive(value: &str) -> bool {
    !is_trivial(value) && value.len() > 1
}
