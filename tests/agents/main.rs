//! Other people's programs against healhost, in real VMs: agent CLIs and a model server.
//!
//! They need root and the package registries, so `cargo test` leaves them to `make test-agents`.
#![allow(clippy::unwrap_used, reason = "test helpers may panic")]

mod addons;
#[path = "../harness/mod.rs"]
pub mod harness;
mod llama;
mod presets;
