//! The privileged half: starts VMMs, each with its own user, namespace and scratch disk.

mod baselines;
mod berth;
mod chores;
mod fitness;
mod shell;

pub use baselines::{Building, Found, Pinned};
pub use fitness::counts_against_snapshot;
pub use shell::{Shell, failure};

use crate::agent::{self, Agent};
use crate::vmm::{Driver, Launch, Start, files};
use crate::{Image, Machine, Rates, Settings, disk, scratch};
use baselines::SCRATCH;
use berth::{Berth, Berths};
use chores::Chores;
use healhost_base::{Context, HEADROOM_MIB, LockedDir, Result, Stopwatch, Store, VM_CLAIM};
use shell::Remains;
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::chown;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

#[derive(Debug)]
pub struct Local {
    pub store: Store,
    pub driver: Driver,
    pub settings: Settings,
    pub rates: Rates,
    pub agent: Arc<Agent>,
    pub chores: Chores,
    berths: Berths,
}

/// What one VM is to be.
#[derive(Clone, Copy)]
struct Order<'a> {
    id: &'a str,
    start: Start,
    machine: Machine,
    image: &'a Image,
    /// The directory that has the baseline's files, or receives them.
    baseline: &'a Path,
}

impl Local {
    pub fn new(
        store: Store,
        driver: Driver,
        settings: Settings,
        rates: Rates,
        agent: Arc<Agent>,
    ) -> Arc<Self> {
        Arc::new(Self {
            berths: Berths::new(settings.first_uid),
            chores: Chores::default(),
            store,
            driver,
            settings,
            rates,
            agent,
        })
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

    /// Opens an image. A VM will follow, so its berth is made meanwhile.
    pub async fn open_image(&self, name: &str) -> Result<Image> {
        self.berths.prepare(&self.chores, Duration::ZERO);
        crate::Images::new(&self.store)?.open(name).await
    }

    fn spawn(self: &Arc<Self>, order: Order) -> Result<Shell> {
        let berth = self.berths.take()?;
        let claim = self.furnish(order, berth.uid.id)?;
        self.launch(order, berth, claim, true)
    }

    /// On a small host the next berth would slow a guest's first commands, so it lets them pass.
    fn guest_has_started(&self) {
        self.berths.prepare(&self.chores, Duration::from_secs(1));
    }

    /// Starts the bare VMM, with no jail and no rules. The clock starts when all else is ready.
    fn spawn_bare(self: &Arc<Self>, order: Order) -> Result<(Shell, Stopwatch)> {
        let berth = Berth::without_rules(self.settings.first_uid)?;
        let claim = self.furnish(order, berth.uid.id)?;
        let stopwatch = Stopwatch::start();
        Ok((self.launch(order, berth, claim, false)?, stopwatch))
    }

    /// Makes a VM's directory. What a VM writes for a baseline is created in the baseline's and
    /// linked in, so the host never takes a file out of a directory that a VMM owned.
    fn furnish(&self, order: Order, uid: u32) -> Result<LockedDir> {
        let Order {
            id,
            machine,
            image,
            baseline,
            ..
        } = order;
        self.store.require_space(HEADROOM_MIB, "a VM")?;
        let claim = self.store.claim(&format!("{VM_CLAIM}{id}"))?;
        let directory = self.driver.directory(claim.path(), id);
        fs::create_dir_all(&directory)
            .and_then(|()| chown(&directory, Some(uid), Some(uid)))
            .context("create a VM's directory")?;
        let link = |source: PathBuf, name: &str| {
            let linked = fs::hard_link(&source, directory.join(name));
            linked.context(format_args!("link {}", source.display()))
        };

        link(image.file(files::ROOTFS)?, files::ROOTFS)?;
        if order.start != Start::Restore {
            link(image.file(files::KERNEL)?, files::KERNEL)?;
            link(baseline.join(files::INITRAMFS), files::INITRAMFS)?;
        }
        match order.start {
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
                scratch::unpack_for(&baseline.join(SCRATCH), &own, uid, machine.disk_mib)?;
            }
        }
        for name in [files::LAYER, files::MEMORY, files::STATE] {
            link(baseline.join(name), name)?;
        }
        Ok(claim)
    }

    fn launch(
        self: &Arc<Self>,
        order: Order,
        berth: Berth,
        claim: LockedDir,
        is_confined: bool,
    ) -> Result<Shell> {
        static STARTED: AtomicU64 = AtomicU64::new(0);
        let (process, monitor) = self.driver.spawn(Launch {
            id: order.id,
            start: order.start,
            machine: order.machine,
            rates: self.rates,
            uid: berth.uid.id,
            is_confined,
            claim: claim.path(),
            namespace: &berth.namespace,
            lifeline: berth.lifeline,
            tap: berth.tap,
            init: self.agent.command(agent::INIT),
        })?;
        Ok(Shell {
            remains: Some(Remains {
                process,
                _uid: berth.uid,
                _claim: claim,
            }),
            monitor,
            namespace: berth.namespace,
            id: order.id.to_owned(),
            serial: STARTED.fetch_add(1, Ordering::Relaxed),
            local: self.clone(),
        })
    }
}
