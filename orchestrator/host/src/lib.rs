//! The host's side of a heal: the pipeline, the ledger, the git mirror and the command line.
#![forbid(unsafe_code)]

mod audit;
mod bench;
mod candidate;
mod care;
mod changes;
pub mod cli;
mod collector;
mod config;
mod context;
mod correlate;
mod demo;
mod destination;
mod detector;
mod doctor;
mod fixer;
pub mod forge;
pub mod gateway;
mod git;
mod html;
mod inbox;
mod interrupt;
mod ledger;
mod listener;
mod memory;
mod mirror;
pub mod notify;
mod observe;
mod opinion;
mod patch_file;
mod pipeline;
pub mod presets;
mod progress;
mod proof;
mod proposal;
pub mod proxy;
mod secret_file;
pub mod server;
mod service;
mod signing;
mod state_dir;
mod stats;
mod transport;
mod tree;
mod triage;
mod watch;

pub use ledger::Ledger;

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(7),
        failure_persistence: None,
        ..Default::default()
    }
}
