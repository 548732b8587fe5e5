//! Reads and writes key files in PEM form.

use pem::{EncodeConfig, LineEnding, Pem};
use std::io::{self, Read};
use std::path::Path;

const MAX_BYTES: u64 = 1 << 20;

/// The contents of each block with this label. There are none if any block is malformed.
pub fn read(path: &Path, label: &str) -> io::Result<Vec<Vec<u8>>> {
    let mut bytes = Vec::new();
    (std::fs::File::open(path)?.take(MAX_BYTES)).read_to_end(&mut bytes)?;
    let blocks = pem::parse_many(bytes).unwrap_or_default().into_iter();
    let wanted = blocks.filter(|block| block.tag() == label);
    Ok(wanted.map(Pem::into_contents).collect())
}

pub fn encode(label: &str, der: &[u8]) -> String {
    let config = EncodeConfig::new().set_line_ending(LineEnding::LF);
    pem::encode_config(&Pem::new(label, der), config)
}
