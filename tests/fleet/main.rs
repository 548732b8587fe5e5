//! A fleet: the built programs, a real nats-server, and each host in a network namespace of its own.
//! See `docs/development/testing.md`.
#![allow(clippy::unwrap_used, reason = "test helpers may panic")]

mod admin;
mod bench;
mod chaos;
mod faults;
#[path = "../harness/mod.rs"]
pub mod harness;
mod healing;
mod network;
mod rig;
mod simulated;
#[path = "../unattended/site.rs"]
pub mod site;
mod trust;
