//! Carries out jobs in VMs, on this host or on a fleet's workers. No other part of a heal touches a VM.

mod changes;
mod check;
mod fixer;
mod fleet;
mod hooks;
mod layer;
mod log;
mod test_reports;
mod warm_up;
mod workspace;

use super::job::{
    self, Backend, Checkout, Command, EXCHANGE, Job, JobError, JobResult, Output, Runner,
};
use super::{Input, Request, Step};
use crate::capacity::Place;
use crate::progress::Progress;
use crate::sandbox::Vms;
use async_trait::async_trait;
use healhost_base::{Error, Result};
use healhost_domain::verdict::Run;
use healhost_gate::layer::Reads;
use healhost_git::command::{short, text};
use healhost_jobs::ci::Report;
use healhost_ledger::StateDir;
use healhost_sandbox::{Baseline, Image, Machine, Pool, Sandbox, Stopwatch, Vm};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;
use workspace::{MAX_SHORT_OUTPUT, Workspace};

/// The kind of event that says why a pooled VM was of no use.
pub const POOL_EVENT: &str = "pool";

/// Starts one heal's VMs, numbers them, and enters them in the ledger.
pub struct VmHost<'a> {
    pub heal: &'a str,
    pub state: &'a StateDir,
    pub vms: &'a Vms,
    pub progress: &'a Progress,
    vms_started: Cell<u32>,
}

impl<'a> VmHost<'a> {
    pub fn new(heal: &'a str, state: &'a StateDir, vms: &'a Vms, progress: &'a Progress) -> Self {
        Self {
            heal,
            state,
            vms,
            progress,
            vms_started: Cell::new(0),
        }
    }

    pub fn backend(&self) -> Box<dyn Backend + '_> {
        match &self.vms.workers {
            None => Box::new(self),
            Some(workers) => Box::new(fleet::FleetBackend::new(self, workers)),
        }
    }

    fn next_vm_id(&self) -> String {
        self.vms_started.update(|count| count + 1);
        format!("{}-{}", self.heal, self.vms_started.get())
    }

    async fn wait_for_room(&self, machine: Machine) -> Result<Option<Place<'_>>> {
        match &self.vms.room {
            Some(room) => room.wait_for(machine).await.map(Some),
            None => Ok(None),
        }
    }

    fn note(&self, kind: &str, detail: &str) -> Result<()> {
        self.state.ledger.note(self.heal, kind, detail)
    }
}

struct VmRunner<'a> {
    pool: Pool,
    host: &'a VmHost<'a>,
    /// The host's or a worker's, for guests of this check's size.
    sandbox: Sandbox,
    image: Image,
    baseline: Arc<Baseline>,
    /// What each restore must be sent, if the layer is not at the base.
    catch_up: Option<Checkout>,
    hooks: hooks::Installed,
    machine: Machine,
    max_processes: u32,
}

#[async_trait(?Send)]
impl Runner for VmRunner<'_> {
    async fn measure(
        &self,
        job: &Job<job::Measure>,
        output: Output<'_>,
    ) -> JobResult<job::Measurement> {
        Ok(check::measure(self.start(job).await?, job, output).await?)
    }

    async fn trace(&self, job: &Job<job::Trace>) -> JobResult<Vec<(Run, Option<Reads>)>> {
        let mut workspace = self.start(job).await?;
        let paths = job.task.touch.iter().map(|path| format!("./{path}\0"));
        let paths: String = paths.collect();
        let list = format!("{EXCHANGE}/changed");
        workspace.vm.put(&list, paths.as_bytes()).await?;
        let touch = Command::plain(&format!("xargs -0 -a {list} touch -c"));
        workspace.capture(&touch, MAX_SHORT_OUTPUT).await?;
        let mut traces = Vec::new();
        for command in &job.task.commands {
            traces.push(workspace.trace(command.clone()).await?);
        }
        workspace.close()?;
        Ok(traces)
    }

    async fn fix(
        &self,
        job: &Job<job::Fix>,
        request: &Request,
        input: &Input,
        output: Output<'_>,
    ) -> JobResult<job::FixerRun> {
        let mut workspace = self.start(job).await?;
        workspace.open_mirror(&input.attachments.served)?;
        let result = fixer::run(&mut workspace, job, request, input, output).await;
        workspace.close()?;
        result
    }

    async fn record(
        &self,
        task: &job::Record,
        request: &Request,
        input: &Input,
    ) -> Step<(Report, String)> {
        self.builder(request, input).record_again(task).await
    }

    async fn refresh(
        &self,
        job: &Job<job::Fix>,
        recording: &str,
        request: &Request,
        input: &Input,
        output: Output<'_>,
    ) -> Step<job::FixerRun> {
        let builder = self.builder(request, input);
        builder.refresh(job, recording, output).await
    }

    fn digests(&self) -> Result<BTreeMap<String, String>> {
        self.sandbox.digests(&self.image)
    }

    fn jobs_at_once(&self) -> usize {
        // If the room cannot be read, waiting for it fails too, and says why.
        let room = self.host.vms.room.as_ref();
        room.map_or(1, |room| room.vms_at_once(self.machine).unwrap_or(1))
    }

    async fn fill_pool(&self) {
        self.order_vm();
        self.pool.filled().await;
    }
}

