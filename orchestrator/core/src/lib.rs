//! The rules of a heal. Nothing here reads a file, a socket or the clock.
#![forbid(unsafe_code)]

pub mod budget;
pub mod digest;
pub mod gate;
pub mod handover;
pub mod health;
mod incident;
pub mod intake;
pub mod layer;
pub mod lfs;
pub mod memory;
pub mod mistake;
mod outcome;
pub mod pull_request;
pub mod red_on_both;
pub mod results;
pub mod secrets;
mod state;
pub mod text;
pub mod triage;
pub mod verdict;
pub mod watch;

pub use incident::{Check, Incident, Service};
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
