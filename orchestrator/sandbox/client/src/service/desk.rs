//! Carries out requests, and keeps the things that are lent.

use crate::agent::{self, Agent};
use crate::local::{Building, Found, Local, Pinned, Shell};
use crate::service::wire::{Call, Reply, Request};
use crate::vm::in_time;
use crate::vmm::Start;
use crate::{Driver, Image, Images, Rates, Settings, VmmChoice};
use healhost_base::{Context, Error, Result, Store};
use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub struct Desk {
    pub store: Store,
    pub vmm: VmmChoice,
    pub settings: Settings,
    pub rates: Rates,
    /// Packed at the start, so that an upgrade does not change it under a running heal.
    pub agent: Arc<Agent>,
    pub is_closing: AtomicBool,
    pub things: Mutex<HashMap<String, Arc<Thing>>>,
}

/// Each keeps what it was made from, so a caller cannot mix parts that do not belong together.
pub enum Thing {
    Sandbox(Arc<Local>),
    Image(Source),
    Draft(Source, Building),
    Baseline(Source, Pinned),
    Vm(Box<tokio::sync::Mutex<Shell>>),
}

#[derive(Clone)]
pub struct Source {
    local: Arc<Local>,
    image: Arc<Image>,
}

pub struct Served {
    pub reply: Reply,
    pub made: Option<Thing>,
    pub file: Option<OwnedFd>,
}

impl Reply {
    fn alone(self) -> Served {
        Served {
            reply: self,
            made: None,
            file: None,
        }
    }

    fn lending(self, thing: Thing) -> Served {
        let made = Some(thing);
        Served {
            made,
            ..self.alone()
        }
    }

    fn giving(self, file: impl Into<OwnedFd>) -> Served {
        let file = Some(file.into());
        Served {
            file,
            ..self.alone()
        }
    }
}

impl Desk {
    pub fn things(&self) -> MutexGuard<'_, HashMap<String, Arc<Thing>>> {
        self.things.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn serve(&self, Call { of, request }: Call) -> Result<Served> {
        let thing = of.map(|token| self.thing(&token)).transpose()?;
        match thing.as_deref() {
            None => self.of_service(request),
            Some(Thing::Sandbox(local)) => of_sandbox(local, request).await,
            Some(Thing::Image(source)) => of_image(source, request).await,
            Some(Thing::Draft(source, building)) => self.of_draft(source, building, request).await,
            Some(Thing::Baseline(source, pinned)) => of_baseline(source, pinned, request),
            Some(Thing::Vm(shell)) => of_vm(&mut *shell.lock().await, request).await,
        }
    }

    fn thing(&self, token: &str) -> Result<Arc<Thing>> {
        let gone = || Error::Internal("the sandbox service has restarted, and lost its VMs".into());
        self.things().get(token).cloned().ok_or_else(gone)
    }

    fn of_service(&self, request: Request) -> Result<Served> {
        match request {
            Request::Open { .. } if self.is_closing.load(Ordering::SeqCst) => {
                Err(Error::Internal("the sandbox service is stopping".into()))
            }
            Request::Open { .. } => {
                let (driver, agent) = (Driver::detect(self.vmm)?, self.agent.clone());
                let (store, settings) = (self.store.clone(), self.settings.clone());
                let local = Local::new(store, driver, settings, self.rates, agent);
                let (driver, fixer) = (local.driver.clone(), self.agent.command(agent::FIXER));
                Ok(Reply::Sandbox { driver, fixer }.lending(Thing::Sandbox(local)))
            }
            Request::Shrink {
                max_bytes,
                is_dry_run,
            } => Ok(Reply::Shrunk(self.store.shrink_with(None, max_bytes, is_dry_run)?).alone()),
            _ => Err(misdirected()),
        }
    }

    async fn of_draft(
        &self,
        source: &Source,
        building: &Building,
        request: Request,
    ) -> Result<Served> {
        match request {
            Request::Boot(id) => building
                .boot(&source.image, &id, Start::Prepare)
                .map(lend_vm),
            Request::BootTemplate(id) => {
                (building.boot(&source.image, &id, Start::Template)).map(lend_vm)
            }
            Request::Seal { vm } => {
                let Thing::Vm(shell) = &*self.thing(&vm)? else {
                    return Err(misdirected());
                };
                building.seal(&mut *shell.lock().await)?;
                Ok(Reply::Done.alone())
            }
            Request::Snapshot { vm, label, is_kept } => {
                let Thing::Vm(shell) = &*self.thing(&vm)? else {
                    return Err(misdirected());
                };
                let mut shell = shell.lock().await;
                let pinned = building.snapshot(&mut shell, &label, is_kept).await?;
                Ok(lend_baseline(source, pinned))
            }
            _ => Err(misdirected()),
        }
    }
}

async fn of_sandbox(local: &Arc<Local>, request: Request) -> Result<Served> {
    match request {
        Request::Digests => Ok(Reply::Digests(local.digests()?).alone()),
        Request::HasImage(name) => {
            Ok(Reply::Is(Images::is_built(local.store.root(), &name)?).alone())
        }
        Request::OpenImage(name) => {
            let image = Arc::new(local.open_image(&name).await?);
            let (reply, local) = (Reply::Image(image.manifest.clone()), local.clone());
            Ok(reply.lending(Thing::Image(Source { local, image })))
        }
        _ => Err(misdirected()),
    }
}

async fn of_image(source: &Source, request: Request) -> Result<Served> {
    let Request::LookUp {
        machine,
        content,
        unfit,
    } = request
    else {
        return Err(misdirected());
    };
    let found = source
        .local
        .look_up(&source.image, machine, &content, unfit);
    Ok(match found.await? {
        Found::Cached(pinned) => lend_baseline(source, pinned),
        Found::Missing(building) => Reply::Done.lending(Thing::Draft(source.clone(), building)),
    })
}

fn of_baseline(
    Source { local, image }: &Source,
    pinned: &Pinned,
    request: Request,
) -> Result<Served> {
    match request {
        Request::Restore(id) => local.restore(image, pinned, &id).map(lend_vm),
        Request::RestoreFailed { counts } => {
            Ok(Reply::Is(local.restore_failed(pinned, counts)?).alone())
        }
        Request::RestoreWorked => local.restore_worked(pinned).map(|()| Reply::Done.alone()),
        _ => Err(misdirected()),
    }
}

async fn of_vm(shell: &mut Shell, request: Request) -> Result<Served> {
    Ok(match request {
        Request::Connect => {
            let stream = in_time("start", shell.connect()).await?;
            Reply::Done.giving(stream.into_std().context("hand over a guest's channel")?)
        }
        Request::OpenPort(port) => Reply::Done.giving(shell.open_port(port)?),
        Request::Confinement => Reply::Confinement(shell.confinement()?).alone(),
        Request::Troubles => {
            let (death, shortage) = shell.troubles().await;
            Reply::Troubles { death, shortage }.alone()
        }
        Request::Stop => Reply::Denied(shell.stop()?).alone(),
        _ => return Err(misdirected()),
    })
}

fn lend_vm(shell: Shell) -> Served {
    Reply::Done.lending(Thing::Vm(Box::new(shell.into())))
}

fn lend_baseline(source: &Source, pinned: Pinned) -> Served {
    Reply::Baseline(pinned.facts.clone()).lending(Thing::Baseline(source.clone(), pinned))
}

fn misdirected() -> Error {
    Error::InvalidInput("the sandbox service refuses a request that does not fit its object".into())
}
