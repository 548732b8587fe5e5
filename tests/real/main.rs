//! Tests in real VMs that need other images than the default, or are large.
//!
//! They need root and Debian's archive, so `cargo test` leaves them to `make test-real`.
#![allow(clippy::unwrap_used, reason = "test helpers may panic")]

mod copies;
#[path = "../harness/mod.rs"]
pub mod harness;
mod languages;
mod large;
mod postgresql;
mod visual;
