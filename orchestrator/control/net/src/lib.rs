//! Outbound connections and inbound listeners, with the limits that every one of them keeps.
#![forbid(unsafe_code)]

pub mod address;
pub mod client;
mod endpoint;
pub mod exchange;
pub mod listener;
mod proxy;
pub mod scrub;
pub mod transport;
mod trust;

pub use endpoint::Endpoint;
pub use proxy::{Environment, PROXY_VARIABLES};
pub use trust::Trust;

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(7),
        failure_persistence: None,
        ..Default::default()
    }
}
