//! The decoder reads what a hostile guest writes.

use healhost_protocol::{Decoder, Exit, Frame, MAX_PAYLOAD, ProtocolError, Reply, VERSION};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn frames() -> impl Strategy<Value = Vec<Frame<Reply>>> {
    let frame = prop_oneof![
        vec(any::<u8>(), 0..300).prop_map(Frame::Data),
        vec(any::<u8>(), 0..300).prop_map(Frame::Stderr),
        any::<String>().prop_map(|text| Frame::Message(Reply::Failed(text))),
        any::<Option<i32>>()
            .prop_map(|code| Frame::Message(Reply::Exited(Exit { code, limit: None }))),
    ];
    vec(frame, 1..8)
}

fn encode(frames: &[Frame<Reply>]) -> Vec<u8> {
    let encoded = frames.iter().map(|frame| frame.encode().expect("small"));
    encoded.flatten().collect()
}

/// The frames before the first error, and that error.
fn decode(bytes: &[u8], piece: usize) -> (Vec<Frame<Reply>>, Option<String>) {
    let (mut decoder, mut frames) = (Decoder::default(), Vec::new());
    for piece in bytes.chunks(piece) {
        decoder.feed(piece);
        while let Some(next) = decoder.next_frame().transpose() {
            match next {
                Ok(frame) => frames.push(frame),
                Err(error) => return (frames, Some(error.to_string())),
            }
        }
    }
    (frames, None)
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn frames_survive_any_split(frames in frames(), piece in 1..400usize) {
        prop_assert_eq!(decode(&encode(&frames), piece), (frames, None));
    }

    #[test]
    fn a_cut_stream_yields_only_whole_frames(frames in frames(), cut: prop::sample::Index) {
        let bytes = encode(&frames);
        let (decoded, error) = decode(&bytes[..cut.index(bytes.len())], 7);
        prop_assert!(error.is_none() && decoded.len() < frames.len());
        prop_assert!(frames.starts_with(&decoded));
    }

    #[test]
    fn a_damaged_stream_reads_the_same_however_it_is_split(
        frames in frames(),
        damage in vec(any::<(prop::sample::Index, u8)>(), 1..6),
        piece in 1..400usize,
    ) {
        let mut bytes = encode(&frames);
        for (place, byte) in damage {
            *place.get_mut(&mut bytes) = byte;
        }
        prop_assert_eq!(decode(&bytes, piece), decode(&bytes, bytes.len()));
    }

    #[test]
    fn a_header_is_judged_before_its_payload_comes(
        version in 0..3u8,
        kind in 0..6u8,
        length in 1..2u32 << 20,
    ) {
        let header = [&[version, kind][..], &length.to_be_bytes()].concat();
        let valid = version == VERSION && (1..=3).contains(&kind) && length as usize <= MAX_PAYLOAD;
        prop_assert_eq!(decode(&header, 1).1.is_none(), valid);
    }
}

#[test]
fn an_oversized_frame_is_not_sent() {
    let frame = Frame::<Reply>::Data(vec![0; MAX_PAYLOAD + 1]);
    assert!(matches!(frame.encode(), Err(ProtocolError::TooLong(_))));
}
