//! Unattended healing: the built programs, real VMs, and a forge on loopback. See `docs/development/testing.md`.
#![allow(clippy::unwrap_used, reason = "test helpers may panic")]

mod afterwards;
mod alerts;
mod browser;
mod by_hand;
mod comments;
mod console;
mod crashes;
mod discovery;
mod dispatch;
mod eval;
mod flood;
#[path = "../harness/mod.rs"]
pub mod harness;
mod jobs;
mod load;
mod memory;
mod moving;
mod polling;
mod publishing;
mod restore;
mod review;
mod serve;
mod service;
mod site;
mod telemetry;
mod triage;
mod unapproved;
