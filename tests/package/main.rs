//! The Debian package's files, and its hand-over of a state directory. These need no lab.
#![allow(clippy::unwrap_used, reason = "test helpers may panic")]

#[path = "../harness/mod.rs"]
pub mod harness;

mod adoption;
mod files;
