//! Carries out requests, and keeps the resources that clients hold.

use crate::agent::{self, Agent};
use crate::incoming::IncomingImage;
use crate::session::{Baseline, Draft, Lookup, Session, VmProcess};
use crate::vmm::{Start, cgroup};
use healhost_base::{Context, Error, Result, Store};
use healhost_sandbox_host::image::{self, ImageFiles};
use healhost_sandbox_host::peak_memory;
use healhost_sandbox_wire::settings::SandboxSettings;
use healhost_sandbox_wire::transport::in_time;
use healhost_sandbox_wire::{Call, Reply, Request};
use std::collections::HashMap;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

/// Who started this daemon, which decides what a client may choose.
#[derive(Clone, Copy)]
pub enum Mode {
    /// The sandbox service. Its own settings hold.
    Service(SandboxSettings),
    /// A child of root's healhost, which sends its settings with each session.
    Private,
    /// As `Private`, for `healhost bench`. Only this one starts a VMM with no jail and no firewall.
    Benchmark,
}

impl Mode {
    fn settings(self, offered: Option<SandboxSettings>) -> Result<SandboxSettings> {
        match (self, offered) {
            (Self::Service(own), None) => Ok(own),
            (Self::Service(_), Some(_)) => Err(Error::InvalidInput(
                "the sandbox service takes no settings from a caller".into(),
            )),
            (Self::Private | Self::Benchmark, offered) => Ok(offered.unwrap_or_default()),
        }
    }
}

pub struct Handler {
    directory: PathBuf,
    mode: Mode,
    agent: OnceLock<Arc<Agent>>,
    is_closing: AtomicBool,
    resources: Mutex<HashMap<String, Arc<Resource>>>,
}

/// Each keeps what it was made from, so a client cannot mix parts that do not belong together.
pub enum Resource {
    Session(Arc<Session>),
    Image(Source),
    IncomingImage(IncomingImage),
    Draft(Source, Draft),
    Baseline(Source, Baseline),
    Vm(Box<tokio::sync::Mutex<VmProcess>>),
}

#[derive(Clone)]
pub struct Source {
    session: Arc<Session>,
    image: Arc<ImageFiles>,
}

pub struct Response {
    pub reply: Reply,
    pub created: Option<Resource>,
    pub file: Option<OwnedFd>,
}

impl From<Reply> for Response {
    fn from(reply: Reply) -> Self {
        Self {
            reply,
            created: None,
            file: None,
        }
    }
}

impl Response {
    fn creating(resource: Resource, reply: Reply) -> Self {
        Self {
            created: Some(resource),
            ..reply.into()
        }
    }

    fn with_file(file: impl Into<OwnedFd>) -> Self {
        Self {
            file: Some(file.into()),
            ..Reply::Done.into()
        }
    }

    fn with_vm(vm: VmProcess) -> Self {
        Self::creating(Resource::Vm(Box::new(vm.into())), Reply::Done)
    }

    fn with_baseline(source: &Source, baseline: Baseline) -> Self {
        let reply = Reply::Baseline(baseline.info.clone());
        Self::creating(Resource::Baseline(source.clone(), baseline), reply)
    }
}

impl Handler {
    pub fn new(directory: &Path, mode: Mode) -> Self {
        Self {
            directory: directory.to_owned(),
            mode,
            agent: OnceLock::new(),
            is_closing: false.into(),
            resources: Mutex::default(),
        }
    }

    /// Opens the state directory, and removes what the VMs of a dead daemon left.
    pub fn store(&self) -> Result<Store> {
        let store = Store::open(&self.directory)?;
        store.sweep_vms(cgroup::remove).and(Ok(store))
    }

    /// The guest's programs are packed once, so that an upgrade cannot change them under a heal.
    pub fn agent(&self) -> Result<Arc<Agent>> {
        if let Some(agent) = self.agent.get() {
            return Ok(agent.clone());
        }
        let program = std::env::current_exe().context("find the daemon's own program")?;
        let agent = Agent::pack(&program.with_file_name(""))?;
        Ok(self.agent.get_or_init(|| agent.into()).clone())
    }

    /// Refuses new sessions from now on.
    pub fn close(&self) {
        self.is_closing.store(true, Ordering::SeqCst);
    }

    pub fn resources(&self) -> MutexGuard<'_, HashMap<String, Arc<Resource>>> {
        self.resources
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn handle(&self, Call { of, request }: Call) -> Result<Response> {
        let resource = of.map(|token| self.resource(&token)).transpose()?;
        match resource.as_deref() {
            None => self.of_daemon(request),
            Some(Resource::Session(session)) => of_session(session, request).await,
            Some(Resource::Image(source)) => of_image(source, request).await,
            Some(Resource::IncomingImage(image)) => match request {
                Request::StoreImage => image.store().and(Ok(Reply::Done.into())),
                _ => Err(misdirected()),
            },
            Some(Resource::Draft(source, draft)) => self.of_draft(source, draft, request).await,
            Some(Resource::Baseline(source, baseline)) => {
                self.of_baseline(source, baseline, request)
            }
            Some(Resource::Vm(vm)) => of_vm(&mut *vm.lock().await, request).await,
        }
    }

    fn resource(&self, token: &str) -> Result<Arc<Resource>> {
        let gone = || Error::Internal("the sandbox service has restarted, and lost its VMs".into());
        self.resources().get(token).cloned().ok_or_else(gone)
    }

