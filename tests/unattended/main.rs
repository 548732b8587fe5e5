//! Unattended healing: the built programs, real VMs, and a forge on loopback. See `docs/development/testing.md`.
#![allow(clippy::unwrap_used, reason = "test helpers may panic")]

mod afterwards;
mod alerts;
mod by_hand;
mod crashes;
mod discovery;
mod dispatch;
mod flood;
#[path = "../e2e/harness/mod.rs"]
#[allow(clippy::new_without_default, reason = "it builds an image")]
pub mod harness;
mod load;
mod memory;
mod moving;
mod opinion;
mod publishing;
mod restore;
mod serve;
mod service;
mod site;
mod telemetry;
mod triage;
mod unapproved;
