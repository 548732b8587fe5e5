//! What the sandbox daemon and its client agree on: the messages, how they travel, and the two
//! tables of the configuration that the daemon reads.
#![forbid(unsafe_code)]

mod message;
pub mod settings;
pub mod transport;

pub use message::{
    BaselineInfo, BuildEvent, Call, Confinement, Diagnosis, Edition, Outcome, Reply, Request,
    VERSION,
};