    fn of_daemon(&self, request: Request) -> Result<Response> {
        match request {
            Request::Open { .. } if self.is_closing.load(Ordering::SeqCst) => {
                Err(Error::Internal("the sandbox service is stopping".into()))
            }
            Request::Open { settings, .. } => {
                let settings = self.mode.settings(settings)?;
                let session = Session::new(self.store()?, settings, self.agent()?)?;
                let reply = Reply::Session {
                    driver: session.driver.clone(),
                    fixer: session.agent.command(agent::FIXER),
                };
                Ok(Response::creating(Resource::Session(session), reply))
            }
            Request::Shrink {
                max_bytes,
                is_dry_run,
            } => Ok(Reply::Shrunk(self.store()?.shrink(None, max_bytes, is_dry_run)?).into()),
            _ => Err(misdirected()),
        }
    }

    async fn of_draft(&self, source: &Source, draft: &Draft, request: Request) -> Result<Response> {
        let boot = |id: &str, start| draft.boot(&source.image, id, start).map(Response::with_vm);
        match request {
            Request::Boot(id) => boot(&id, Start::Prepare),
            Request::BootTemplate(id) => boot(&id, Start::Template),
            Request::Seal { vm } => {
                let Resource::Vm(vm) = &*self.resource(&vm)? else {
                    return Err(misdirected());
                };
                draft.seal(&mut *vm.lock().await)?;
                Ok(Reply::Done.into())
            }
            Request::Snapshot { vm, label, is_kept } => {
                let Resource::Vm(vm) = &*self.resource(&vm)? else {
                    return Err(misdirected());
                };
                let mut vm = vm.lock().await;
                let baseline = draft.snapshot(&mut vm, &label, is_kept).await?;
                Ok(Response::with_baseline(source, baseline))
            }
            _ => Err(misdirected()),
        }
    }

    fn of_baseline(
        &self,
        Source { session, image }: &Source,
        baseline: &Baseline,
        request: Request,
    ) -> Result<Response> {
        match request {
            Request::Restore(id) => session.restore(image, baseline, &id).map(Response::with_vm),
            Request::RestoreBare(id) if matches!(self.mode, Mode::Benchmark) => {
                let (vm, time) = session.restore_bare(image, baseline, &id)?;
                Ok(Response {
                    reply: Reply::Launched(time),
                    ..Response::with_vm(vm)
                })
            }
            Request::RestoreBare(_) => Err(Error::InvalidInput(
                "the sandbox service starts no VM without its jail and rules".into(),
            )),
            Request::RestoreFailed { counts } => {
                Ok(Reply::Is(session.restore_failed(baseline, counts)?).into())
            }
            Request::RestoreWorked => session.restore_worked(baseline).and(Ok(Reply::Done.into())),
            _ => Err(misdirected()),
        }
    }
}

async fn of_session(session: &Arc<Session>, request: Request) -> Result<Response> {
    Ok(match request {
        Request::Digests => Reply::Digests(session.digests()?).into(),
        Request::PeakMemory => Reply::Bytes(peak_memory::take()?).into(),
        Request::Settle => {
            session.background.finish();
            Reply::Done.into()
        }
        Request::HasImage(name) => Reply::Is(image::is_built(session.store.root(), &name)?).into(),
        Request::OpenImage(name) => {
            let source = Source {
                image: session.open_image(&name).await?.into(),
                session: session.clone(),
            };
            let reply = Reply::Image(source.image.manifest.clone());
            Response::creating(Resource::Image(source), reply)
        }
        Request::ReceiveImage(manifest) => {
            let (image, sink) = IncomingImage::new(&session.store, manifest)?;
            Response {
                created: Some(Resource::IncomingImage(image)),
                ..Response::with_file(sink)
            }
        }
        _ => return Err(misdirected()),
    })
}

async fn of_image(source: &Source, request: Request) -> Result<Response> {
    let Source { session, image } = source;
    Ok(match request {
        Request::ReadArtefact(name) => {
            Response::with_file(File::open(image.file(&name)).context("open an artefact")?)
        }
        Request::LookUp {
            machine,
            content,
            unfit,
        } => match session.look_up(image, machine, &content, unfit).await? {
            Lookup::Cached(baseline) => Response::with_baseline(source, baseline),
            Lookup::Missing(draft) => {
                Response::creating(Resource::Draft(source.clone(), draft), Reply::Done)
            }
        },
        _ => return Err(misdirected()),
    })
}

async fn of_vm(vm: &mut VmProcess, request: Request) -> Result<Response> {
    Ok(match request {
        Request::Connect => {
            let stream = in_time("start", vm.connect()).await?;
            Response::with_file(stream.into_std().context("hand over a guest's channel")?)
        }
        Request::OpenPort(port) => Response::with_file(vm.open_port(port)?),
        Request::Confinement => Reply::Confinement(vm.confinement()?).into(),
        Request::PrivateMemory => Reply::Bytes(vm.private_memory()?).into(),
        Request::Diagnose => Reply::Diagnosis(vm.diagnose().await).into(),
        Request::Stop => Reply::Denied(vm.stop()?).into(),
        _ => return Err(misdirected()),
    })
}

fn misdirected() -> Error {
    Error::InvalidInput("the sandbox service refuses a request that does not fit its object".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_private_daemon_takes_a_callers_settings() {
        let own = SandboxSettings::default();
        let offered = Some(SandboxSettings {
            baselines: 7,
            ..own
        });
        assert!(Mode::Service(own).settings(offered).is_err());
        assert_eq!(Mode::Private.settings(offered).unwrap().baselines, 7);
    }
}