impl VmRunner<'_> {
    /// A fresh clone that is ready for the job's task, and can reach nothing.
    async fn start<T>(&self, job: &Job<T>) -> JobResult<Workspace<'_>> {
        let mut workspace = self.start_at_base(job).await.map_err(JobError::Start)?;
        if let Some(checkout) = &job.checkout {
            check_out(&mut workspace, checkout).await?;
        }
        workspace.stopwatch.lap("checkout");
        // In a fleet, the next job will probably go to another worker.
        while self.pool.depth() < job.pool_depth && self.sandbox.worker().is_none() {
            self.order_vm();
        }
        Ok(workspace)
    }

    async fn start_at_base<T>(&self, job: &Job<T>) -> Result<Workspace<'_>> {
        let place = self.host.wait_for_room(self.machine).await?;
        let stopwatch = Stopwatch::start();
        let vm = self.next_vm().await?;
        let mut workspace =
            Workspace::new(self.host, &self.sandbox, vm, job.role, &job.environment)?;
        workspace.place = place;
        workspace.hooks = Some(self.hooks.clone());
        workspace.stopwatch = stopwatch;
        workspace.stopwatch.lap("start");
        let Some(catch_up) = &self.catch_up else {
            return Ok(workspace);
        };
        match check_out_and_set_up(&mut workspace, catch_up, &job.catch_up_setup).await {
            Ok(()) => Ok(workspace),
            Err(JobError::Checkout(run)) => Err(Error::Declined(format!(
                "cannot bring the cached layer to {}: {}",
                short(&catch_up.commit),
                run.explain()
            ))),
            Err(JobError::Setup(run)) => Err(Error::Declined(run.explain())),
            Err(JobError::Start(fault) | JobError::Internal(fault)) => Err(fault),
        }
    }

    /// The pool's VM, or else a new one.
    async fn next_vm(&self) -> Result<Vm> {
        match self.pool.take().await {
            Some(Ok(vm)) => return Ok(vm),
            // If the fault is a lasting one, the restore below meets it too, and ends the heal.
            Some(Err(why)) => self.host.note(POOL_EVENT, &why.to_string())?,
            None => {}
        }
        let id = self.host.next_vm_id();
        self.baseline.restore(&id).await
    }

    fn order_vm(&self) {
        let warm_up = warm_up::for_clone(self.max_processes);
        self.pool.order(self.host.next_vm_id(), warm_up);
    }
}

async fn check_out(workspace: &mut Workspace<'_>, checkout: &Checkout) -> JobResult<()> {
    check_out_and_set_up(workspace, checkout, &checkout.setup).await
}

async fn check_out_and_set_up(
    workspace: &mut Workspace<'_>,
    checkout: &Checkout,
    setup: &[Command],
) -> JobResult<()> {
    workspace.put_all(&checkout.files).await?;
    let (run, printed) = (workspace.capture(&checkout.command, MAX_SHORT_OUTPUT)).await?;
    if !run.passed() || !text(&printed).contains(&checkout.commit) {
        return Err(JobError::Checkout(run));
    }
    let failure = workspace.run_all(setup).await?;
    failure.map_or(Ok(()), |run| Err(JobError::Setup(run)))
}
