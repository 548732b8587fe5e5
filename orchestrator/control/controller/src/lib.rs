//! Watches repositories, takes reports, publishes patches, and answers every front end.
//!
//! ```text
//! operator ─control─▶ serve ─▶ subprocesses ─socket─▶ sandbox daemon ─▶ jailer ─▶ Firecracker
//!                     the account, with the keys  root, with no key           a uid each
//! ```
#![forbid(unsafe_code)]

pub mod api;
mod collector;
pub mod config_snapshot;
pub mod control;
pub mod doctor;
pub mod inbox;
mod live;
pub mod notify;
pub mod observe;
pub mod seccomp;
pub mod serve;
pub mod server;
pub mod startable;
pub mod stats;
pub mod subprocess;
pub mod triage;
pub mod watch;

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(7),
        failure_persistence: None,
        ..Default::default()
    }
}
