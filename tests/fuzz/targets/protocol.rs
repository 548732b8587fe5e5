//! The guest's channel: however a stream is cut, it gives the same frames, and those frames
//! survive being sent again.
#![no_main]

use healhost_protocol::{Decoder, Frame, Reply, Request};
use serde::{Serialize, de::DeserializeOwned};
use std::fmt::Debug;

libfuzzer_sys::fuzz_target!(|stream: &[u8]| {
    check::<Reply>(stream);
    check::<Request>(stream);
});

fn check<M: Serialize + DeserializeOwned + PartialEq + Debug>(stream: &[u8]) {
    let whole = decode::<M>(stream, usize::MAX);
    assert_eq!(decode(stream, 1 + stream.len() % 7), whole);
    let (frames, _) = whole;
    let again: Vec<u8> = (frames.iter())
        .flat_map(|frame| frame.encode().expect("a frame that was read can be sent"))
        .collect();
    assert_eq!(decode(&again, usize::MAX), (frames, None));
}

/// The frames before the first error, and that error.
fn decode<M: DeserializeOwned>(stream: &[u8], piece: usize) -> (Vec<Frame<M>>, Option<String>) {
    let mut decoder = Decoder::default();
    let mut frames = Vec::new();
    for bytes in stream.chunks(piece) {
        decoder.feed(bytes);
        while let Some(frame) = decoder.next_frame().transpose() {
            match frame {
                Ok(frame) => frames.push(frame),
                Err(error) => return (frames, Some(error.to_string())),
            }
        }
    }
    (frames, None)
}
