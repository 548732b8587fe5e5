//! What a verdict rests on, in real VMs: test results, flakes, sabotage and regression tests.
#![allow(clippy::unwrap_used, reason = "test helpers may panic")]

#[path = "../harness/mod.rs"]
pub mod harness;

mod flakes;
mod honest;
mod incidents;
mod results;
mod reverts;
mod review;
mod sabotage;
mod shortcuts;
mod verdicts;
