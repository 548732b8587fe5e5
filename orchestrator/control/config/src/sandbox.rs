//! The `[sandbox]` and `[service]` tables. The daemon reads them too, so its crates define them.

use super::Config;
use healhost_sandbox::Machine;

pub use healhost_sandbox::settings::{DEFAULT_PATH, SandboxSettings, ServiceSettings as Service};

impl Config {
    /// A guest's size, unless its check has another.
    pub fn machine(&self) -> Machine {
        Machine {
            vcpus: self.sandbox.vcpus,
            memory_mib: self.sandbox.memory_mib,
            disk_mib: self.sandbox.disk_mib,
        }
    }
}
