//! The package gateway, between clients and registries on loopback. No VM is needed.
#![allow(clippy::unwrap_used, reason = "test helpers may panic")]

mod clients;
mod credentials;
mod hosts;
mod limits;
mod mirrors;
mod recording;
mod registry;
mod requests;
mod rig;
