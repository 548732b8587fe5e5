//! Starts VMs, each with its own user, namespace and scratch disk.

use crate::agent::{self, Agent};
use crate::namespace::Namespace;
use crate::store::{HEADROOM_MIB, VM_CLAIM};
use crate::uid::Uid;
use crate::vm::{Shell, Vm};
use crate::vmm::{Driver, Launch, Start, files};
use crate::{Baseline, Doing, Error, Image, Result, Store, disk, require_root};
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::chown;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

/// A guest's size. A snapshot freezes it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Machine {
    pub vcpus: u8,
    pub memory_mib: u32,
    /// The size of the layer, and of each scratch disk. Both are sparse.
    pub disk_mib: u32,
}

#[derive(Debug, Clone)]
pub struct Settings {
    pub machine: Machine,
    /// VMMs run as this user id and the 4095 after it.
    pub first_uid: u32,
    /// How many baselines to keep. The least recently used go first.
    pub baselines: usize,
    /// The directory that holds `healhost-init` and `healhost-fixer`.
    pub programs: PathBuf,
}

#[derive(Debug, Clone)]
pub struct Sandbox {
    pub(crate) store: Store,
    pub(crate) driver: Driver,
    pub(crate) settings: Settings,
    pub(crate) agent: Arc<Agent>,
}

impl Sandbox {
    pub fn new(store: &Store, driver: Driver, settings: Settings) -> Result<Self> {
        require_root()?;
        Ok(Self {
            store: store.clone(),
            agent: Agent::pack(&settings.programs)?.into(),
            driver,
            settings,
        })
    }

    /// The same sandbox, for guests of another size.
    #[must_use]
    pub fn with_machine(&self, machine: Machine) -> Self {
        let mut sandbox = self.clone();
        sandbox.settings.machine = machine;
        sandbox
    }

    /// The SHA-256 of each program and disk that a VM of `image` is made of, its layer aside.
    pub fn digests(&self, image: &Image) -> Result<BTreeMap<String, String>> {
        let kernel = image.manifest.artefacts.get(files::KERNEL);
        let own = [
            ("image", image.manifest.digest()),
            ("agent", self.agent.digest.clone()),
        ];
        let all = (own.into_iter().chain(self.driver.digests()?))
            .chain(kernel.map(|kernel| ("kernel", kernel.sha256.clone())));
        Ok(all.map(|(name, hex)| (name.to_owned(), hex)).collect())
    }

    /// Opens a built image, and checks every artefact's SHA-256.
    pub async fn open_image(&self, name: &str) -> Result<Image> {
        crate::Images::new(&self.store)?.open(name).await
    }

    pub fn driver(&self) -> &Driver {
        &self.driver
    }

    /// The command that starts the built-in fixers' program in a guest.
    pub fn fixer_command(&self) -> Vec<String> {
        self.agent.command(agent::FIXER)
    }

    /// Starts a fresh clone of a baseline. `id` is unique, of letters, digits and hyphens.
    pub async fn restore(&self, image: &Image, baseline: &Baseline, id: &str) -> Result<Vm> {
        let shell = self.spawn(id, Start::Restore, image, baseline.path())?;
        Vm::start(shell, Start::Restore).await.or_else(|error| {
            // If the snapshot is at fault, every later restore would fail too.
            self.discard(baseline)?;
            Err(Error::Fault(format!(
                "{error}; the next heal rebuilds the baseline"
            )))
        })
    }

    /// `baseline` is the directory that has the baseline's files, or receives them. What a VM
    /// writes for it is created there and linked in, so the host never takes a file out of a
    /// directory that a VMM owned.
    pub(crate) fn spawn(
        &self,
        id: &str,
        start: Start,
        image: &Image,
        baseline: &Path,
    ) -> Result<Shell> {
        let began = Instant::now();
        self.store.require_space(HEADROOM_MIB, "a VM")?;
        let machine = self.settings.machine;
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

        link(image.file(files::KERNEL), files::KERNEL)?;
        link(image.file(files::ROOTFS), files::ROOTFS)?;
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
            _uid: uid,
            store: self.store.clone(),
            began,
            _claim: claim,
        })
    }
}
