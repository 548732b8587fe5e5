//! CI jobs in real VMs: workflows, verdicts, toolchains and containers.
#![allow(clippy::unwrap_used, reason = "test helpers may panic")]

mod containers;
mod dependencies;
mod gitlab;
#[path = "../harness/mod.rs"]
pub mod harness;
mod languages;
mod toolchains;
mod verdicts;
mod warm;
mod workflows;
