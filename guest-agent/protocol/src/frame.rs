//! Framing: a version byte, a kind byte, a big-endian 32-bit length, and the payload.

use serde::Serialize;
use serde::de::DeserializeOwned;

/// The protocol version, which starts every frame.
pub const VERSION: u8 = 1;
/// The longest payload. It bounds what a peer can make the other side hold.
pub const MAX_PAYLOAD: usize = 1 << 20;

const HEADER: usize = 6;
const MESSAGE: u8 = 1;
const DATA: u8 = 2;
const STDERR: u8 = 3;

/// One frame. `M` is the message type of its direction.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Frame<M> {
    /// A request or reply, as JSON.
    Message(M),
    /// A piece of a file or of standard output.
    Data(Vec<u8>),
    /// A piece of standard error.
    Stderr(Vec<u8>),
}

/// Why bytes are not frames. The stream cannot be read further.
#[derive(Debug, thiserror::Error)]
pub enum ProtocolError {
    #[error("protocol version {0} is not the expected {VERSION}")]
    Version(u8),
    #[error("frame kind {0} is unknown")]
    Kind(u8),
    #[error("a frame of {0} bytes is over the limit of {MAX_PAYLOAD}")]
    TooLong(usize),
    /// The parser's own text is left out, since it can quote the peer.
    #[error("a message is malformed")]
    Malformed,
}

impl<M: Serialize> Frame<M> {
    pub fn encode(&self) -> Result<Vec<u8>, ProtocolError> {
        let json;
        let (kind, payload) = match self {
            Self::Message(message) => {
                json = serde_json::to_vec(message).map_err(|_| ProtocolError::Malformed)?;
                (MESSAGE, &json)
            }
            Self::Data(bytes) => (DATA, bytes),
            Self::Stderr(bytes) => (STDERR, bytes),
        };
        let length = u32::try_from(payload.len())
            .ok()
            .filter(|_| payload.len() <= MAX_PAYLOAD)
            .ok_or(ProtocolError::TooLong(payload.len()))?;
        Ok([&[VERSION, kind], &length.to_be_bytes()[..], payload].concat())
    }
}

/// Turns a byte stream, cut anywhere, back into frames.
#[derive(Debug, Default)]
pub struct Decoder {
    buffer: Vec<u8>,
    /// How much of the buffer has become frames.
    used: usize,
}

impl Decoder {
    pub fn feed(&mut self, bytes: &[u8]) {
        self.buffer.drain(..std::mem::take(&mut self.used));
        self.buffer.extend_from_slice(bytes);
    }

    /// The next frame, or `None` until more bytes are fed. A bad header is refused at once,
    /// without waiting for its payload.
    pub fn next_frame<M: DeserializeOwned>(&mut self) -> Result<Option<Frame<M>>, ProtocolError> {
        let rest = &self.buffer[self.used..];
        let Some(&[version, kind, ref length @ ..]) = rest.first_chunk::<HEADER>() else {
            return Ok(None);
        };
        let length = u32::from_be_bytes(*length) as usize;
        if version != VERSION {
            return Err(ProtocolError::Version(version));
        }
        if !(MESSAGE..=STDERR).contains(&kind) {
            return Err(ProtocolError::Kind(kind));
        }
        if length > MAX_PAYLOAD {
            return Err(ProtocolError::TooLong(length));
        }
        let Some(payload) = rest.get(HEADER..HEADER + length) else {
            return Ok(None);
        };
        let frame = match kind {
            MESSAGE => Frame::Message(
                serde_json::from_slice(payload).map_err(|_| ProtocolError::Malformed)?,
            ),
            DATA => Frame::Data(payload.to_vec()),
            _ => Frame::Stderr(payload.to_vec()),
        };
        self.used += HEADER + length;
        Ok(Some(frame))
    }
}
