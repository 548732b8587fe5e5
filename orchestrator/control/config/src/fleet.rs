//! The `[fleet]` table, which a controller reads, and the `[worker]` table, which a worker reads.

use super::{MAX_SECS, check_ranges};
use serde::Deserialize;

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct FleetConfig {
    /// Seconds of silence after which both ends give an attempt up.
    pub lease: u64,
    /// Seconds that a job waits for a silent worker, when no other will do.
    pub wait: u64,
}

impl Default for FleetConfig {
    fn default() -> Self {
        Self {
            lease: 30,
            wait: 300,
        }
    }
}

/// What a worker offers for VMs. Without these, it is all that the host can spare.
#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct WorkerConfig {
    pub vcpus: Option<u32>,
    pub memory_mib: Option<u64>,
}

pub fn validate(fleet: &FleetConfig, worker: &WorkerConfig) -> Result<(), String> {
    check_ranges(&[
        ("fleet.lease", Some(fleet.lease), 4..=120),
        ("fleet.wait", Some(fleet.wait), 0..=MAX_SECS),
        ("worker.vcpus", worker.vcpus.map(u64::from), 1..=1024),
        ("worker.memory_mib", worker.memory_mib, 512..=1 << 26),
    ])
}
