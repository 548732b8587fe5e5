//! Toolchains from a conda channel, as archives that a guest unpacks.
//!
//! ```text
//! index ─▶ version ─▶ solve ─▶ Solution ─▶ pack
//! ```
//!
//! The caller does the downloading. A package goes from one archive into another, so none of its
//! scripts is run, and none of its paths is ever created on the host.
#![forbid(unsafe_code)]

mod channel;
mod index;
mod pack;
mod solve;
mod version;

pub use channel::host_channel;
pub use index::{INDEX_FILES, Index};
pub use pack::Packer;
pub use solve::{Package, Solution};
