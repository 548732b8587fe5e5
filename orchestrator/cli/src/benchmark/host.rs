//! The machine that is measured.

use super::report::Host;
use healhost_base::{Context, Result};
use healhost_controller::capacity::memory_mib;
use healhost_sandbox::Driver;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::arch::x86_64::__cpuid;
use std::fs;

/// How QEMU's emulator signs itself.
const EMULATOR: &str = "TCG";

pub fn describe(driver: &Driver) -> Result<Host> {
    let cpus = std::thread::available_parallelism().context("count the CPUs")?;
    let info = fs::read_to_string("/proc/cpuinfo").context("read /proc/cpuinfo")?;
    let mut fields = info.lines().filter_map(|line| line.split_once(':'));
    let cpu = fields.find(|(name, _)| name.trim() == "model name");
    Ok(Host {
        cpu: cpu.map_or("unknown", |(_, name)| name.trim()).to_owned(),
        cpus: cpus.get().try_into().unwrap_or(u32::MAX),
        memory_mib: memory_mib("MemTotal:")?,
        kernel: (rustix::system::uname().release().to_string_lossy()).into_owned(),
        vmm_version: driver.release()?,
        hypervisor: hypervisor(),
    })
}

/// Such a host may offer a working `/dev/kvm`, yet its guests are emulated too.
pub fn is_emulated(host: &Host) -> bool {
    host.hypervisor.as_deref() == Some(EMULATOR)
}

fn hypervisor() -> Option<String> {
    (__cpuid(1).ecx >> 31 == 1).then(|| {
        let leaf = __cpuid(0x4000_0000);
        let name = [leaf.ebx, leaf.ecx, leaf.edx]
            .map(u32::to_le_bytes)
            .concat();
        let name = name.into_iter().filter(u8::is_ascii_graphic);
        let name: String = name.map(char::from).collect();
        // Several fill the twelve letters by saying their name again.
        let mut starts = (1..=name.len()).map(|length| &name[..length]);
        let once = starts.find(|start| start.repeat(name.len() / start.len()) == name);
        once.unwrap_or("unknown").to_owned()
    })
}

/// Each VM takes about ten descriptors, and the usual soft limit is 1024.
pub fn allow_many_files() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let current = maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
}

/// Forgets this process's peak of resident memory. If that fails, the peak only reads too high.
pub fn reset_peak() {
    let _ = fs::write("/proc/self/clear_refs", "5");
}

pub fn peak_bytes() -> Result<u64> {
    let status = fs::read_to_string("/proc/self/status").context("read this process's status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let kib = peak.unwrap_or_default().trim().trim_end_matches(" kB");
    let kib: u64 = kib.parse().context("read this process's use of memory")?;
    Ok(kib << 10)
}
