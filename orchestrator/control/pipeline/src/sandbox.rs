//! Where a state directory's VMs come from: the sandbox service, this process's private daemon,
//! or a fleet's workers.

use crate::capacity::Room;
use healhost_base::{Error, Result, Shrunk, Store};
use healhost_config::{Config, FleetConfig};
use healhost_fleet::{Fleet, Need};
use healhost_ledger::layout::{MIRRORS, RECORDINGS};
use healhost_sandbox::settings::SandboxSettings;
use healhost_sandbox::{Driver, Machine, PrivateSocket, Sandbox, Vmm, VmmChoice, shrink_baselines};
use std::path::PathBuf;
use std::sync::OnceLock;

/// The variables through which `serve` shares its private children with its subprocesses.
const DAEMON_VARIABLE: &str = "HEALHOST_DAEMON_SOCKET";
const BUILDER_VARIABLE: &str = "HEALHOST_BUILDER_SOCKET";

/// A process has one pair at most, since it gives up the right to start another.
static PRIVATE: OnceLock<PrivateSockets> = OnceLock::new();

/// The sockets of the privileged children that this process started before it dropped its own
/// privileges.
pub struct PrivateSockets {
    pub daemon: PrivateSocket,
    pub image_builder: PrivateSocket,
}

impl PrivateSockets {
    /// Makes these the source of this process's VMs.
    pub fn install(self) {
        PRIVATE.get_or_init(|| self);
    }

    /// This process's own, or else those of the `serve` that started it.
    fn get() -> Result<&'static Self> {
        if let Some(sockets) = PRIVATE.get() {
            return Ok(sockets);
        }
        let inherit = |variable| match std::env::var_os(variable) {
            Some(path) => PrivateSocket::open(path.as_ref()),
            None => Err(Error::Internal("no sandbox daemon was started".into())),
        };
        let sockets = Self {
            daemon: inherit(DAEMON_VARIABLE)?,
            image_builder: inherit(BUILDER_VARIABLE)?,
        };
        Ok(PRIVATE.get_or_init(|| sockets))
    }
}

/// What a subprocess needs in its environment to get VMs from this process's private daemon.
pub fn subprocess_environment() -> impl Iterator<Item = (&'static str, PathBuf)> {
    PRIVATE.get().into_iter().flat_map(|sockets| {
        [
            (DAEMON_VARIABLE, sockets.daemon.path_for_children()),
            (BUILDER_VARIABLE, sockets.image_builder.path_for_children()),
        ]
    })
}

/// The sandbox of this process's private daemon, for guests of that size.
pub fn private(config: &Config, vmm: VmmChoice, machine: Machine) -> Result<Sandbox> {
    let sockets = PrivateSockets::get()?;
    let settings = SandboxSettings {
        vmm,
        ..config.sandbox
    };
    let sandbox = Sandbox::private(&sockets.daemon, settings, machine)?;
    Ok(sandbox.with_image_builder(&sockets.image_builder))
}

/// Where a heal's VMs come from.
pub struct Vms {
    /// This host's. In a fleet it only keeps the images.
    pub sandbox: Sandbox,
    pub workers: Option<Workers>,
    /// Absent if VMs start whenever they are asked for, as in a benchmark, or workers count them.
    pub room: Option<Room>,
}

/// A fleet, and the terms on which this process uses it.
pub struct Workers {
    pub fleet: Fleet,
    pub config: FleetConfig,
    /// The controller's, which a benchmark's heal does not otherwise use.
    pub store: Store,
    pub vms_per_heal: usize,
    accepts_qemu: bool,
}

impl Workers {
    pub fn need(&self, machine: Machine, labels: &[String]) -> Need {
        Need {
            machine,
            labels: labels.to_vec(),
            accepts_qemu: self.accepts_qemu,
            baseline: String::new(),
        }
    }
}

impl Vms {
    /// Those of a state directory.
    pub async fn open(config: &Config, store: &Store, vmm: VmmChoice) -> Result<Self> {
        let mut workers = None;
        if healhost_fleet::is_set_up(store.root()) {
            workers = Some(Workers {
                fleet: Fleet::connect(store.root()).await?,
                config: config.fleet,
                store: store.clone(),
                vms_per_heal: config.sandbox.vms_per_heal.into(),
                accepts_qemu: vmm == VmmChoice::Qemu,
            });
        }
        let own_vmm = if workers.is_some() {
            config.sandbox.vmm
        } else {
            vmm
        };
        let sandbox = sandbox(config, store, own_vmm, config.machine())?;
        Ok(Self {
            sandbox,
            room: workers.is_none().then(|| Room::new(config, store)),
            workers,
        })
    }

