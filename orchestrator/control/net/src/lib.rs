//! Outbound connections and inbound listeners, with the limits that every one of them keeps.
//!
//! Outbound calls use [`client`], which is reqwest. [`transport`] is for the three callers that
//! must control the connection itself. Servers accept with [`listener`], and those that face the
//! network answer through [`server`].
#![forbid(unsafe_code)]

pub mod address;
pub mod client;
mod connection_limit;
mod endpoint;
pub mod listener;
mod proxy;
pub mod scrub;
pub mod server;
pub mod transport;
mod trust;

pub use endpoint::Endpoint;
pub use proxy::{Environment, LOOPBACK, PROXY_VARIABLES, process_variable};
pub use trust::Trust;

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(7),
        failure_persistence: None,
        ..Default::default()
    }
}
