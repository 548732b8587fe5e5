//! A session with the daemon, from which images, baselines and VMs come.

use crate::baseline::Lookup;
use crate::connection::{Answer, Daemon, Lease, Route};
use crate::image::{self, Image};
use crate::private::PrivateSocket;
use crate::remote::{Relay, RemoteDaemon};
use healhost_base::{Error, Result, Shrunk, sha256};
use healhost_sandbox_host::Driver;
use healhost_sandbox_host::image::{BuiltInName, is_storable};
use healhost_sandbox_host::peak_memory;
use healhost_sandbox_wire::settings::{Machine, SandboxSettings};
use healhost_sandbox_wire::{Edition, Reply, Request};
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

#[derive(Debug, Clone)]
pub struct Sandbox {
    session: Arc<Lease>,
    settings: Option<SandboxSettings>,
    machine: Machine,
    driver: Driver,
    fixer_command: Vec<String>,
    image_builder: Option<PrivateSocket>,
}

impl Sandbox {
    /// A session with the sandbox service at `socket`. The service's own settings hold.
    pub fn connect(socket: &Path, machine: Machine) -> Result<Self> {
        Self::open(Daemon::Service(socket.into()), None, machine)
    }

    /// A session with a private daemon.
    pub fn private(
        daemon: &PrivateSocket,
        settings: SandboxSettings,
        machine: Machine,
    ) -> Result<Self> {
        Self::open(Daemon::Private(daemon.clone()), Some(settings), machine)
    }

    /// A session with another host's daemon, whose own settings hold.
    pub async fn remote(daemon: Arc<dyn RemoteDaemon>, machine: Machine) -> Result<Self> {
        let route = Route::Remote(daemon);
        Self::of(
            route.wait_for(None, Request::open(None)).await?,
            None,
            machine,
        )
    }

    fn open(daemon: Daemon, settings: Option<SandboxSettings>, machine: Machine) -> Result<Self> {
        let answer = Route::Local(daemon).ask(None, Request::open(settings))?;
        Self::of(answer, settings, machine)
    }

    fn of(answer: Answer, settings: Option<SandboxSettings>, machine: Machine) -> Result<Self> {
        let (Reply::Session { driver, fixer }, session) = answer.into_lease()? else {
            return Err(Reply::unexpected());
        };
        Ok(Self {
            session: session.into(),
            settings,
            machine,
            driver,
            fixer_command: fixer,
            image_builder: None,
        })
    }

    /// The name of the host whose daemon this is, unless that is this host.
    pub fn worker(&self) -> Option<&str> {
        match &self.session.route {
            Route::Local(_) => None,
            Route::Remote(daemon) => Some(daemon.name()),
        }
    }

    /// Ends this session, and returns the means to offer its daemon to another host.
    pub fn into_relay(self) -> Result<Relay> {
        match self.session.route.clone() {
            Route::Local(daemon) => Ok(Relay {
                daemon,
                settings: self.settings,
            }),
            Route::Remote(_) => Err(Error::Internal("a relay cannot be relayed".into())),
        }
    }

    /// The same sandbox, which has missing images built by the process at `builder`.
    #[must_use]
    pub fn with_image_builder(self, builder: &PrivateSocket) -> Self {
        Self {
            image_builder: Some(builder.clone()),
            ..self
        }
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
        let Reply::Digests(mut digests) = self.session.ask(Request::Digests)?.reply else {
            return Err(Reply::unexpected());
        };
        let kernel = image.manifest.artefacts.get("kernel");
        digests.insert("image".to_owned(), image.manifest.digest());
        digests.extend(kernel.map(|kernel| ("kernel".to_owned(), kernel.sha256.clone())));
        Ok(digests)
    }

    /// Whether an image is built. A name that could never be is an error.
    pub fn has_image(&self, name: &str) -> Result<bool> {
        // The daemon would refuse such a name too, but without listing the ones that exist.
        if !is_storable(name) {
            BuiltInName::parse(name)?;
        }
        self.session
            .ask(Request::HasImage(name.to_owned()))?
            .into_bool()
    }

    /// Builds an image unless it exists. The daemon builds none, since that takes a network.
    pub async fn provide_image(&self, name: &str, progress: &(dyn Fn(&str) + Sync)) -> Result<()> {
        if self.has_image(name)? {
            return Ok(());
        }
        match &self.image_builder {
            Some(builder) => image::build(builder, name, progress).await,
            None => Err(Error::InvalidInput(format!(
                "the image {name} is not built; run `sudo healhost image build {name}`"
            ))),
        }
    }

    /// Opens a built image, and checks every artefact's SHA-256.
    pub async fn open_image(&self, name: &str) -> Result<Image> {
        let request = Request::OpenImage(name.to_owned());
        match self.session.wait_for(request).await?.into_lease()? {
            (Reply::Image(manifest), lease) => Ok(Image { manifest, lease }),
            _ => Err(Reply::unexpected()),
        }
    }

    /// Looks for a baseline. `content` must identify all that the caller puts in the layer.
    pub async fn baseline<'a>(&'a self, image: &'a Image, content: &str) -> Result<Lookup<'a>> {
        self.baseline_other_than(image, content, None).await
    }

    /// As [`Sandbox::baseline`], but `unfit` counts as missing. It stays until it is replaced.
    pub async fn baseline_other_than<'a>(
        &'a self,
        image: &'a Image,
        content: &str,
        unfit: Option<Edition>,
    ) -> Result<Lookup<'a>> {
        let request = Request::LookUp {
            machine: self.machine,
            content: sha256(content.as_bytes()),
            unfit,
        };
        Lookup::from_answer(image.lease.wait_for(request).await?)
    }

    /// The most memory that this process and the daemon have used since the last call, in bytes.
    pub fn take_peak_memory(&self) -> Result<u64> {
        match self.session.ask(Request::PeakMemory)?.reply {
            Reply::Bytes(bytes) => Ok(bytes + peak_memory::take()?),
            _ => Err(Reply::unexpected()),
        }
    }

    /// Waits for the daemon's work in the background, so that a benchmark does not time it.
    pub fn settle(&self) {
        // If the daemon has gone, the next call reports it.
        let _ = self.session.ask(Request::Settle);
    }

    pub fn driver(&self) -> &Driver {
        &self.driver
    }

    /// The command that starts the built-in fixers' program in a guest.
    pub fn fixer_command(&self) -> Vec<String> {
        self.fixer_command.clone()
    }
}

/// Has the service at `socket` remove baselines, as [`healhost_base::Store::shrink`] does.
pub fn shrink_baselines(socket: &Path, max_bytes: u64, is_dry_run: bool) -> Result<Shrunk> {
    let request = Request::Shrink {
        max_bytes,
        is_dry_run,
    };
    match Route::Local(Daemon::Service(socket.into()))
        .ask(None, request)?
        .reply
    {
        Reply::Shrunk(shrunk) => Ok(shrunk),
        _ => Err(Reply::unexpected()),
    }
}
