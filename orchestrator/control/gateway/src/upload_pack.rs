//! Checks the body of a git fetch, which is the only request body that the gateway forwards.

use super::refusal::Refusal;
use bytes::Bytes;
use flate2::read::GzDecoder;
use http_body_util::{BodyExt, Limited};
use hyper::HeaderMap;
use hyper::body::Incoming;
use hyper::header::CONTENT_ENCODING;
use std::io::Read;

pub const CONTENT_TYPE: &str = "application/x-git-upload-pack-request";
/// Room for about 80,000 object ids.
const MAX_BYTES: usize = 4 << 20;
const MAX_LINE: usize = 1024;

/// Returns the body, inflated.
pub async fn read(headers: &HeaderMap, body: &mut Incoming) -> Result<Bytes, Refusal> {
    let refusal = || Refusal::forbidden("its body is not a git fetch of at most 4 MiB");
    let body = Limited::new(body, MAX_BYTES).collect().await;
    let mut body = body.map_err(|_| refusal())?.to_bytes();
    if headers.contains_key(CONTENT_ENCODING) {
        let mut inflated = Vec::new();
        let mut decoder = GzDecoder::new(&*body).take(MAX_BYTES as u64 + 1);
        decoder.read_to_end(&mut inflated).map_err(|_| refusal())?;
        body = inflated.into();
    }
    if body.len() <= MAX_BYTES && is_fetch(&body) {
        Ok(body)
    } else {
        Err(refusal())
    }
}

/// Whether it is short lines of text in git's framing, which start as a fetch does.
fn is_fetch(body: &[u8]) -> bool {
    // Before a long request, git sends a flush alone to see whether it must log in.
    let starts: [&[u8]; 3] = [b"want ", b"command=fetch", b"command=ls-refs"];
    let first = body.get(4..).unwrap_or_default();
    if body != b"0000" && !starts.iter().any(|start| first.starts_with(start)) {
        return false;
    }
    let mut rest = body;
    while !rest.is_empty() {
        let Some(after) = skip_line(rest) else {
            return false;
        };
        rest = after;
    }
    true
}

fn skip_line(bytes: &[u8]) -> Option<&[u8]> {
    let (digits, rest) = bytes.split_at_checked(4)?;
    let mut length = [0; 2];
    hex::decode_to_slice(digits, &mut length).ok()?;
    let (line, rest) = match usize::from(u16::from_be_bytes(length)) {
        0 | 1 => return Some(rest),
        length @ 5..=MAX_LINE => rest.split_at_checked(length - 4)?,
        _ => return None,
    };
    let text = line.strip_suffix(b"\n").unwrap_or(line);
    (!text.iter().any(u8::is_ascii_control)).then_some(rest)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_fetch_is_whole_lines_and_nothing_else(
            lines in prop::collection::vec("[ -~]{1,60}\n?", 0..5),
            tail in prop::collection::vec(any::<u8>(), 0..20),
        ) {
            let framed = lines.iter().map(|line| format!("{:04x}{line}", line.len() + 4));
            let body = format!("0012command=fetch\n0001{}0000", framed.collect::<String>());
            prop_assert!(is_fetch(body.as_bytes()));
            prop_assert!(!is_fetch(&body.as_bytes()[..body.len() - 1]));
            prop_assert!(!is_fetch(&[body.as_bytes(), b"PACK", &tail].concat()));
            prop_assert!(!is_fetch(&tail));
        }
    }
}
