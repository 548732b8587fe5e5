//! A fleet: one controller, and workers that only run VMs, joined by a NATS broker.
//!
//! ```text
//! controller                          broker                          worker
//! Sandbox ─▶ link ─▶ pipe ─▶ the worker's own account ─▶ pipe ─▶ worker ─▶ its sandbox daemon
//!            roster ◀──────────────── reports ◀──────────────────┘
//! ```
//!
//! A worker lends its sandbox daemon to the controller. So one pipeline serves both kinds of host,
//! the servers that a guest may reach stay beside the keys, and whatever a worker sends is held to
//! the limits that were made for a hostile guest.
#![forbid(unsafe_code)]

pub mod admin;
mod authority;
mod broker;
mod broker_config;
mod controller;
mod credentials;
pub mod inspect;
mod link;
mod message;
mod pipe;
mod roster;
mod status;
mod streams;
mod tunnel;
pub mod worker;

pub use authority::is_set_up;
pub use controller::{Fleet, Need};
pub use credentials::Credentials;
pub use link::{Link, Reservation};
pub use message::VERSION;
pub use status::{WorkerState, WorkerStatus};
