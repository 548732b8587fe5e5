//! The state directory.

use crate::locked_dir::LockedDir;
use crate::pause::pause;
use crate::{Context, Error, Result, random_id};
use std::cell::Cell;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// The start of the name of a VM's claim. The rest is the VM's id.
pub const VM_CLAIM: &str = "vm-";
/// The free space that a VM or a snapshot must leave when it starts.
pub const HEADROOM_MIB: u64 = 256;

/// A state directory. It must be one file system, since VMs get their files as hard links.
#[derive(Debug, Clone)]
pub struct Store {
    root: PathBuf,
    run: PathBuf,
}

pub fn require_root() -> Result<()> {
    if rustix::process::geteuid().is_root() {
        return Ok(());
    }
    Err(Error::InvalidInput(
        "this command needs root, to make namespaces and firewall rules; run it with sudo".into(),
    ))
}

impl Store {
    /// Creates the directory if it is missing, and removes what dead processes left in it.
    /// What a VM left stays for [`Store::sweep_vms`].
    pub fn open(root: &Path) -> Result<Self> {
        let unusable = |cause| {
            let root = root.display();
            Error::InvalidInput(format!("cannot use {root} as the state directory: {cause}"))
        };
        let root = std::path::absolute(root).map_err(unusable)?;
        let run = root.join("run");
        private_directories().create(&run).map_err(unusable)?;
        LockedDir::sweep(&run, |name| !name.starts_with(VM_CLAIM)).map_err(unusable)?;
        Ok(Self { root, run })
    }

    /// Whether [`Store::open`] would create nothing.
    pub fn exists(root: &Path) -> bool {
        root.join("run").is_dir()
    }

    /// Whether [`Store::sweep_vms`] has anything to remove.
    pub fn has_dead_vms(&self) -> bool {
        let found = Cell::new(false);
        let _ = LockedDir::sweep(&self.run, |name| {
            found.set(found.get() || name.starts_with(VM_CLAIM));
            false
        });
        found.get()
    }

    /// Removes the directories of dead VMs, after `release` has freed what else each held.
    pub fn sweep_vms(&self, release: impl Fn(&str)) -> Result<()> {
        let is_released = |name: &str| name.strip_prefix(VM_CLAIM).map(&release).is_some();
        LockedDir::sweep(&self.run, is_released).context("remove what dead VMs left")
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// A subdirectory that only its owner can enter.
    pub fn directory(&self, name: &str) -> Result<PathBuf> {
        let path = self.root.join(name);
        let created = private_directories().create(&path);
        created.context(format_args!("create {}", path.display()))?;
        Ok(path)
    }

    /// Claims a name that is unique already.
    pub fn claim(&self, name: &str) -> Result<LockedDir> {
        LockedDir::try_take(&self.run, name)?
            .ok_or_else(|| Error::Internal(format!("{name} is in use")))
    }

    /// Claims a name, unless a live process has it.
    pub fn try_claim(&self, name: &str) -> Result<Option<LockedDir>> {
        LockedDir::try_take(&self.run, name)
    }

    /// Claims a name once its present owner, in any process, has finished.
    pub async fn claim_in_turn(&self, name: &str) -> Result<LockedDir> {
        let began = Instant::now();
        loop {
            match LockedDir::try_take(&self.run, name)? {
                Some(claim) => return Ok(claim),
                None => pause(began, Duration::from_millis(100)).await,
            }
        }
    }

    /// The directory of whoever has claimed a name.
    pub fn claim_path(&self, name: &str) -> PathBuf {
        LockedDir::path_of(&self.run, name)
    }

    pub fn is_claimed(&self, name: &str) -> Result<bool> {
        LockedDir::is_taken(&self.run, name)
    }

    /// Links `files` of `source` into a new claim, so that they outlive its replacement.
    pub fn pin(&self, source: &Path, files: &[&str]) -> Result<LockedDir> {
        let claim = self.claim(&format!("pin-{}", random_id()?))?;
        for file in files {
            let path = source.join(file);
            let linked = std::fs::hard_link(&path, claim.path().join(file));
            linked.context(format_args!("open {}", path.display()))?;
        }
        Ok(claim)
    }

    pub fn free_mib(&self) -> Result<u64> {
        let volume = rustix::fs::statvfs(&self.root).context("measure the free space")?;
        Ok((volume.f_bavail * volume.f_frsize) >> 20)
    }

    /// Refuses work that would fill the volume, and so take the ledger's room.
    pub fn require_space(&self, mib: u64, purpose: &str) -> Result<()> {
        let free = self.free_mib()?;
        if free >= mib {
            return Ok(());
        }
        let root = self.root.display();
        Err(Error::Internal(format!(
            "{purpose} needs {mib} MiB, but only {free} MiB are free in {root}"
        )))
    }
}

fn private_directories() -> DirBuilder {
    let mut builder = DirBuilder::new();
    builder.recursive(true).mode(0o700);
    builder
}
