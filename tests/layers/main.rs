//! What a real VM starts from: cached layers, downloads, submodules, LFS and the pool.
#![allow(clippy::unwrap_used, reason = "test helpers may panic")]

#[path = "../harness/mod.rs"]
pub mod harness;

mod bench;
mod cache;
mod checks;
mod gateway;
mod git;
mod pool;
