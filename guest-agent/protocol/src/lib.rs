//! The messages between the host and the guest agent.
//!
//! The host sends one [`Request`] at a time. The agent may stream bytes, and then ends every
//! request with one [`Reply`]. Both directions use the same [`Frame`]s.

mod frame;
pub mod layout;
mod message;

pub use frame::{Decoder, Frame, MAX_PAYLOAD, ProtocolError, VERSION};
pub use message::{Exec, Exit, Limit, Limits, Reply, Request, User};
