//! The Debian package, installed in the lab host under systemd, with real Firecracker.
//! See `docs/development/testing.md`.
#![allow(clippy::unwrap_used, reason = "test helpers may panic")]

#[path = "../harness/mod.rs"]
pub mod harness;

mod appliance;
mod faults;
mod fleet;
mod installed;
mod lab;
mod upkeep;
