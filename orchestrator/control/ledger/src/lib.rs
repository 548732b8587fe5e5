//! The host's records: the ledger, its signed audit trail, proofs, and their backup and retention.
//!
//! The fields of its serialisable types are stored, or printed as JSON, so their names are stable.
#![forbid(unsafe_code)]

pub mod audit;
pub mod db;
mod finding;
pub mod format;
pub mod layout;
pub mod maintenance;
pub mod proof;
pub mod signing;
mod state_dir;

pub use db::{Ledger, Record, RunRecord, VmRecord};
pub use state_dir::StateDir;

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(7),
        failure_persistence: None,
        ..Default::default()
    }
}
