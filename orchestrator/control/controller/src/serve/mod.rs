//! The life of `serve`: start, reload, drain.
//!
//! ```text
//! essentials ─▶ run ◀─▶ reload: vet the new, then run it, or else the old again
//!                └─ signal ─▶ drain ─▶ cancel what is left
//! ```

mod reload;

use crate::control::{Control, Reload};
use crate::doctor;
use crate::live::{Live, SERVE};
use crate::observe::Exporter;
use crate::server::Server;
use crate::subprocess::ConfigSource;
use crate::watch::{Inputs, SubprocessPool, Watcher};
use futures_util::future::LocalBoxFuture;
use healhost_base::interrupt::Interrupt;
use healhost_base::{Error, LockedDir, Result, systemd};
use healhost_config::Config;
use healhost_ledger::StateDir;
use healhost_net::server::Listener;
use healhost_pipeline::progress::Progress;
use reload::Vetted;
use std::cell::RefCell;
use std::convert::Infallible;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{mpsc, watch};

/// For cancelled heals to record their endings.
const GRACE: Duration = Duration::from_secs(60);

/// Opens the console, if the configuration asks for one. The console's crate builds on this one,
/// so the caller of [`serve`] supplies this.
pub type OpenConsole = fn(Served) -> LocalBoxFuture<'static, Result<Option<Listener>>>;

/// What the console gets of a running `serve`.
pub struct Served {
    pub config_source: Arc<ConfigSource>,
    pub root: PathBuf,
    /// Takes the name of a repository that should be looked at now.
    pub changes: mpsc::Sender<String>,
}

struct Serving<'a> {
    open_console: OpenConsole,
    state: &'a StateDir,
    progress: &'a Progress,
    subprocesses: SubprocessPool,
    config_source: watch::Sender<Arc<ConfigSource>>,
    /// Unlike the webhook's listener, it stays open through a drain.
    exporter: RefCell<Option<Rc<Exporter>>>,
}

/// The listeners that a configuration asks for.
struct Listeners {
    server: Option<Server>,
    inputs: Inputs,
    exporter: Option<Exporter>,
    console: Option<Listener>,
}

/// Runs until a signal comes.
pub async fn serve(
    config_source: ConfigSource,
    state: &StateDir,
    progress: &Progress,
    open_console: OpenConsole,
) -> Result<()> {
    state.ledger.require_sharing()?;
    let busy = || Error::InvalidInput("another `healhost serve` uses this state directory".into());
    let claim = state.store.try_claim(SERVE)?.ok_or_else(busy)?;
    let mut interrupt = Interrupt::listen()?;
    let serving = Serving::new(config_source, claim, state, progress, open_console);
    let (reload_sender, mut reloads) = mpsc::channel(1);
    let config_source = serving.config_source.borrow().clone();
    let is_served = matches!(*config_source, ConfigSource::Snapshot(_));
    let checked = interrupt
        .guard(serving.require_essentials(config_source.config()))
        .await?;
    checked.map_err(|why| config_source.with_file_names(why))?;
    drop(config_source);
    let bind = || {
        Control::bind(
            state.store.root(),
            serving.config_source.subscribe(),
            reload_sender,
        )
    };
    let control = is_served.then(bind).transpose()?;

    let life = async {
        let ended = tokio::select! {
            Err(fault) = serving.run(&mut reloads) => Err(fault),
            signal = interrupt.next() => Ok(signal),
        };
        drop(reloads);
        let timeout = match &ended {
            Ok("SIGTERM") | Err(_) => serving
                .config_source
                .borrow()
                .config()
                .service
                .drain_time(is_served),
            Ok(_) => Duration::ZERO,
        };
        if let Ok(signal) = ended {
            tracing::info!("stopping: interrupted by {signal}");
        }
        serving
            .drain(timeout, control.as_ref(), &mut interrupt)
            .await;
        serving.subprocesses.cancel().await.and(ended.map(drop))
    };
    let answer_calls = async {
        match &control {
            Some(control) => control.run().await,
            None => std::future::pending().await,
        }
    };
    tokio::select! {
        ended = life => ended,
        never = answer_calls => match never {},
        never = systemd::feed_watchdog() => match never {},
    }
}

impl<'a> Serving<'a> {
    fn new(
        config_source: ConfigSource,
        claim: LockedDir,
        state: &'a StateDir,
        progress: &'a Progress,
        open_console: OpenConsole,
    ) -> Self {
        let now = jiff::Timestamp::now().as_second();
        let live = Live {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            started_at: now,
            loaded_at: now,
            ..Live::default()
        };
        Self {
            open_console,
            state,
            progress,
            subprocesses: SubprocessPool::new(RefCell::new(live), claim),
            config_source: watch::Sender::new(config_source.into()),
            exporter: RefCell::default(),
        }
    }

