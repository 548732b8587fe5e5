//! Reads untrusted JSON.

use encoding_rs_io::DecodeReaderBytesBuilder;
use healhost_base::text::one_line;
use serde::de::DeserializeOwned;
use std::borrow::Cow;
use std::io::Read;

/// Deeper than any vendor's payload, and shallow enough to walk by recursion.
pub const MAX_DEPTH: usize = 64;

/// Reads UTF-8, or UTF-16 with a byte order mark. An error is one line.
pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    serde_json::from_slice(&without_lone_surrogates(&to_utf8(bytes))?)
        .map_err(|why| one_line(&why.to_string(), 400))
}

/// Decodes text by its byte order mark, if it has one. Invalid UTF-8 is left for the parser to refuse.
pub(crate) fn to_utf8(bytes: &[u8]) -> Vec<u8> {
    let mut decoder = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(bytes);
    let mut text = Vec::new();
    decoder
        .read_to_end(&mut text)
        .expect("a slice can always be read");
    text
}

/// A JavaScript sender that cuts a string at its cap can leave half a surrogate pair, which is
/// valid JSON but no character. Each becomes U+FFFD. The same pass bounds the depth.
fn without_lone_surrogates(bytes: &[u8]) -> Result<Cow<'_, [u8]>, String> {
    let unit = |at: usize| {
        let digits = bytes.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut text = Cow::from(bytes);
    let mut at = 0;
    let mut depth = 0_usize;
    let mut is_in_string = false;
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
