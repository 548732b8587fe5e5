//! Carries out jobs on a fleet's workers.
//!
//! Each worker builds a layer of its own, since no snapshot may move between hosts. The first one
//! records a CI job, and the others are given that recording.

mod attempt;
mod placing;

use super::VmHost;
use crate::heal::job::{self, Backend, Job, JobResult, OnWorkers, Output, Runner, Wanted};
use crate::heal::prepare::Layer;
use crate::heal::{Input, Request, Step};
use crate::sandbox::Workers;
use async_trait::async_trait;
use attempt::WorkerAttempt;
use futures_util::{StreamExt, TryStreamExt, stream};
use healhost_base::{Context, Result, sha256};
use healhost_domain::fleet::Witnesses;
use healhost_domain::verdict::Run;
use healhost_fleet::{Need, WorkerState};
use healhost_gate::layer::Reads;
use healhost_jobs::ci::Report;
use healhost_sandbox::{Edition, Image};
use placing::Preference;
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::io::{Read, Seek, Write};
use std::rc::Rc;

/// A run's output beyond this waits in a file.
const SPOOL_BYTES: usize = 1 << 20;
const MAX_BUILDS_AT_ONCE: usize = 16;

type Digests = BTreeMap<String, String>;

/// What one heal knows of the fleet, whichever layer it is using.
pub struct FleetBackend<'a> {
    host: &'a VmHost<'a>,
    workers: &'a Workers,
    /// The workers that have run its fixers.
    fixers: RefCell<BTreeSet<String>>,
    /// It has waited for a silent worker in vain, and will not do so again.
    has_waited: Cell<bool>,
    digests: RefCell<BTreeMap<String, Digests>>,
    /// Of the layer that each worker had last.
    editions: RefCell<BTreeMap<String, Edition>>,
}

struct FleetRunner<'a> {
    backend: &'a FleetBackend<'a>,
    request: &'a Request,
    input: &'a Input,
    wanted: Wanted,
    need: Need,
    /// The controller's.
    image: Image,
    attempts: RefCell<BTreeMap<String, Rc<WorkerAttempt<'a>>>>,
    /// Each that a worker has had, even if its attempt is over.
    layers: RefCell<Vec<Layer>>,
    setup_failed_on: RefCell<BTreeSet<String>>,
    /// The worker whose layer the rules were told of.
    first: String,
    /// For each commit, the workers that have run the check on it or are doing so, in order.
    runs_on: RefCell<BTreeMap<String, Vec<String>>>,
}

impl<'a> FleetBackend<'a> {
    pub fn new(host: &'a VmHost<'a>, workers: &'a Workers) -> Self {
        Self {
            host,
            workers,
            fixers: RefCell::default(),
            has_waited: Cell::new(false),
            digests: RefCell::default(),
            editions: RefCell::default(),
        }
    }

    fn need(&self, request: &Request, wanted: &Wanted) -> Need {
        let recording = wanted.recorded.as_ref().map(|it| &it.digest);
        let source = sha256(request.source.identity());
        let layer = serde_json::json!([source, request.check, request.image, recording]);
        Need {
            baseline: sha256(layer.to_string().as_bytes())[..16].to_owned(),
            ..self.workers.need(request.machine, &request.worker_labels)
        }
    }
}

#[async_trait(?Send)]
impl Backend for FleetBackend<'_> {
    async fn provide_image(&self, name: &str) -> Result<()> {
        self.host.provide_image(name).await
    }

    async fn open_layer<'a>(
        &'a self,
        request: &'a Request,
        input: &'a Input,
        wanted: Wanted,
    ) -> Step<(Layer, Box<dyn Runner + 'a>)> {
        let mut runner = FleetRunner {
            backend: self,
            request,
            input,
            need: self.need(request, &wanted),
            wanted,
            image: self.host.vms.sandbox.open_image(&request.image).await?,
            attempts: RefCell::default(),
            layers: RefCell::default(),
            setup_failed_on: RefCell::default(),
            first: String::new(),
            runs_on: RefCell::default(),
        };
        let open =
            async |attempt: &WorkerAttempt<'a>| Step::Ok(runner.layer(attempt).await?.0.clone());
        let (first, layer) = runner.place(Preference::Any, open).await?;
        runner.first = first;
        runner.wanted.recorded.clone_from(&layer.recorded);
        runner.need = self.need(request, &runner.wanted);
        Ok((layer, Box::new(runner) as Box<dyn Runner>))
    }
}

impl FleetRunner<'_> {
    /// How many of its VMs each worker runs at once, if that one is ready and may have them.
    fn slots(&self) -> Result<BTreeMap<String, u64>> {
        let eligible = self.witnesses()?.eligible;
        let mut workers = self.backend.workers.fleet.status()?;
        workers.retain(|it| it.state == WorkerState::Ready && eligible.contains(&it.name));
        let slots = workers
            .iter()
            .map(|it| (it.name.clone(), it.slots(self.need.machine)));
        Ok(slots.collect())
    }
}

