//! What the host and the guest's programs must agree on: the jobs that the host gives to the
//! built-in fixers and the job runner, the detectors' options, the format of a recording, and the
//! names of shared files and variables.
//!
//! The host links this crate in place of those programs. Nothing here does I/O.
#![forbid(unsafe_code)]

pub mod agent;
pub mod ci;
pub mod context;
pub mod detector;
pub mod recording;
pub mod revert;
pub mod tools;

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let mut config = proptest::test_runner::Config::with_cases(256);
    config.rng_seed = proptest::test_runner::RngSeed::Fixed(4);
    config.failure_persistence = None;
    config
}
