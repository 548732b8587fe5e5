//! `doctor`: what stands between this host and a heal, and how to mend it.
//!
//! A failure is something that was tried and does not work. What could not be tried, and what
//! only weakens the host, is a warning.

mod finding;
pub mod firecracker;
mod fleet;
mod host;
mod images;
mod keys;
mod listener;
mod model;
mod probe;
mod room;
mod sandbox;

pub use finding::Finding;
pub use model::refusal_of_model_key;

use finding::{FAILURE, WARNING};
use healhost_base::Store;
use healhost_base::account::Account;
use healhost_config::Config;
use healhost_ledger::StateDir;
use healhost_pipeline::progress::Progress;
use healhost_sandbox::{Driver, Vmm, VmmChoice};
use host::Host;
use std::path::Path;

const WITH_SUDO: &str = "run `sudo healhost doctor`";

/// One state directory under examination.
struct Site<'a> {
    config: &'a Config,
    root: &'a Path,
    /// The service's account, if the directory is served.
    owner: Option<Account>,
}

/// What `serve` runs before it starts. It asks neither the forge nor the model, and a shortage is
/// only a warning, since all three can pass.
pub async fn essentials(config: &Config, state: &StateDir) -> Vec<Finding> {
    let site = Site::new(config, state.store.root());
    // A unit's view of /sys, /proc and the mounts is its own, so there only the probe is believed.
    let (mut findings, _) = site.sandbox(&state.store, site.is_served()).await;
    findings.extend(keys::permissions(&site));
    findings.push(keys::signing(site.root));
    findings
}

/// Everything but the forge. `config_file` is where the configuration is, or would be.
pub async fn examine(
    config: &Config,
    config_file: &Path,
    root: &Path,
    progress: &Progress,
) -> Vec<Finding> {
    let site = Site::new(config, root);
    progress.begin("doctor", "starting a probe VM");
    let (mut findings, vmm) = match site.store() {
        Ok(store) => site.sandbox(&store, true).await,
        Err(obstacle) => site.untried(obstacle),
    };
    let host = Host::below(Path::new("/"));
    let is_jailed = vmm == Some(Vmm::Firecracker) || config.sandbox.vmm == VmmChoice::Firecracker;
    findings.push(room::mount(config.service.sandbox_root(root), is_jailed));
    findings.extend(host.examine(is_jailed));
    findings.extend(keys::permissions(&site));
    findings.extend(keys::strays(&site, config_file));
    findings.extend(listener::examine(config));
    let account = site.owner.as_ref().filter(|_| site.has_rights());
    let lost = account.and_then(|account| crate::startable::out_of_reach(config, account));
    findings.extend(
        lost.map(|why| Finding::failure("configuration", why, "then run `sudo healhost reload`")),
    );
    findings.extend(site.ledger());
    if site.has_rights() && healhost_fleet::is_set_up(root) {
        progress.begin("doctor", "asking the broker");
        findings.extend(fleet::examine(config, root).await);
    }
    progress.begin("doctor", "asking the model's provider");
    findings.extend(model::examine(config).await);
    findings
}

impl<'a> Site<'a> {
    fn new(config: &'a Config, root: &'a Path) -> Self {
        let owner = config.service.owner_of(root);
        Self {
            config,
            root,
            owner,
        }
    }

    fn is_served(&self) -> bool {
        self.owner.is_some()
    }

    /// Whether this process is one that could heal here.
    fn has_rights(&self) -> bool {
        let uid = rustix::process::geteuid().as_raw();
        uid == self.owner.as_ref().map_or(0, |owner| owner.uid)
    }

    /// The level of what the appliance must not start with, but a person at a terminal can live with.
    fn strictness(&self) -> &'static str {
        if self.is_served() { FAILURE } else { WARNING }
    }

    /// The store, or why no VM can be tried. No state directory is created.
    fn store(&self) -> Result<Store, Finding> {
        if !self.has_rights() {
            return Err(probe::skipped("it needs root", WITH_SUDO));
        } else if matches!(self.root.try_exists(), Ok(false)) {
            return Err(probe::skipped(
                "no image is built",
                "run `healhost image build`",
            ));
        }
        Store::open(self.root).map_err(|why| {
            let mend = "make it a writable directory, or name another with --state-dir";
            Finding::failure("state directory", why, mend)
        })
    }

    /// The driver, the room, the images and, if `may_probe`, a VM.
    async fn sandbox(&self, store: &Store, may_probe: bool) -> (Vec<Finding>, Option<Vmm>) {
        let config = self.config;
        // First, since the sandbox service makes its directory when it is first called on.
        let sandbox =
            healhost_pipeline::sandbox::sandbox(config, store, config.sandbox.vmm, probe::MACHINE);
        let room = room::examine(config, store);
        let sandbox = match sandbox {
            Ok(sandbox) => sandbox,
            Err(why) => return (vec![sandbox::unusable(self, &why), room], None),
        };
        if healhost_fleet::is_set_up(self.root) {
            // Its VMs run on workers, so only its images matter.
            let (images, _) = images::open(self, &sandbox, true).await;
            return ([room].into_iter().chain(images).collect(), None);
        }
        let mut findings = vec![sandbox::driver(sandbox.driver()), room];
        if !may_probe {
            findings.extend(images::look_for(self));
        } else {
            let short = probe::shortage(config, store);
            let (found, image) = images::open(self, &sandbox, short.is_some()).await;
            findings.extend(found);
            findings.extend(match (short, image) {
                (Some(skipped), _) => vec![skipped],
                (None, Some(image)) => probe::run(config, store, &sandbox, &image).await,
                (None, None) => vec![probe::skipped(
                    "no image can be used",
                    "build or import one",
                )],
            });
        }
        (findings, Some(sandbox.driver().vmm()))
    }

    /// What can be told without a store.
    fn untried(&self, obstacle: Finding) -> (Vec<Finding>, Option<Vmm>) {
        if self.is_served() {
            let why = "only the service's account can ask the sandbox service";
            return (
                vec![Finding::warning("sandbox", why, WITH_SUDO), obstacle],
                None,
            );
        }
        let (found, vmm) = match Driver::detect(self.config.sandbox.vmm) {
            Ok(driver) => (sandbox::driver(&driver), Some(driver.vmm())),
            Err(why) => (sandbox::unusable(self, &why), None),
        };
        let mut findings = vec![found];
        if self.has_rights() {
            findings.extend(images::look_for(self));
        }
        findings.push(obstacle);
        (findings, vmm)
    }

    fn ledger(&self) -> Vec<Finding> {
        if !self.has_rights() {
            return vec![Finding::warning(
                "ledger",
                "not opened, since that needs root",
                WITH_SUDO,
            )];
        }
        let sound_head = |state: StateDir| state.ledger.check_records().and(state.ledger.head());
        let head = |state: Option<StateDir>| state.map(sound_head).transpose();
        match StateDir::open_existing(self.root).and_then(head) {
            Ok(None) => vec![Finding::ok(
                "ledger",
                "there is none yet; the first heal makes it",
            )],
            Ok(Some(head)) => {
                let opens = format!("it opens, and its audit trail ends at {head}");
                vec![Finding::ok("ledger", opens), keys::signing(self.root)]
            }
            Err(why) => {
                let mend =
                    "run `healhost audit verify`; if the ledger is damaged, restore a backup";
                vec![Finding::failure("ledger", why, mend)]
            }
        }
    }
}
