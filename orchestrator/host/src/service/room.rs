//! Whether the host has the memory and disk for one more heal.

use crate::config::Config;
use healhost_sandbox::{Doing, Machine, Result, Store};
use std::path::Path;

/// What a VMM and its worker take, beyond the guest's memory.
const OVERHEAD_MIB: u64 = 256;

#[derive(Debug, Clone, Copy)]
pub struct Volume {
    pub free_bytes: u64,
    pub total_bytes: u64,
}

impl Volume {
    /// The space that is not reserved for root.
    pub fn of(directory: &Path) -> Result<Self> {
        let volume = rustix::fs::statvfs(directory);
        let volume = volume.doing(format_args!("measure {}", directory.display()))?;
        Ok(Self {
            free_bytes: volume.f_bavail * volume.f_frsize,
            total_bytes: volume.f_blocks * volume.f_frsize,
        })
    }
}

/// Why a heal with guests of that size must wait, if it must.
pub fn shortage(config: &Config, store: &Store, machine: Machine) -> Result<Option<String>> {
    let memory = u64::from(machine.memory_mib) + OVERHEAD_MIB;
    for directory in [store.root(), config.service.sandbox_root(store.root())] {
        let free = Volume::of(directory)?.free_bytes >> 20;
        if free < memory {
            return Ok(Some(format!("{} has {free} MiB free", directory.display())));
        }
    }
    Ok(None)
}
