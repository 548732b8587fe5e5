//! What a benchmark found. Its JSON is a released format: a new field needs a default.

mod spread;

pub use spread::{Lap, Spread};

use serde::{Deserialize, Serialize};

pub const FORMAT: u32 = 1;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Report {
    pub format: u32,
    /// The version of healhost.
    pub healhost: String,
    pub optimised: bool,
    /// In RFC 3339's form.
    pub measured_at: String,
    pub quick: bool,
    pub vmm: String,
    /// The guests' CPUs were emulated, by the VMM or by a machine below this host.
    pub emulated: bool,
    pub host: Host,
    pub guest: Guest,
    pub workload: Workload,

    /// Each of these runs from the request for a VM to the end of its first command.
    pub cold_boot_ms: Spread,
    pub restore_ms: Spread,
    pub pooled_ms: Spread,
    pub floor_restore_ms: Spread,
    /// With ten times the layer.
    pub large_layer_restore_ms: Option<Spread>,
    /// With four times the memory.
    pub large_memory_restore_ms: Option<Spread>,

    /// One run of the check on a patch, from the request for a VM to its row in the ledger.
    pub verify_ms: Spread,
    /// The check's own part of those runs.
    pub check_ms: Spread,
    /// The same run, when no VM waits in the pool.
    pub unpooled_verify_ms: Option<Spread>,
    pub sweep: Vec<Load>,

    /// What an idle clone shares with no other process.
    pub idle_vm_mib: Spread,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Host {
    pub cpu: String,
    pub cpus: u32,
    pub memory_mib: u64,
    pub kernel: String,
    pub vmm_version: String,
    /// What this host itself runs on, if it is a VM.
    pub hypervisor: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Guest {
    pub image: String,
    pub kernel: String,
    pub vcpus: u8,
    pub memory_mib: u32,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Workload {
    /// Absent for the bundled sample.
    pub repo: Option<String>,
    pub check: String,
    pub sweep_check: String,
}

/// One level of the concurrency sweep.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Load {
    pub requested: u32,
    /// How many ran at once. It is fewer than requested if memory is short.
    pub at_once: u32,
    pub verifies: u32,
    pub failed: u32,
    /// Of those that did not fail.
    pub per_hour: f64,
    pub verify_ms: Option<Spread>,
    /// The most private memory that one VM was seen to have.
    pub vm_mib: f64,
    /// The most resident memory that healhost's own process was seen to have.
    pub orchestrator_mib: f64,
}
