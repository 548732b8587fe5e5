//! The privileged half: starts VMMs, each with its own user, namespace and scratch disk.

mod baselines;
mod shell;

pub use baselines::{Building, Found, Pinned};
pub use shell::{Shell, failure};

use crate::agent::{self, Agent};
use crate::namespace::Namespace;
use crate::store::{HEADROOM_MIB, VM_CLAIM};
use crate::uid::Uid;
use crate::vmm::{Driver, Launch, Start, files};
use crate::{Doing, Image, Machine, Rates, Result, Settings, Store, disk};
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::chown;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

#[derive(Debug)]
pub struct Local {
    pub store: Store,
    pub driver: Driver,
    pub settings: Settings,
    pub rates: Rates,
    pub agent: Arc<Agent>,
}

impl Local {
    /// The SHA-256 of the guest agent, the VMM and its jailer.
    pub fn digests(&self) -> Result<BTreeMap<String, String>> {
        let mut digests = self.driver.digests()?;
        digests.push(("agent", self.agent.digest.clone()));
        let named = digests
            .into_iter()
            .map(|(name, hex)| (name.to_owned(), hex));
        Ok(named.collect())
    }

    /// `baseline` is the directory that has the baseline's files, or receives them. What a VM
    /// writes for it is created there and linked in, so the host never takes a file out of a
    /// directory that a VMM owned.
    fn spawn(
        &self,
        id: &str,
        start: Start,
        machine: Machine,
        (image, baseline): (&Image, &Path),
    ) -> Result<Shell> {
        static STARTED: AtomicU64 = AtomicU64::new(0);
        self.store.require_space(HEADROOM_MIB, "a VM")?;
        let claim = self.store.claim(&format!("{VM_CLAIM}{id}"))?;
        let uid = Uid::lease(self.settings.first_uid)?;
        let directory = self.driver.directory(claim.path(), id);
        fs::create_dir_all(&directory)
            .and_then(|()| chown(&directory, Some(uid.id), Some(uid.id)))
            .doing("create a VM's directory")?;
        let link = |source: PathBuf, name: &str| {
            let linked = fs::hard_link(&source, directory.join(name));
            linked.doing(format_args!("link {}", source.display()))
        };

        link(image.file(files::KERNEL)?, files::KERNEL)?;
        link(image.file(files::ROOTFS)?, files::ROOTFS)?;
        link(baseline.join(files::INITRAMFS), files::INITRAMFS)?;
        if start == Start::Template {
            disk::create_for(&baseline.join(files::MEMORY), uid.id, machine.memory_mib)?;
            disk::create_for(&baseline.join(files::STATE), uid.id, 0)?;
        }
        if start == Start::Prepare {
            disk::format_for(&baseline.join(files::LAYER), uid.id, machine.disk_mib)?;
            link(baseline.join(files::LAYER), files::WRITABLE)?;
        } else {
            disk::format_for(&directory.join(files::WRITABLE), uid.id, machine.disk_mib)?;
            for name in [files::LAYER, files::MEMORY, files::STATE] {
                link(baseline.join(name), name)?;
            }
        }

        let (namespace, tap) = Namespace::create(uid.id)?;
        let (process, monitor) = self.driver.spawn(Launch {
            id,
            start,
            machine,
            rates: self.rates,
            uid: uid.id,
            claim: claim.path(),
            namespace: &namespace,
            tap,
            init: self.agent.command(agent::INIT),
        })?;
        Ok(Shell {
            process,
            monitor,
            namespace,
            id: id.to_owned(),
            serial: STARTED.fetch_add(1, Ordering::Relaxed),
            _uid: uid,
            store: self.store.clone(),
            _claim: claim,
        })
    }
}
