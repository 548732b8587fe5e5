//! The Debian package: its files, then installed in the lab host, under systemd and with real
//! Firecracker. See `docs/development/testing.md`.
#![allow(clippy::unwrap_used, reason = "test helpers may panic")]

mod adoption;
mod appliance;
mod faults;
#[path = "../e2e/harness/mod.rs"]
#[allow(clippy::new_without_default, reason = "it builds an image")]
pub mod harness;
mod installed;
mod lab;
mod package;
mod upkeep;
