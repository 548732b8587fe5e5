//! Reads what CI printed: a short digest of a long log, and the results of the tests in it.
//!
//! Nothing here opens a file or a socket, or reads the clock.
#![forbid(unsafe_code)]

pub mod digest;
pub mod results;
mod search;

#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
