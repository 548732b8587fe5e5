//! JSON from a stranger.

use healhost_base::text::one_line;
use serde::de::DeserializeOwned;
use std::borrow::Cow;

/// Deeper than any vendor's payload, and shallow enough to walk by recursion.
pub const MAX_DEPTH: usize = 64;

/// Reads UTF-8, with or without a byte order mark. An error is one line.
pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    let bytes = bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes);
    serde_json::from_slice(&mended(bytes)?).map_err(|why| one_line(&why.to_string(), 400))
}

/// A JavaScript sender that cuts a string at its cap can leave half a surrogate pair, which is
/// valid JSON but no character. Each becomes U+FFFD. The same pass bounds the depth.
fn mended(bytes: &[u8]) -> Result<Cow<'_, [u8]>, String> {
    let unit = |at: usize| {
        let digits = bytes.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let (mut text, mut at, mut depth, mut is_in_string) = (Cow::from(bytes), 0, 0_usize, false);
    while let Some(byte) = bytes.get(at) {
        match (byte, is_in_string) {
            (b'"', _) => is_in_string = !is_in_string,
            (b'[' | b'{', false) if depth == MAX_DEPTH => {
                return Err(format!("it is nested over {MAX_DEPTH} deep"));
            }
            (b'[' | b'{', false) => depth += 1,
            (b']' | b'}', false) => depth = depth.saturating_sub(1),
            (b'\\', true) => {
                match (unit(at), unit(at + 6)) {
                    (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => at += 6,
                    (Some(0xd800..=0xdfff), _) => {
                        text.to_mut()[at + 2..at + 6].copy_from_slice(b"fffd");
                    }
                    _ => {}
                }
                at += 1;
            }
            _ => {}
        }
        at += 1;
    }
    Ok(text)
}
