//! MicroVMs for running hostile code, as a client of the sandbox daemon sees them. This crate
//! needs no privilege, and knows nothing of heals.
//!
//! ```text
//! Sandbox::open_image ─▶ Image ─▶ Sandbox::baseline ─┬─ cached ─────────────────────────┬─▶ Baseline
//!                                                    └─ Draft ─▶ Vm ─▶ Draft::snapshot ─┘
//! Sandbox::restore(Baseline) ─▶ Vm
//! Pool::order ─▶ Pool::take ─▶ Vm
//! ```
//!
//! The daemon is either the sandbox service or a [`PrivateChild`], on this host or behind a
//! [`Relay`]. Each value here stands for a resource in the daemon, which is freed when the value is
//! dropped or this process dies.
#![forbid(unsafe_code)]

mod baseline;
mod connection;
mod empty_baseline;
mod guest;
mod image;
mod pool;
mod private;
mod remote;
mod sandbox;
mod stopwatch;
mod vm;

pub use baseline::{Baseline, Draft, Lookup};
pub use empty_baseline::{BundledImage, EmptyBaseline};
pub use guest::Stream;
pub use healhost_sandbox_host::image::{
    DEFAULT_IMAGE, Manifest, RUNNER_IMAGE, is_built as is_image_built,
};
pub use healhost_sandbox_host::{Driver, Vmm, VmmChoice, arch, program};
pub use healhost_sandbox_wire::settings::{self, Machine};
pub use healhost_sandbox_wire::transport::bind as bind_socket;
pub use healhost_sandbox_wire::{Confinement, Edition};
pub use image::{Image, IncomingImage};
pub use pool::Pool;
pub use private::{PrivateChild, PrivateSocket, daemon_command};
pub use remote::{Attachment, Relay, RemoteDaemon};
pub use sandbox::{Sandbox, shrink_baselines};
pub use stopwatch::{Lap, Stopwatch};
pub use vm::Vm;
