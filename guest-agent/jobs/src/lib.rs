//! What the host and the guest's programs must agree on: the jobs that the host gives to the
//! built-in fixers, the detectors' options, and the names of shared files and variables.
//!
//! The host links this crate in place of those programs. Nothing here does I/O.
#![forbid(unsafe_code)]

pub mod agent;
pub mod context;
pub mod detector;
pub mod revert;
