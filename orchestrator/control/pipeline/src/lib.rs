//! One heal, from its options to a verified patch and its proof.
#![forbid(unsafe_code)]

pub mod capacity;
pub mod correlate;
mod destination;
pub mod fixer;
pub mod heal;
mod memory;
pub mod options;
pub mod progress;
pub mod recordings;
pub mod review;
pub mod sandbox;

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(7),
        failure_persistence: None,
        ..Default::default()
    }
}