    async fn require_essentials(&self, config: &Config) -> Result<()> {
        Watcher::new(config, self.state, self.progress)?.require_readiness()?;
        let findings = doctor::essentials(config, self.state).await;
        let failures = findings.iter().filter(|finding| finding.is_failure());
        let failures: Vec<_> = failures.map(ToString::to_string).collect();
        if failures.is_empty() {
            Ok(())
        } else {
            Err(Error::InvalidInput(format!(
                "cannot start: {}",
                failures.join("; ")
            )))
        }
    }

    async fn run(&self, reloads: &mut mpsc::Receiver<Reload>) -> Result<Infallible> {
        let mut next: Option<Vetted> = None;
        loop {
            let listeners = match next.take() {
                Some(vetted) => self.switch_to(vetted).await,
                None => None,
            };
            let config_source = self.config_source.borrow().clone();
            let config = config_source.config();
            let mut listeners = match listeners {
                Some(listeners) => listeners,
                None => self
                    .open_listeners(&config_source)
                    .await
                    .map_err(|why| config_source.with_file_names(why))?,
            };
            let watcher = Watcher::new(config, self.state, self.progress)?;
            let listening = (listeners.server.as_ref())
                .map(|server| format!(", and listening on {}", server.address()));
            let status = format!(
                "watching {} repositories every {} s{}",
                watcher.watched().count(),
                config.watch.interval,
                listening.unwrap_or_default()
            );
            tracing::info!("{status}");
            if let (Some(_), Some(url)) = (&listeners.console, config.console.url()) {
                tracing::info!("serving the console at {url}");
            }
            let exporter = listeners.exporter.take();
            if let Some(exporter) = &exporter {
                tracing::info!("serving metrics on {}", exporter.address());
            }
            self.exporter.replace(exporter.map(Rc::new));
            systemd::ready(&status);
            next = Some(tokio::select! {
                never = watcher.serve(&self.subprocesses, &config_source, &mut listeners.inputs) => match never {},
                never = self.export() => match never {},
                vetted = self.next_vetted(reloads, config) => vetted,
            });
            self.exporter.take();
        }
    }

    async fn export(&self) -> Infallible {
        let exporter = self.exporter.borrow().clone();
        let config_source = self.config_source.borrow().clone();
        match exporter {
            Some(exporter) => {
                exporter
                    .serve(config_source.config(), self.state, &self.subprocesses.live)
                    .await
            }
            None => std::future::pending().await,
        }
    }

    /// Lets running work finish, until `timeout` is over or another signal comes.
    async fn drain(&self, timeout: Duration, control: Option<&Control>, interrupt: &mut Interrupt) {
        let running = self.subprocesses.running();
        let status = format!(
            "waiting up to {} s for {running} running heals",
            timeout.as_secs()
        );
        systemd::stopping(&status, timeout + GRACE);
        self.subprocesses.update(|live| live.is_draining = true);
        if running > 0 && !timeout.is_zero() {
            tracing::info!("{status}");
        }
        let drained = async {
            while self.subprocesses.running() > 0
                || control.is_some_and(|control| !control.is_idle())
            {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        };
        tokio::select! {
            _ = tokio::time::timeout(timeout, interrupt.guard(drained)) => {}
            never = self.export() => match never {},
        }
    }

    async fn open_listeners(&self, config_source: &Arc<ConfigSource>) -> Result<Listeners> {
        let config = config_source.config();
        let open = async || {
            let (sender, deliveries) = mpsc::channel(64);
            let (intake_sender, intake) = mpsc::channel(128);
            let server = Server::open(config, sender, intake_sender).await?;
            let exporter = Exporter::bind(&config.telemetry).await?;
            let (changes_sender, changes) = mpsc::channel(64);
            let console = (self.open_console)(Served {
                config_source: config_source.clone(),
                root: self.state.store.root().to_owned(),
                changes: changes_sender,
            });
            Ok(Listeners {
                server,
                exporter,
                console: console.await?,
                inputs: Inputs {
                    deliveries,
                    intake,
                    changes,
                },
            })
        };
        // The last configuration's listeners close on other threads, a moment after they drop.
        for _ in 0..10 {
            match open().await {
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
                listeners => return listeners,
            }
        }
        open().await
    }
}
