//! MicroVMs for running hostile code. This crate knows nothing of heals.
//!
//! ```text
//! Images::open ─▶ Image ─▶ Sandbox::baseline ─┬─ cached ──────────────────────────────┬─▶ Baseline
//!                                             └─ Draft::boot ─▶ Vm ─▶ Draft::snapshot ┘
//! Sandbox::restore(Baseline) ─▶ Vm
//! Pool::order ─▶ Pool::take ─▶ Vm
//! ```
//!
//! [`Sandbox::new`] does the privileged work in this process, and [`Sandbox::connect`] has a
//! [`Service`] do it. The values are the same either way.
//!
//! Dropping a value frees all that it holds. If the process is killed instead, its VMs die with
//! it, and the next [`Store::open`] removes their files.

mod agent;
mod baseline;
mod blank;
mod disk;
mod guest;
mod held;
mod image;
mod initramfs;
mod lifeline;
mod local;
mod memo;
mod namespace;
mod pool;
mod program;
mod sandbox;
mod scratch;
mod service;
mod uid;
mod vm;
mod vmm;

pub use baseline::{Baseline, Draft, Edition, Lookup};
pub use blank::{Blank, BundledImage};
pub use guest::Stream;
pub use image::{DEFAULT_IMAGE, Image, Images, Manifest};
pub use pool::Pool;
pub use sandbox::{Machine, Rates, Sandbox, Settings};
pub use service::{Service, ServiceSettings, bind_socket, shrink_baselines};
pub use vm::Vm;
pub use vmm::{Confinement, Driver, Vmm, VmmChoice};
