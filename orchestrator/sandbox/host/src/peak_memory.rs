//! A process's own peak of resident memory, for the benchmark.

use healhost_base::{Context, Result};
use std::fs;

/// The peak in bytes since the last call. If the kernel will not reset it, the next is too high.
pub fn take() -> Result<u64> {
    let status = fs::read_to_string("/proc/self/status").context("read this process's status")?;
    let _ = fs::write("/proc/self/clear_refs", "5");
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let kib = peak.unwrap_or_default().trim().trim_end_matches(" kB");
    let kib: u64 = kib.parse().context("read this process's use of memory")?;
    Ok(kib << 10)
}
