//! The `[sandbox]` and `[service]` tables of the configuration file. The daemon reads no other.

use healhost_base::account::Account;
use healhost_base::settings::check_ranges;
use healhost_sandbox_host::VmmChoice;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::ops::RangeInclusive;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub const DEFAULT_PATH: &str = "/etc/healhost/healhost.toml";
const MAX_DRAIN_SECS: u64 = 7 * 24 * 3600;

/// A guest's size. A snapshot freezes it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Machine {
    pub vcpus: u8,
    pub memory_mib: u32,
    /// The size of the layer, and of each scratch disk. Both are sparse.
    pub disk_mib: u32,
}

impl Machine {
    pub const VCPUS: RangeInclusive<u64> = 1..=32;
    pub const MEMORY_MIB: RangeInclusive<u64> = 256..=1 << 20;
    pub const DISK_MIB: RangeInclusive<u64> = 64..=1 << 22;

    /// The guest's memory, with room for its VMM and for the host's tables of its pages.
    pub fn host_memory_mib(self) -> u64 {
        let guest = u64::from(self.memory_mib);
        guest + 256 + guest / 128
    }
}

/// What one VM may do in a second, on each disk and in each direction. Zero is no limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Rates {
    pub disk_mib: u32,
    pub disk_operations: u32,
    pub network_mib: u32,
}

/// The `[sandbox]` table.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct SandboxSettings {
    pub vmm: VmmChoice,
    pub vcpus: u8,
    pub memory_mib: u32,
    pub disk_mib: u32,
    /// VMMs run as this user id and the 4095 after it.
    pub first_uid: u32,
    /// How many baselines to keep. The least recently used go first.
    pub baselines: u16,
    pub pool: bool,
    pub vms_per_heal: u8,
    pub cache_mib: u32,
    pub disk_mib_per_sec: u32,
    pub disk_iops: u32,
    pub network_mib_per_sec: u32,
}

impl Default for SandboxSettings {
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
            vms_per_heal: 8,
            cache_mib: 32 << 10,
            disk_mib_per_sec: 1024,
            disk_iops: 50_000,
            network_mib_per_sec: 128,
        }
    }
}

impl SandboxSettings {
    pub fn validate(&self) -> Result<(), String> {
        let key = |name, value: u32, range| (name, Some(u64::from(value)), range);
        check_ranges(&[
            key("sandbox.vcpus", self.vcpus.into(), Machine::VCPUS),
            key("sandbox.memory_mib", self.memory_mib, Machine::MEMORY_MIB),
            key("sandbox.disk_mib", self.disk_mib, Machine::DISK_MIB),
            key("sandbox.first_uid", self.first_uid, 65536..=2_000_000_000),
            key("sandbox.baselines", self.baselines.into(), 1..=10_000),
            key("sandbox.vms_per_heal", self.vms_per_heal.into(), 1..=64),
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

/// The `[service]` table: where the two services keep their files, and who they are.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct ServiceSettings {
    /// The main service's account, by name or id.
    pub user: String,
    pub sandbox_dir: PathBuf,
    pub sandbox_socket: PathBuf,
    pub control_socket: PathBuf,
    /// Seconds that running heals get to finish, once `serve` is told to stop.
    pub drain: Option<u64>,
}

impl Default for ServiceSettings {
    fn default() -> Self {
        Self {
            user: "healhost".to_owned(),
            sandbox_dir: "/var/lib/healhost-sandbox".into(),
            sandbox_socket: "/run/healhost-sandbox.socket".into(),
            control_socket: "/run/healhost-control/socket".into(),
            drain: None,
        }
    }
}

impl ServiceSettings {
    /// The table in a configuration that is broken elsewhere, or else the usual one.
    pub fn salvaged(text: &str) -> Self {
        salvage_table(text, "service").unwrap_or_default()
    }

    /// The service's account, if it owns the state directory `root`. Such a directory gets its
    /// VMs from the sandbox service. Any other has its own images, and a private daemon.
    pub fn owner_of(&self, root: &Path) -> Option<Account> {
        let owner = root.metadata().ok()?.uid();
        Account::named(&self.user).filter(|account| account.uid == owner && owner != 0)
    }

    /// The directory that has the images and baselines of the state directory `root`.
    pub fn sandbox_root<'a>(&'a self, root: &'a Path) -> &'a Path {
        self.owner_of(root).map_or(root, |_| &self.sandbox_dir)
    }

    /// Starting VMs takes root, or the account if it owns `root`.
    pub fn require_rights(&self, root: &Path) -> healhost_base::Result<()> {
        match self.owner_of(root) {
            Some(account) if account.uid == rustix::process::geteuid().as_raw() => Ok(()),
            _ => healhost_base::require_root(),
        }
    }

    /// Outside the service, a stop waits for no heal unless the configuration says otherwise.
    pub fn drain_time(&self, is_served: bool) -> Duration {
        Duration::from_secs(self.drain.unwrap_or(if is_served { 1800 } else { 0 }))
    }

    /// Whether the two agree on all that cannot change while the services run.
    pub fn has_places_of(&self, other: &Self) -> bool {
        let drain = other.drain;
        Self {
            drain,
            ..self.clone()
        } == *other
    }

    pub fn validate(&self) -> Result<(), String> {
        for (key, path) in [
            ("sandbox_dir", &self.sandbox_dir),
            ("sandbox_socket", &self.sandbox_socket),
            ("control_socket", &self.control_socket),
        ] {
            if !path.is_absolute() {
                return Err(format!("service.{key} must be an absolute path"));
            }
        }
        check_ranges(&[("service.drain", self.drain, 0..=MAX_DRAIN_SECS)])
    }
}

/// One table of a file that may have syntax errors elsewhere, unless the table itself is wrong.
pub fn salvage_table<T: DeserializeOwned + Default>(text: &str, name: &str) -> Option<T> {
    let (mut document, _) = toml::de::DeTable::parse_recoverable(text);
    match document.get_mut().remove(name) {
        Some(table) => T::deserialize(toml::de::ValueDeserializer::from(table)).ok(),
        None => Some(T::default()),
    }
}
