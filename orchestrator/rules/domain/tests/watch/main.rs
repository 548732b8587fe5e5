//! The rules of unattended healing, with no forge.
#![allow(clippy::unwrap_used, reason = "test helpers may panic")]

mod admission;
mod companions;
mod offers;
mod properties;
mod reported;
mod rest;
mod restore;
mod sharing;
mod steering;
mod triage;
mod world;
