//! Server-sent events. Only their data is read: every dialect repeats an event's name in it.

pub const MAX_EVENT: usize = 8 << 20;

#[derive(Default)]
pub struct Decoder {
    line: Vec<u8>,
    data: Vec<u8>,
    follows_return: bool,
}

impl Decoder {
    /// Returns the data of each event that these bytes complete.
    pub fn push(&mut self, bytes: &[u8]) -> Result<Vec<Vec<u8>>, String> {
        let mut events = Vec::new();
        for &byte in bytes {
            let followed_return = std::mem::replace(&mut self.follows_return, byte == b'\r');
            match byte {
                b'\n' if followed_return => {}
                b'\r' | b'\n' => events.extend(self.end_line()),
                _ if self.line.len() + self.data.len() < MAX_EVENT => self.line.push(byte),
                _ => return Err(format!("it sent an event of more than {MAX_EVENT} bytes")),
            }
        }
        Ok(events)
    }

    fn end_line(&mut self) -> Option<Vec<u8>> {
        let line = std::mem::take(&mut self.line);
        if line.is_empty() {
            let event = std::mem::take(&mut self.data).trim_ascii().to_vec();
            return Some(event).filter(|event| !event.is_empty());
        }
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
        if let Some(data) = line.strip_prefix(b"data:") {
            // To JSON, a space between two lines is as good as a line feed.
            self.data.extend_from_slice(data.trim_ascii_start());
            self.data.push(b' ');
        }
        None
    }
}

/// `data` is JSON, in which a line's end can only be white space.
pub fn encode(name: Option<&str>, data: &[u8]) -> Vec<u8> {
    let name = name.filter(|name| name.bytes().all(|byte| byte.is_ascii_graphic()));
    let mut event = name
        .map(|name| format!("event: {name}\n"))
        .unwrap_or_default()
        .into_bytes();
    event.extend_from_slice(b"data: ");
    event.extend(data.iter().filter(|byte| !matches!(byte, b'\r' | b'\n')));
    event.extend_from_slice(b"\n\n");
    event
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::seeded;
    use proptest::prelude::*;

    #[test]
    fn an_endless_event_is_refused() {
        let line = [b"data: ", &[b'x'; 1 << 20][..], b"\n"].concat();
        let mut decoder = Decoder::default();
        assert!((0..9).any(|_| decoder.push(&line).is_err()));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn events_survive_any_line_ending_and_any_split(
            events in prop::collection::vec("[a-zé{}:\"]{1,20}", 0..8),
            ending in prop::sample::select(&["\n", "\r\n", "\r"][..]),
            size in 1..40usize,
        ) {
            let wire = events.iter().map(|event| format!(": hello\nevent: e\ndata: {event}\ndata:1\n\n"));
            let wire = wire.collect::<String>().replace('\n', ending);
            let mut decoder = Decoder::default();
            let read: Vec<_> = wire.as_bytes().chunks(size).flat_map(|chunk| decoder.push(chunk).unwrap()).collect();
            let expected: Vec<_> = events.iter().map(|event| format!("{event} 1").into_bytes()).collect();
            prop_assert_eq!(read, expected);
        }
    }
}
