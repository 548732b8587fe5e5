//! The `[service]` table: where the two services keep their things, and who they are.

use super::{MAX_SECS, check_ranges};
use healhost_base::account::Account;
use serde::Deserialize;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct Service {
    /// The main service's account, by name or id.
    pub user: String,
    pub sandbox_dir: PathBuf,
    pub sandbox_socket: PathBuf,
    pub control_socket: PathBuf,
    /// Seconds that running heals get to finish, once `serve` is told to stop.
    pub drain: Option<u64>,
}

impl Default for Service {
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

impl Service {
    /// The table in a configuration that is broken elsewhere, or else the usual one.
    pub fn salvaged(text: &str) -> Self {
        let (mut document, _) = toml::de::DeTable::parse_recoverable(text);
        let table = document.get_mut().remove("service");
        let table = table.map(|table| Self::deserialize(toml::de::ValueDeserializer::from(table)));
        table.and_then(Result::ok).unwrap_or_default()
    }

    /// The service's account, if it owns the state directory `root`. Such a directory gets its
    /// VMs from the sandbox service. Any other has its own images, and needs root.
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

    /// By hand, a stop is at once unless the configuration says otherwise.
    pub fn drain_time(&self, is_served: bool) -> Duration {
        Duration::from_secs(self.drain.unwrap_or(if is_served { 1800 } else { 0 }))
    }

    pub fn has_places_of(&self, other: &Self) -> bool {
        let drain = other.drain;
        Self {
            drain,
            ..self.clone()
        } == *other
    }

    pub(super) fn validate(&self) -> Result<(), String> {
        for (key, path) in [
            ("sandbox_dir", &self.sandbox_dir),
            ("sandbox_socket", &self.sandbox_socket),
            ("control_socket", &self.control_socket),
        ] {
            if !path.is_absolute() {
                return Err(format!("service.{key} must be an absolute path"));
            }
        }
        check_ranges(&[("service.drain", self.drain, 0..=MAX_SECS)])
    }
}
