//! The rules of a heal. Nothing here reads a file, a socket or the clock.
#![forbid(unsafe_code)]

pub mod budget;
pub mod downloads;
pub mod fixer_input;
pub mod fleet;
mod heal_spec;
pub mod health;
pub mod intake;
pub mod memory;
mod outcome;
pub mod pull_request;
pub mod red_on_both;
mod state;
pub mod triage;
pub mod verdict;
pub mod watch;

pub use heal_spec::{Check, CiJob, CiRun, HealSpec, Service, short_name};
pub use outcome::Outcome;
pub use state::State;

#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
