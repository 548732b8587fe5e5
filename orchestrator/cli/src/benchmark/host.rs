//! The machine that is measured.

use super::report::Host;
use healhost_base::{Context, Result};
use healhost_pipeline::capacity::memory_mib;
use healhost_sandbox::{Driver, arch};

/// The hypervisor's name under QEMU's emulator.
const EMULATOR: &str = "TCG";

pub fn describe(driver: &Driver) -> Result<Host> {
    let cpus = std::thread::available_parallelism().context("count the CPUs")?;
    Ok(Host {
        cpu: arch::cpu_info("model name").unwrap_or_else(|| "unknown".to_owned()),
        cpus: cpus.get().try_into().unwrap_or(u32::MAX),
        memory_mib: memory_mib("MemTotal:")?,
        kernel: (rustix::system::uname().release().to_string_lossy()).into_owned(),
        vmm_version: driver.release()?,
        hypervisor: arch::hypervisor(),
    })
}

/// Such a host may offer a working `/dev/kvm`, yet its guests are emulated too.
pub fn is_emulated(host: &Host) -> bool {
    host.hypervisor.as_deref() == Some(EMULATOR)
}