#[async_trait(?Send)]
impl<'a> Runner for FleetRunner<'a> {
    async fn measure(
        &self,
        job: &Job<job::Measure>,
        output: Output<'_>,
    ) -> JobResult<job::Measurement> {
        let commit = (job.checkout.as_ref()).map_or(&self.input.incident.base, |it| &it.commit);
        let preference = match job.is_evidence {
            true => Preference::Witness(Some(commit.clone())),
            false => Preference::Any,
        };
        // The output of a run that is cut off must not be mixed with that of the next.
        let measure = async |attempt: &WorkerAttempt<'a>| {
            let mut spool = tempfile::spooled_tempfile(SPOOL_BYTES);
            let mut written = Ok(());
            let mut keep = |bytes: &[u8]| {
                if written.is_ok() {
                    written = spool.write_all(bytes);
                }
            };
            let measurement = self.runner(attempt).await?.measure(job, &mut keep).await?;
            (written.and_then(|()| spool.rewind())).context("keep a run's output")?;
            JobResult::Ok((measurement, spool))
        };
        let (worker, (mut measurement, mut spool)) = self.place(preference, measure).await?;
        let mut buffer = vec![0; 64 << 10];
        while let length @ 1.. = spool.read(&mut buffer).context("read a run's output")? {
            output(&buffer[..length]);
        }
        measurement.worker = Some(worker);
        Ok(measurement)
    }

    async fn trace(&self, job: &Job<job::Trace>) -> JobResult<Vec<(Run, Option<Reads>)>> {
        let trace =
            async |attempt: &WorkerAttempt<'a>| self.runner(attempt).await?.trace(job).await;
        Ok(self.place(Preference::Witness(None), trace).await?.1)
    }

    async fn fix(
        &self,
        job: &Job<job::Fix>,
        request: &Request,
        input: &Input,
        output: Output<'_>,
    ) -> JobResult<job::FixerRun> {
        let fix = async |attempt: &WorkerAttempt<'a>| {
            self.runner(attempt)
                .await?
                .fix(job, request, input, output)
                .await
        };
        let (worker, run) = self.place(Preference::Fixer, fix).await?;
        self.backend.fixers.borrow_mut().insert(worker);
        Ok(run)
    }

    async fn record(
        &self,
        task: &job::Record,
        request: &Request,
        input: &Input,
    ) -> Step<(Report, String)> {
        let record = async |attempt: &WorkerAttempt<'a>| {
            self.runner(attempt)
                .await?
                .record(task, request, input)
                .await
        };
        Ok(self.place(Preference::Any, record).await?.1)
    }

    async fn refresh(
        &self,
        job: &Job<job::Fix>,
        recording: &str,
        request: &Request,
        input: &Input,
        output: Output<'_>,
    ) -> Step<job::FixerRun> {
        let refresh = async |attempt: &WorkerAttempt<'a>| {
            let runner = self.runner(attempt).await?;
            runner.refresh(job, recording, request, input, output).await
        };
        let (worker, run) = self.place(Preference::Fixer, refresh).await?;
        self.backend.fixers.borrow_mut().insert(worker);
        Ok(run)
    }

    fn digests(&self) -> Result<Digests> {
        Ok(self
            .digests_by_worker()
            .remove(&self.first)
            .unwrap_or_default())
    }

    fn jobs_at_once(&self) -> usize {
        let slots: u64 = self.slots().unwrap_or_default().values().sum();
        let slots = usize::try_from(slots).unwrap_or(usize::MAX);
        slots.clamp(1, self.backend.workers.vms_per_heal)
    }

    fn on_workers(&self) -> Option<&dyn OnWorkers> {
        Some(self)
    }
}

#[async_trait(?Send)]
impl<'a> OnWorkers for FleetRunner<'a> {
    fn witnesses(&self) -> Result<Witnesses> {
        let eligible = self.backend.workers.fleet.eligible(&self.need)?;
        Ok(Witnesses {
            eligible: eligible.into_iter().map(|it| it.name).collect(),
            fixers: self.backend.fixers.borrow().clone(),
        })
    }

    fn add_fixers(&self, workers: &BTreeSet<String>) {
        self.backend
            .fixers
            .borrow_mut()
            .extend(workers.iter().cloned());
    }

    fn layers(&self) -> Vec<Layer> {
        self.layers.borrow().clone()
    }

    fn digests_by_worker(&self) -> BTreeMap<String, Digests> {
        self.backend.digests.borrow().clone()
    }

    async fn open_everywhere(&self) -> Result<BTreeMap<String, u64>> {
        let slots = self.slots()?;
        let opened = stream::iter(slots.keys()).map(async |worker| {
            let open = async |attempt: &WorkerAttempt<'a>| self.runner(attempt).await.map(drop);
            self.place(Preference::Only(worker.clone()), open).await
        });
        let opened = opened.buffer_unordered(MAX_BUILDS_AT_ONCE);
        opened.try_collect::<Vec<_>>().await?;
        Ok(slots)
    }
}
