//! The text form of keys (RFC 7468).

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use std::io::{self, Read};
use std::path::Path;

const MAX_BYTES: u64 = 1 << 20;

pub fn read(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    (std::fs::File::open(path)?.take(MAX_BYTES)).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

pub fn encode(label: &str, der: &[u8]) -> String {
    let lines: Vec<_> = der.chunks(48).map(|line| STANDARD.encode(line)).collect();
    let body = lines.join("\n");
    format!("-----BEGIN {label}-----\n{body}\n-----END {label}-----\n")
}

/// Every block with this label. Absent if there is none, or if one is malformed.
pub fn decode(label: &str, text: &str) -> Option<Vec<Vec<u8>>> {
    let [begin, end] = ["BEGIN", "END"].map(|edge| format!("-----{edge} {label}-----"));
    let block = |rest: &str| {
        let body: String = rest.split_once(&end)?.0.split_whitespace().collect();
        STANDARD.decode(body).ok()
    };
    let blocks: Option<Vec<_>> = text.split(&begin).skip(1).map(block).collect();
    blocks.filter(|blocks| !blocks.is_empty())
}
