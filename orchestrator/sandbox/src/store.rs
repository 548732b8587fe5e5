//! The state directory.

use crate::claim::Claim;
use crate::stopwatch::pause;
use crate::vmm::cgroup;
use crate::{Doing, Error, Result, random_id};
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// The start of the name of a VM's claim. The rest is the VM's id.
pub(crate) const VM_CLAIM: &str = "vm-";
/// The free space that a VM or a snapshot must leave when it starts.
pub(crate) const HEADROOM_MIB: u64 = 256;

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
    Err(Error::Unusable(
        "this command needs root, to make namespaces and firewall rules; run it with sudo".into(),
    ))
}

impl Store {
    /// Creates the directory if it is missing, and removes what dead processes left in it.
    pub fn open(root: &Path) -> Result<Self> {
        let unusable = |cause| {
            let root = root.display();
            Error::Unusable(format!("cannot use {root} as the state directory: {cause}"))
        };
        let root = std::path::absolute(root).map_err(unusable)?;
        let run = root.join("run");
        private_directories().create(&run).map_err(unusable)?;
        Claim::sweep(&run, |name| {
            if let Some(vm) = name.strip_prefix(VM_CLAIM) {
                cgroup::remove(vm);
            }
        })
        .map_err(unusable)?;
        Ok(Self { root, run })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// A subdirectory that only its owner can enter.
    pub fn directory(&self, name: &str) -> Result<PathBuf> {
        let path = self.root.join(name);
        let created = private_directories().create(&path);
        created.doing(format_args!("create {}", path.display()))?;
        Ok(path)
    }

    /// Claims a name that is unique already.
    pub fn claim(&self, name: &str) -> Result<Claim> {
        Claim::try_take(&self.run, name)?.ok_or_else(|| Error::Fault(format!("{name} is in use")))
    }

    /// Claims a name, unless a live process has it.
    pub fn try_claim(&self, name: &str) -> Result<Option<Claim>> {
        Claim::try_take(&self.run, name)
    }

    /// Claims a name once its present owner, in any process, has finished.
    pub async fn claim_in_turn(&self, name: &str) -> Result<Claim> {
        let began = Instant::now();
        loop {
            match Claim::try_take(&self.run, name)? {
                Some(claim) => return Ok(claim),
                None => pause(began, Duration::from_millis(100)).await,
            }
        }
    }

    /// The directory of whoever has claimed a name.
    pub fn claim_path(&self, name: &str) -> PathBuf {
        Claim::path_of(&self.run, name)
    }

    pub fn is_claimed(&self, name: &str) -> Result<bool> {
        Claim::is_taken(&self.run, name)
    }

    /// Links `files` of `source` into a new claim, so that they outlive its replacement.
    pub(crate) fn pin(&self, source: &Path, files: &[&str]) -> Result<Claim> {
        let claim = self.claim(&format!("pin-{}", random_id()?))?;
        for file in files {
            let path = source.join(file);
            let linked = std::fs::hard_link(&path, claim.path().join(file));
            linked.doing(format_args!("open {}", path.display()))?;
        }
        Ok(claim)
    }

    pub(crate) fn free_mib(&self) -> Result<u64> {
        let volume = rustix::fs::statvfs(&self.root).doing("measure the free space")?;
        Ok((volume.f_bavail * volume.f_frsize) >> 20)
    }

    /// Refuses work that would fill the volume, and so take the ledger's room.
    pub(crate) fn require_space(&self, mib: u64, purpose: &str) -> Result<()> {
        let free = self.free_mib()?;
        if free >= mib {
            return Ok(());
        }
        let root = self.root.display();
        Err(Error::Fault(format!(
            "{purpose} needs {mib} MiB, but only {free} MiB are free in {root}"
        )))
    }
}

fn private_directories() -> DirBuilder {
    let mut builder = DirBuilder::new();
    builder.recursive(true).mode(0o700);
    builder
}
