//! All that depends on the CPU's architecture. Only x86-64 can run VMs.

#[cfg(not(target_arch = "x86_64"))]
use unsupported as current;
#[cfg(target_arch = "x86_64")]
use x86_64 as current;

use healhost_base::{Error, Result};

pub use current::{has_virtualization, hypervisor, qemu_kernel_arguments};

/// The names and arguments that differ between architectures.
pub struct Arch {
    pub qemu_program: &'static str,
    /// The Debian package that has that program.
    pub qemu_package: &'static str,
    pub qemu_machine: &'static str,
    pub qemu_cpu: &'static str,
    pub firecracker_kernel_arguments: &'static str,
    /// The fields of `/proc/cpuinfo` that must stay the same for a snapshot to be valid.
    pub cpu_identity: &'static [&'static str],
}

impl Arch {
    /// This host's, if it can run VMs.
    pub fn current() -> Result<Self> {
        let name = std::env::consts::ARCH;
        current::ARCH.ok_or_else(|| Error::InvalidInput(format!("cannot run VMs on {name}")))
    }
}

/// A field of the first CPU in `/proc/cpuinfo`.
pub fn cpu_info(field: &str) -> Option<String> {
    let info = std::fs::read_to_string("/proc/cpuinfo").ok()?;
    let mut fields = info.lines().filter_map(|line| line.split_once(':'));
    let (_, value) = fields.find(|(name, _)| name.trim() == field)?;
    Some(value.trim().to_owned())
}

#[cfg(target_arch = "x86_64")]
mod x86_64 {
    use super::{Arch, cpu_info};
    use std::arch::x86_64::{__cpuid, _rdtsc};
    use std::sync::LazyLock;
    use std::time::{Duration, Instant};

    pub const ARCH: Option<Arch> = Some(Arch {
        qemu_program: "qemu-system-x86_64",
        qemu_package: "qemu-system-x86",
        qemu_machine: "microvm",
        // x86-64-v2, which current binary packages assume. Wider vectors only slow the emulator.
        // With `arat`, Linux trusts the local timer, so it has fine timers and no tick when idle.
        qemu_cpu: "qemu64,+ssse3,+sse4.1,+sse4.2,+popcnt,+rdrand,+arat",
        firecracker_kernel_arguments: "reboot=k i8042.noaux i8042.nomux i8042.dumbkbd",
        cpu_identity: &["model name", "stepping", "microcode", "flags"],
    });

    pub fn has_virtualization() -> bool {
        let flags = cpu_info("flags").unwrap_or_default();
        flags.split(' ').any(|flag| flag == "vmx" || flag == "svm")
    }

    /// The name of the hypervisor that this host itself runs under, if there is one.
    pub fn hypervisor() -> Option<String> {
        (__cpuid(1).ecx >> 31 == 1).then(|| {
            let leaf = __cpuid(0x4000_0000);
            let name = [leaf.ebx, leaf.ecx, leaf.edx].map(u32::to_le_bytes);
            let name = name.concat().into_iter().filter(u8::is_ascii_graphic);
            let name: String = name.map(char::from).collect();
            // Several fill the twelve letters by repeating their name.
            let mut starts = (1..=name.len()).map(|length| &name[..length]);
            let once = starts.find(|start| start.repeat(name.len() / start.len()) == name);
            once.unwrap_or("unknown").to_owned()
        })
    }

    /// The kernel's own calibration of its clock is slow under emulation, and can fail on a busy
    /// host. The emulator does not speculate, so there is nothing to mitigate.
    pub fn qemu_kernel_arguments() -> String {
        static KHZ: LazyLock<u128> = LazyLock::new(tsc_khz);
        format!(
            "reboot=t mitigations=off tsc=reliable tsc_early_khz={}",
            *KHZ
        )
    }

    /// The rate of the host's time-stamp counter, which an emulated guest reads as its own.
    fn tsc_khz() -> u128 {
        let (began, first) = read_tsc();
        std::thread::sleep(Duration::from_millis(10));
        let (ended, last) = read_tsc();
        u128::from(last.wrapping_sub(first)) * 1_000_000 / (ended - began).as_nanos()
    }

    /// Of several readings, the quickest is the one that nothing interrupted.
    #[allow(unsafe_code)]
    fn read_tsc() -> (Instant, u64) {
        let attempts = (0..5).map(|_| {
            let before = Instant::now();
            // SAFETY: every x86-64 processor has the instruction.
            let ticks = unsafe { _rdtsc() };
            (before.elapsed(), before, ticks)
        });
        let quickest = attempts.min();
        quickest.map_or((Instant::now(), 0), |(_, at, ticks)| (at, ticks))
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod unsupported {
    pub const ARCH: Option<super::Arch> = None;

    pub fn has_virtualization() -> bool {
        false
    }

    pub fn hypervisor() -> Option<String> {
        None
    }

    pub fn qemu_kernel_arguments() -> String {
        String::new()
    }
}
