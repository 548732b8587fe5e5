//! Turns UTF-16, which PowerShell writes, into UTF-8. Anything else passes as it is.

/// How many bytes decide the encoding, however the log is cut into chunks.
const SAMPLE: usize = 256;

#[derive(Debug, Default)]
pub(super) struct Decoder {
    encoding: Option<Encoding>,
    /// The sample, and after that the part of a character that a chunk left.
    held: Vec<u8>,
}

#[derive(Debug, Clone, Copy)]
enum Encoding {
    Utf8,
    Utf16(fn([u8; 2]) -> u16),
}

impl Decoder {
    pub fn push(&mut self, bytes: &[u8], take: impl FnOnce(&[u8])) {
        if let Some(Encoding::Utf8) = self.encoding {
            return take(bytes);
        }
        self.held.extend_from_slice(bytes);
        if self.encoding.is_some() || self.held.len() >= SAMPLE {
            self.flush(take);
        }
    }

    /// Gives up all the whole characters that are held.
    pub fn flush(&mut self, take: impl FnOnce(&[u8])) {
        let encoding = *self.encoding.get_or_insert_with(|| guess(&self.held));
        let Encoding::Utf16(unit) = encoding else {
            return take(&std::mem::take(&mut self.held));
        };
        let mut pairs = self.held.as_chunks().0;
        if let [whole @ .., last] = pairs
            && (0xd800..0xdc00).contains(&unit(*last))
        {
            pairs = whole;
        }
        let text: String = char::decode_utf16(pairs.iter().copied().map(unit))
            .map(|character| character.unwrap_or(char::REPLACEMENT_CHARACTER))
            .collect();
        self.held.drain(..pairs.len() * 2);
        take(text.as_bytes());
    }
}

fn guess(start: &[u8]) -> Encoding {
    let pairs = start[..start.len().min(SAMPLE)].as_chunks::<2>().0;
    // Logs are mostly ASCII, which in UTF-16 has a zero for its high byte.
    let is_high = |side: usize| {
        let is_ascii = |pair: &&[u8; 2]| pair[side] == 0 && pair[1 - side] != 0;
        pairs.iter().filter(is_ascii).count() * 2 > pairs.len()
    };
    match start {
        [0xff, 0xfe, ..] => Encoding::Utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] => Encoding::Utf16(u16::from_be_bytes),
        _ if is_high(1) => Encoding::Utf16(u16::from_le_bytes),
        _ if is_high(0) => Encoding::Utf16(u16::from_be_bytes),
        _ => Encoding::Utf8,
    }
}
