//! End-to-end tests: the built programs, in real VMs. They need root, and fail without it.
//!
//! `HEALHOST_TEST_VMM` chooses the driver (default `qemu`). `HEALHOST_TEST_DIR` holds the image and
//! the baseline that all tests share (default `/var/tmp/healhost-tests`).
#![allow(clippy::unwrap_used, reason = "test helpers may panic")]

mod agent;
mod audit;
mod backup;
mod bench;
mod chain;
mod checks;
mod contract;
mod counsel;
mod detector;
mod digest;
mod doctor;
mod egress;
mod evidence;
mod flakes;
mod gateway;
mod git;
mod guest;
#[allow(clippy::new_without_default, reason = "it builds an image")]
pub mod harness;
mod heals;
mod honest;
mod images;
mod incidents;
mod init;
mod input;
mod keys;
mod layers;
mod limits;
mod observe;
mod pool;
mod privilege;
mod promises;
mod recovery;
mod replay;
mod results;
mod reverts;
mod sabotage;
mod service;