    /// Why VMs of that size, for a repository with those labels, could not run now even if nothing
    /// else did.
    pub fn shortage(&self, machine: Machine, labels: &[String]) -> Result<Option<String>> {
        match &self.workers {
            Some(workers) => workers.fleet.shortage(&workers.need(machine, labels)),
            None if labels.is_empty() => Ok(None),
            None => Ok(Some(
                "the repository has `worker_labels`, and there is no fleet".into(),
            )),
        }
    }

    /// Why QEMU runs the VMs although nobody asked for it. It never does in a fleet.
    pub fn fallback(&self) -> Option<&str> {
        (self.sandbox.driver().fallback.as_deref()).filter(|_| self.workers.is_none())
    }
}

/// The sandbox of a state directory, for guests of that size.
pub fn sandbox(
    config: &Config,
    store: &Store,
    vmm: VmmChoice,
    machine: Machine,
) -> Result<Sandbox> {
    if config.service.owner_of(store.root()).is_none() {
        return private(config, vmm, machine);
    }
    let sandbox = Sandbox::connect(&config.service.sandbox_socket, machine)?;
    let driver = sandbox.driver();
    match (vmm, driver.vmm()) {
        (VmmChoice::Qemu, Vmm::Qemu)
        | (VmmChoice::Auto | VmmChoice::Firecracker, Vmm::Firecracker) => Ok(sandbox),
        (VmmChoice::Auto, _) if driver.fallback.is_some() => Ok(sandbox),
        (_, other) => Err(Error::InvalidInput(format!(
            "the sandbox service runs {}, which is not the VMM that was asked for; set \
             `sandbox.vmm`, and run `systemctl restart healhost-sandbox`",
            other.name()
        ))),
    }
}

/// `fallback` is why QEMU would run the VMs, although nobody asked for it.
pub fn require_no_fallback(fallback: Option<&str>) -> Result<()> {
    fallback.map_or(Ok(()), |why| {
        Err(Error::InvalidInput(format!(
            "cannot use Firecracker, since {why}; nothing unattended falls back to QEMU, which \
             is not a production boundary, unless the configuration has `sandbox.vmm = \"qemu\"`"
        )))
    })
}

/// The VMM that [`sandbox`] would use. Unless the directory is served, this needs no rights.
pub fn driver(config: &Config, store: &Store) -> Result<Driver> {
    let vmm = config.sandbox.vmm;
    match config.service.owner_of(store.root()) {
        None => Driver::detect(vmm),
        Some(_) => Ok(sandbox(config, store, vmm, config.machine())?
            .driver()
            .clone()),
    }
}

/// Brings the baselines and mirrors of a state directory within a size, and removes its unused
/// recordings.
pub fn shrink(config: &Config, store: &Store, max_bytes: u64, is_dry_run: bool) -> Result<Shrunk> {
    if !is_dry_run && store.root().join(RECORDINGS).exists() {
        crate::recordings::sweep(store)?;
    }
    if config.service.owner_of(store.root()).is_none() {
        return store.shrink(Some(MIRRORS), max_bytes, is_dry_run);
    }
    // Two processes own the two caches. Each gets half, and what the other leaves of its half.
    let socket = &config.service.sandbox_socket;
    let baselines = shrink_baselines(socket, u64::MAX, true).map_or(0, |all| all.kept_bytes);
    let mut shrunk = store.shrink(
        Some(MIRRORS),
        max_bytes - baselines.min(max_bytes / 2),
        is_dry_run,
    )?;
    let more = shrink_baselines(
        socket,
        max_bytes.saturating_sub(shrunk.kept_bytes),
        is_dry_run,
    )?;
    shrunk.removed.extend(more.removed);
    shrunk.freed_bytes += more.freed_bytes;
    shrunk.kept_bytes += more.kept_bytes;
    shrunk.in_use_bytes += more.in_use_bytes;
    Ok(shrunk)
}
