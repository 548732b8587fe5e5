//! Outbound connections and inbound listeners, with the limits that every one of them keeps.
#![forbid(unsafe_code)]

pub mod address;
pub mod exchange;
pub mod listener;
pub mod scrub;
pub mod transport;

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(7),
        failure_persistence: None,
        ..Default::default()
    }
}
