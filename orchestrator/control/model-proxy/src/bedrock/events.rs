//! AWS's binary event stream. A message is: its length, its headers' length, a CRC of those two,
//! the headers, the payload, and a CRC of all that.

use crate::sse::MAX_EVENT;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

const PRELUDE: usize = 12;
const CRC: usize = 4;
const DAMAGED: &str = "its event stream is damaged";

#[derive(Default)]
pub struct Decoder {
    buffer: Vec<u8>,
}

impl Decoder {
    /// Returns the Anthropic event in each message that these bytes complete.
    pub fn push(&mut self, bytes: &[u8]) -> Result<Vec<Vec<u8>>, String> {
        self.buffer.extend_from_slice(bytes);
        let mut events = Vec::new();
        let mut rest = &self.buffer[..];
        while let Some(prelude) = rest.get(..PRELUDE) {
            let length = checked(prelude).and_then(number);
            let length = length.filter(|length| (PRELUDE + CRC..=MAX_EVENT).contains(length));
            let Some((message, after)) = rest.split_at_checked(length.ok_or(DAMAGED)?) else {
                break;
            };
            events.push(event(message).ok_or(DAMAGED)?);
            rest = after;
        }
        self.buffer.drain(..self.buffer.len() - rest.len());
        Ok(events)
    }
}

fn number(bytes: &[u8]) -> Option<usize> {
    Some(u32::from_be_bytes(*bytes.first_chunk()?) as usize)
}

/// The bytes before their CRC, if it is right.
fn checked(bytes: &[u8]) -> Option<&[u8]> {
    let (covered, crc) = bytes.split_last_chunk()?;
    (crc32fast::hash(covered) == u32::from_be_bytes(*crc)).then_some(covered)
}

fn event(message: &[u8]) -> Option<Vec<u8>> {
    let (headers, payload) =
        checked(message)?[PRELUDE..].split_at_checked(number(&message[4..])?)?;
    let headers = text_headers(headers)?;
    let header = |name: &str| {
        Some(
            headers
                .iter()
                .find(|header| header.0 == name.as_bytes())?
                .1
                .clone(),
        )
    };
    let payload: Value = serde_json::from_slice(payload).unwrap_or_default();
    if header(":message-type")? == "event" {
        return STANDARD.decode(payload["bytes"].as_str()?).ok();
    }
    let kind = header(":exception-type").or_else(|| header(":error-code"));
    let message = header(":error-message").map_or_else(|| payload["message"].clone(), Value::from);
    let error = json!({"type": "error", "error": {"type": kind, "message": message}});
    Some(error.to_string().into_bytes())
}

fn text_headers(mut bytes: &[u8]) -> Option<Vec<(&[u8], String)>> {
    let mut headers = Vec::new();
    while let Some(&length) = bytes.split_off_first() {
        let name = bytes.split_off(..usize::from(length))?;
        let kind = *bytes.split_off_first()?;
        let length = match kind {
            0 | 1 => 0,
            2 => 1,
            3 => 2,
            4 => 4,
            5 | 8 => 8,
            6 | 7 => u16::from_be_bytes(*bytes.split_off(..2)?.first_chunk()?),
            9 => 16,
            _ => return None,
        };
        let value = bytes.split_off(..usize::from(length))?;
        if kind == 7 {
            headers.push((name, String::from_utf8_lossy(value).into_owned()));
        }
    }
    Some(headers)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::seeded;
    use proptest::prelude::*;
    use proptest::sample::Index;

    /// The event `{}` after an integer header. botocore's decoder accepts it.
    const MESSAGE: &str = "0000003e0000001d1835b557016e04000000010d3a6d6573736167652d747970\
                           650700056576656e747b226279746573223a20226533303d227da6cdb74c";

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn messages_survive_any_split(count in 0..5usize, size in 1..200usize) {
            let (wire, mut decoder) = (hex::decode(MESSAGE).unwrap().repeat(count), Decoder::default());
            let events: Vec<_> = wire.chunks(size).flat_map(|chunk| decoder.push(chunk).unwrap()).collect();
            prop_assert_eq!(events, vec![b"{}".to_vec(); count]);
        }

        #[test]
        fn any_changed_byte_is_noticed(at in any::<Index>(), change in 1..=255u8) {
            let mut wire = hex::decode(MESSAGE).unwrap();
            *at.get_mut(&mut wire) ^= change;
            prop_assert!(Decoder::default().push(&wire).is_err());
        }

        #[test]
        fn any_headers_are_read_without_a_panic(bytes in prop::collection::vec(0..11u8, 0..40)) {
            text_headers(&bytes);
        }
    }
}
