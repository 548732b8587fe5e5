//! What VMs need of the host: its CPU, its programs and the stored images.
//!
//! The daemon, its client and the image builder share this crate, so it counts towards the size of
//! the root program.

pub mod arch;
mod digest_cache;
mod driver;
pub mod image;
pub mod initramfs;
pub mod peak_memory;
pub mod pid_namespace;
pub mod program;

pub use driver::{Driver, Programs, Vmm, VmmChoice, has_cgroup_v2};
