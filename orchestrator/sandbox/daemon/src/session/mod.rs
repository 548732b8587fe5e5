//! One client's use of the daemon. It starts VMMs, each with its own user, network and disk.

mod background;
mod baselines;
mod health;
mod slot;
mod vm;

pub use baselines::{Baseline, Draft, Lookup};
pub use vm::VmProcess;

use crate::agent::{self, Agent};
use crate::vmm::{self, Launch, Start, files};
use crate::{disk, scratch};
use background::BackgroundTasks;
use healhost_base::{Context, HEADROOM_MIB, LockedDir, Result, Store, VM_CLAIM};
use healhost_sandbox_host::Driver;
use healhost_sandbox_host::image::ImageFiles;
use healhost_sandbox_wire::settings::{Machine, SandboxSettings};
use slot::{VmSlot, VmSlots};
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::chown;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};
use vm::Allocation;

#[derive(Debug)]
pub struct Session {
    pub store: Store,
    pub driver: Driver,
    pub agent: Arc<Agent>,
    pub background: BackgroundTasks,
    settings: SandboxSettings,
    slots: VmSlots,
}

/// What one VM is to be.
#[derive(Clone, Copy)]
struct VmSpec<'a> {
    id: &'a str,
    start: Start,
    machine: Machine,
    image: &'a ImageFiles,
    /// The directory that has the baseline's files, or receives them.
    baseline: &'a Path,
}

impl Session {
    pub fn new(store: Store, settings: SandboxSettings, agent: Arc<Agent>) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            driver: Driver::detect(settings.vmm)?,
            slots: VmSlots::new(settings.first_uid),
            background: BackgroundTasks::default(),
            store,
            settings,
            agent,
        }))
    }

    /// The SHA-256 of the guest agent, the VMM and its jailer.
    pub fn digests(&self) -> Result<BTreeMap<String, String>> {
        let mut digests = self.driver.digests()?;
        digests.push(("agent", self.agent.digest.clone()));
        let named = digests
            .into_iter()
            .map(|(name, hex)| (name.to_owned(), hex));
        Ok(named.collect())
    }

    /// Opens an image. A VM will follow, so its slot is made meanwhile.
    pub async fn open_image(&self, name: &str) -> Result<ImageFiles> {
        self.slots.prepare(&self.background, Duration::ZERO);
        ImageFiles::open(&self.store, name).await
    }

    fn spawn(self: &Arc<Self>, spec: VmSpec) -> Result<VmProcess> {
        let slot = self.slots.take()?;
        let claim = self.create_directory(spec, slot.uid.id)?;
        self.launch(spec, slot, claim, true)
    }

    /// Prepares the next slot after a delay: on a small host it would slow the guest's first commands.
    fn guest_has_started(&self) {
        self.slots.prepare(&self.background, Duration::from_secs(1));
    }

    /// Starts the bare VMM, with no jail and no firewall, and times that step alone.
    fn spawn_bare(self: &Arc<Self>, spec: VmSpec) -> Result<(VmProcess, Duration)> {
        let slot = VmSlot::without_firewall(self.settings.first_uid)?;
        let claim = self.create_directory(spec, slot.uid.id)?;
        let began = Instant::now();
        let vm = self.launch(spec, slot, claim, false)?;
        Ok((vm, began.elapsed()))
    }

    /// Makes a VM's directory. What a VM writes for a baseline is created in the baseline's and
    /// linked in, so the host never takes a file out of a directory that a VMM owned.
    fn create_directory(&self, spec: VmSpec, uid: u32) -> Result<LockedDir> {
        let VmSpec {
            id,
            machine,
            image,
            baseline,
            ..
        } = spec;
        self.store.require_space(HEADROOM_MIB, "a VM")?;
        let claim = self.store.claim(&format!("{VM_CLAIM}{id}"))?;
        let directory = vmm::directory(&self.driver, claim.path(), id);
        fs::create_dir_all(&directory)
            .and_then(|()| chown(&directory, Some(uid), Some(uid)))
            .context("create a VM's directory")?;
        let link = |source: PathBuf, name: &str| {
            let linked = fs::hard_link(&source, directory.join(name));
            linked.context(format_args!("link {}", source.display()))
        };

        link(image.file(files::ROOTFS), files::ROOTFS)?;
        if spec.start != Start::Restore {
            link(image.file(files::KERNEL), files::KERNEL)?;
            link(baseline.join(files::INITRAMFS), files::INITRAMFS)?;
        }
        match spec.start {
            Start::Prepare => {
                disk::format_for(&baseline.join(files::LAYER), uid, machine.disk_mib)?;
                return link(baseline.join(files::LAYER), files::WRITABLE).and(Ok(claim));
            }
            Start::Template => {
                disk::create_for(&baseline.join(files::MEMORY), uid, machine.memory_mib)?;
                disk::create_for(&baseline.join(files::STATE), uid, 0)?;
                disk::format_for(&baseline.join(files::WRITABLE), uid, machine.disk_mib)?;
                link(baseline.join(files::WRITABLE), files::WRITABLE)?;
            }
            Start::Restore => {
                let own = directory.join(files::WRITABLE);
                scratch::unpack_for(&baseline.join(files::SCRATCH), &own, uid, machine.disk_mib)?;
            }
        }
        for name in [files::LAYER, files::MEMORY, files::STATE] {
            link(baseline.join(name), name)?;
        }
        Ok(claim)
    }

    fn launch(
        self: &Arc<Self>,
        spec: VmSpec,
        slot: VmSlot,
        claim: LockedDir,
        is_confined: bool,
    ) -> Result<VmProcess> {
        static STARTED: AtomicU64 = AtomicU64::new(0);
        tracing::debug!(vm = spec.id, start = ?spec.start, uid = slot.uid.id, "starting a VMM");
        let (process, monitor) = vmm::spawn(
            &self.driver,
            Launch {
                id: spec.id,
                start: spec.start,
                machine: spec.machine,
                rates: self.settings.rates(),
                uid: slot.uid.id,
                is_confined,
                claim: claim.path(),
                network: &slot.network,
                pid_namespace: slot.pid_namespace,
                tap: slot.tap,
                init: self.agent.command(agent::INIT),
            },
        )?;
        Ok(VmProcess {
            allocation: Some(Allocation {
                process,
                _uid: slot.uid,
                _claim: claim,
            }),
            monitor,
            network: slot.network,
            id: spec.id.to_owned(),
            serial: STARTED.fetch_add(1, Ordering::Relaxed),
            session: self.clone(),
        })
    }
}
