//! Running as two services: this program with the keys, and the sandbox with the privileges.

mod account;
mod live;
mod room;

pub use account::Account;
pub use live::{Live, Poll, SERVE};
pub use room::{Volume, shortage};

use crate::config::Config;
use crate::state_dir::MIRRORS;
use healhost_sandbox::{Driver, Machine, Result, Sandbox, Shrunk, Store, VmmChoice};

/// The sandbox of a state directory, for guests of that size.
pub fn sandbox(
    config: &Config,
    store: &Store,
    vmm: VmmChoice,
    machine: Machine,
) -> Result<Sandbox> {
    Sandbox::new(store, Driver::detect(vmm)?, config.settings(machine)?)
}

/// Brings the baselines and mirrors of a state directory within a size.
pub fn shrink(_config: &Config, store: &Store, max_bytes: u64, is_dry_run: bool) -> Result<Shrunk> {
    store.shrink(MIRRORS, max_bytes, is_dry_run)
}
