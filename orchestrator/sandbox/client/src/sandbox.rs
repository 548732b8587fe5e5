//! The source of VMs: this process if it is root, or else the sandbox service.

use crate::held::Held;
use crate::local::{Local, Shell, counts_against_snapshot};
use crate::service::{Client, Reply, Request};
use crate::vmm::{Driver, Start, files};
use crate::{Baseline, Image, Images, Vm, agent};
use healhost_base::{Error, Result, Stopwatch, Store};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A guest's size. A snapshot freezes it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Machine {
    pub vcpus: u8,
    pub memory_mib: u32,
    /// The size of the layer, and of each scratch disk. Both are sparse.
    pub disk_mib: u32,
}

impl Machine {
    pub const VCPUS: RangeInclusive<u64> = 1..=32;
    pub const MEMORY_MIB: RangeInclusive<u64> = 256..=1 << 20;
    pub const DISK_MIB: RangeInclusive<u64> = 64..=1 << 22;
}

/// What one VM may do in a second, on each disk and in each direction. Zero is no limit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Rates {
    pub disk_mib: u32,
    pub disk_operations: u32,
    pub network_mib: u32,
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
    pub(crate) held: Held<Arc<Local>>,
    pub(crate) machine: Machine,
    driver: Driver,
    fixer_command: Vec<String>,
}

impl Sandbox {
    /// One in this process, with no rate limits.
    pub fn new(store: &Store, driver: Driver, settings: Settings) -> Result<Self> {
        Self::limited(store, driver, settings, Rates::default())
    }

    pub fn limited(
        store: &Store,
        driver: Driver,
        settings: Settings,
        rates: Rates,
    ) -> Result<Self> {
        healhost_base::require_root()?;
        store.sweep_vms(crate::vmm::cgroup::remove)?;
        let agent = Arc::new(agent::Agent::pack(&settings.programs)?);
        Ok(Self {
            machine: settings.machine,
            driver: driver.clone(),
            fixer_command: agent.command(agent::FIXER),
            held: Held::Here(Local::new(store.clone(), driver, settings, rates, agent)),
        })
    }

    /// The one that the sandbox service offers at `socket`. Its own settings hold.
    pub fn connect(socket: &Path, machine: Machine) -> Result<Self> {
        let answer = Client::new(socket).ask(Request::open())?;
        let (Reply::Sandbox { driver, fixer }, lease) = answer.into_lease()? else {
            return Err(Reply::out_of_turn());
        };
        Ok(Self {
            held: Held::Lent(lease),
            machine,
            driver,
            fixer_command: fixer,
        })
    }

    /// The same sandbox, for guests of another size.
    #[must_use]
    pub fn with_machine(&self, machine: Machine) -> Self {
        Self {
            machine,
            ..self.clone()
        }
    }

    /// The SHA-256 of each program and disk that a VM of `image` is made of, its layer aside.
    pub fn digests(&self, image: &Image) -> Result<BTreeMap<String, String>> {
        let mut digests = match &self.held {
            Held::Here(local) => local.digests()?,
            Held::Lent(lease) => match lease.ask(Request::Digests)?.reply {
                Reply::Digests(digests) => digests,
                _ => return Err(Reply::out_of_turn()),
            },
        };
        let kernel = image.manifest.artefacts.get(files::KERNEL);
        digests.insert("image".to_owned(), image.manifest.digest());
        digests.extend(kernel.map(|kernel| ("kernel".to_owned(), kernel.sha256.clone())));
        Ok(digests)
    }

    /// Whether an image is built. A name that could never be is an error.
    pub fn has_image(&self, name: &str) -> Result<bool> {
        match &self.held {
            Held::Here(local) => Images::is_built(local.store.root(), name),
            Held::Lent(lease) => match lease.ask(Request::HasImage(name.to_owned()))?.reply {
                Reply::Is(is_built) => Ok(is_built),
                _ => Err(Reply::out_of_turn()),
            },
        }
    }

    /// Builds an image unless it exists. The service builds none, since that takes a network.
    pub async fn provide_image(&self, name: &str, progress: &(dyn Fn(&str) + Sync)) -> Result<()> {
        match &self.held {
            _ if self.has_image(name)? => Ok(()),
            Held::Here(local) => (Images::new(&local.store)?.build_missing(name, progress)).await,
            Held::Lent(_) => Err(Error::InvalidInput(format!(
                "the image {name} is not built; run `sudo healhost image build {name}`"
            ))),
        }
    }

    /// Opens a built image, and checks every artefact's SHA-256.
    pub async fn open_image(&self, name: &str) -> Result<Image> {
        let lease = match &self.held {
            Held::Here(local) => return local.open_image(name).await,
            Held::Lent(lease) => lease,
        };
        let answer = lease.wait_for(Request::OpenImage(name.to_owned())).await?;
        match answer.into_lease()? {
            (Reply::Image(manifest), lease) => Ok(Image::lent(manifest, lease)),
            _ => Err(Reply::out_of_turn()),
        }
    }

    /// Waits for what this process does in the background, so that a benchmark does not time it.
    pub fn settle(&self) {
        if let Held::Here(local) = &self.held {
            local.chores.finish();
        }
    }

    pub fn driver(&self) -> &Driver {
        &self.driver
    }

    /// The command that starts the built-in fixers' program in a guest.
    pub fn fixer_command(&self) -> Vec<String> {
        self.fixer_command.clone()
    }

    /// Starts a fresh clone of a baseline. `id` is unique, of letters, digits and hyphens.
    ///
    /// Only [`Error::BadSnapshot`] means that the baseline has been dropped from the cache.
    pub async fn restore(&self, image: &Image, baseline: &Baseline, id: &str) -> Result<Vm> {
        let stopwatch = Stopwatch::start();
        let (failure, counts) = match self.shell(image, baseline, id).await {
            // No VMM has read the snapshot yet.
            Err(failure) => (failure, false),
            Ok(shell) => match Vm::start(shell, id, Start::Restore, stopwatch).await {
                Ok(vm) => return self.restore_worked(baseline).and(Ok(vm)),
                Err(failure) => {
                    let counts = counts_against_snapshot(&failure);
                    (failure, counts)
                }
            },
        };
        // If the host is too unwell to tell, the first failure is the one to report.
        if self.restore_failed(baseline, counts).unwrap_or(false) {
            return Err(Error::BadSnapshot(format!(
                "{failure}; its snapshot is damaged, so the next heal rebuilds the baseline"
            )));
        }
        Err(failure)
    }

    /// As [`Sandbox::restore`], but a failure is not held against the baseline.
    pub(crate) async fn start_clone(
        &self,
        image: &Image,
        baseline: &Baseline,
        id: &str,
    ) -> Result<Vm> {
        let stopwatch = Stopwatch::start();
        let shell = self.shell(image, baseline, id).await?;
        Vm::start(shell, id, Start::Restore, stopwatch).await
    }

    async fn shell(&self, image: &Image, baseline: &Baseline, id: &str) -> Result<Held<Shell>> {
        match &baseline.held {
            Held::Here(pinned) => self.held.here()?.restore(image, pinned, id).map(Held::Here),
            Held::Lent(lease) => Vm::borrow(lease, Request::Restore(id.to_owned())).await,
        }
    }
}
