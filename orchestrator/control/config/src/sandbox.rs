//! The `[sandbox]` table.

use super::{Config, check_ranges};
use healhost_base::{Context, Result};
use healhost_sandbox::{Machine, Rates, Settings, VmmChoice};
use serde::Deserialize;

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct Sandbox {
    pub vmm: VmmChoice,
    vcpus: u8,
    memory_mib: u32,
    disk_mib: u32,
    first_uid: u32,
    baselines: u16,
    pub pool: bool,
    pub cache_mib: u32,
    disk_mib_per_sec: u32,
    disk_iops: u32,
    network_mib_per_sec: u32,
}

impl Default for Sandbox {
    fn default() -> Self {
        Self {
            vmm: VmmChoice::Auto,
            vcpus: 1,
            memory_mib: 1024,
            disk_mib: 8192,
            // Above the ranges that systemd gives to containers.
            first_uid: 1_900_000_000,
            baselines: 32,
            pool: true,
            cache_mib: 32 << 10,
            disk_mib_per_sec: 1024,
            disk_iops: 50_000,
            network_mib_per_sec: 128,
        }
    }
}

impl Sandbox {
    pub(super) fn validate(&self) -> std::result::Result<(), String> {
        let small = |number: u32| Some(u64::from(number));
        check_ranges(&[
            ("sandbox.vcpus", small(self.vcpus.into()), Machine::VCPUS),
            (
                "sandbox.memory_mib",
                small(self.memory_mib),
                Machine::MEMORY_MIB,
            ),
            ("sandbox.disk_mib", small(self.disk_mib), Machine::DISK_MIB),
            (
                "sandbox.first_uid",
                small(self.first_uid),
                65536..=2_000_000_000,
            ),
            (
                "sandbox.baselines",
                small(self.baselines.into()),
                1..=10_000,
            ),
        ])
    }

    /// Whether the two agree on all that the sandbox service reads at its start.
    pub fn has_service_keys_of(&self, other: &Self) -> bool {
        let keys = |one: &Self| (one.vmm, one.first_uid, one.baselines, one.rates());
        keys(self) == keys(other)
    }

    pub fn rates(&self) -> Rates {
        Rates {
            disk_mib: self.disk_mib_per_sec,
            disk_operations: self.disk_iops,
            network_mib: self.network_mib_per_sec,
        }
    }
}

impl Config {
    /// A guest's size, unless its check has another.
    pub fn machine(&self) -> Machine {
        Machine {
            vcpus: self.sandbox.vcpus,
            memory_mib: self.sandbox.memory_mib,
            disk_mib: self.sandbox.disk_mib,
        }
    }

    pub fn settings(&self, machine: Machine) -> Result<Settings> {
        let program = std::env::current_exe().context("find healhost's own program")?;
        Ok(Settings {
            machine,
            first_uid: self.sandbox.first_uid,
            baselines: self.sandbox.baselines.into(),
            programs: program.with_file_name(""),
        })
    }
}
