//! Records a CI job in a VM that is then thrown away, and puts the recording into a layer.
//!
//! So nothing that the job did with a network is in any later VM, but what it downloaded.

use super::{Builder, Workspace};
use crate::heal::ci_job::{Recorded, Warm, trouble};
use crate::heal::job::{Checkout, Command};
use crate::heal::prepare::Position;
use crate::heal::{Step, Stop};
use crate::recordings;
use healhost_base::{Context, Result};
use healhost_domain::Outcome;
use healhost_domain::verdict::Purpose;
use healhost_gateway::Recorder;
use healhost_jobs::ci::{Part, Settings, StepResult};
use healhost_jobs::recording::{DIRECTORY, INDEX, Recording};
use healhost_protocol::layout::JOB;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::sync::Arc;

/// The most of a file that is held in memory and sent at once.
const PIECE: u64 = 16 << 20;
/// How many names of steps a layer's label has room for, in each list.
const MAX_STEPS: usize = 32;

impl Builder<'_> {
    /// The recording for this layer, if the check is a CI job. A replay has its proof's, unless
    /// that is gone. A warm layer also gets the job's build caches.
    pub async fn recording(&self, position: &Position) -> Step<(Option<Recorded>, Option<File>)> {
        if self.input.ci_job.is_none() {
            return Ok((None, None));
        }
        let mut caches = None;
        let mut recorded = self.given.cloned().unwrap_or_default();
        let proven = self.request.proven_job();
        match proven.filter(|proven| self.load(&proven.recording).is_ok()) {
            Some(proven) => recorded.digest.clone_from(&proven.recording),
            None if self.given.is_some() => {}
            None if self.request.is_warming() => caches = self.record_ahead(&mut recorded).await?,
            None => self.record(&mut recorded, position).await?,
        }
        let recording = self.load(&recorded.digest)?;
        (recorded.toolchains, recorded.images) = (recording.toolchains, recording.images);
        Ok((Some(recorded), caches))
    }

    async fn record(&self, recorded: &mut Recorded, position: &Position) -> Step<()> {
        let last_green = self.input.last_green.as_deref();
        let store = &self.host.state.store;
        recordings::sweep(store)?;
        let as_of = self.request.ci_run.as_of.as_deref().map(str::parse);
        let as_of = as_of.transpose().context("read the time of the run")?;
        let recorder = Arc::new(Recorder::new(recordings::open(store)?, as_of));
        let (run, report) = self.record_run(&recorder, None, Part::default()).await?;
        // With a green commit, the step that has trouble may yet be set aside.
        let trouble = trouble(&run).filter(|_| last_green.is_none());
        let is_cut_short = run.exit.limit.is_some() && !self.request.ci_run.timed_out;
        if let Some(why) = trouble.or(is_cut_short.then(|| run.explain())) {
            self.host.progress.end(&run.describe());
            return Err(Stop::new(Outcome::Environment, why));
        }
        recorded.commit.clone_from(&position.commit);
        let own_failures = report.failures().filter(|step| step.missed.is_empty());
        recorded.failed_steps = own_failures
            .map(|it| it.name.clone())
            .take(MAX_STEPS)
            .collect();
        // It also downloads what the base did not get as far as asking for.
        if let Some(green) = last_green.filter(|_| !run.passed()) {
            let (_, report) = self
                .record_run(&recorder, Some(&Checkout::of(green)), Part::default())
                .await?;
            recorded.excuse_as_on_green(&report);
        } else {
            recorded.excuse_for_want_of_a_network(&report);
        }
        recorded.digest = recorder.finish()?;
        Ok(())
    }

    /// Records a commit that CI passed. Returns the build caches that its job left, if any.
    async fn record_ahead(&self, recorded: &mut Recorded) -> Step<Option<File>> {
        let store = &self.host.state.store;
        recordings::sweep(store)?;
        let recorded_at = super::cache::now();
        let recorder = Arc::new(Recorder::new(recordings::open(store)?, None));
        let mut vm = self.boot_online(&recorder, None).await?;
        let (run, report) = self.run_job(&mut vm.workspace, Part::default()).await?;
        if run.exit.limit.is_some() || report.steps.is_empty() {
            let why = trouble(&run).unwrap_or_else(|| run.explain());
            return Err(Stop::new(
                Outcome::Skipped,
                format!("it cannot be kept warm: {why}"),
            ));
        }
        let caches = self.pack_caches(&mut vm.workspace).await?;
        vm.close().await?;
        recorded.commit.clone_from(&self.input.mirror.commit);
        recorded.excuse_as_on_green(&report);
        let not_run = report
            .with(StepResult::NotRun)
            .map(|step| step.name.clone());
        recorded.warm = Some(Warm {
            recorded_at,
            steps_not_run: not_run.take(MAX_STEPS).collect(),
        });
        recorded.digest = recorder.finish()?;
        Ok(caches)
    }

    /// Sends a VM the recording, and has it unpack the toolchains and actions there.
    pub async fn install(&self, workspace: &mut Workspace<'_>, recorded: &Recorded) -> Step<()> {
        self.host.progress.note("putting the recording in a layer");
        let store = recordings::open(&self.host.state.store)?;
        let recording = self.load(&recorded.digest)?;
        let make = Command::plain(&format!("mkdir {DIRECTORY}"));
        self.require(workspace, &[make]).await?;
        let open = |digest: &str| File::open(store.verified(digest)?).context("read the recording");
        let index = format!("{DIRECTORY}/{INDEX}");
        self.send(workspace, open(&recorded.digest)?, &index)
            .await?;
        let mut sums = format!("{}  {INDEX}\n", recorded.digest);
        for body in BTreeSet::from_iter(recording.exchanges.values().map(|it| &it.body)) {
            self.send(workspace, open(body)?, &format!("{DIRECTORY}/{body}"))
                .await?;
            sums += &format!("{body}  {body}\n");
        }
        // On their way to a worker, the files have passed through the broker.
        if self.sandbox.worker().is_some() {
            workspace.vm.put("/dev/shm/sums", sums.as_bytes()).await?;
            let check = format!("cd {DIRECTORY}; sha256sum --check --quiet /dev/shm/sums");
            self.require(workspace, &[Command::plumbing(&check)])
                .await?;
        }
        let name = self.request.check.job.iter().map(|job| &*job.name);
        let workflow = self.input.ci_job.iter().map(|job| &*job.workflow);
        let words: Vec<_> = [JOB, "install"]
            .into_iter()
            .chain(name)
            .chain(workflow)
            .collect();
        let install = Command::new(Purpose::Setup, &words, self.request.check.timeout_secs);
        let settings = self.input.job_settings(self.request, Settings::default());
        workspace.env.variables.extend(settings);
        self.require(workspace, &[install]).await
    }

    pub fn load(&self, digest: &str) -> Result<Recording> {
        let recording = recordings::open(&self.host.state.store)?.load(digest);
        recording.ok_or("it is gone").context("read the recording")
    }

    /// Puts a file of any size at the guest's path `whole`.
    pub async fn send(&self, workspace: &mut Workspace<'_>, file: File, whole: &str) -> Step<()> {
        let read = || -> Result<_> {
            let mut piece = Vec::new();
            let read = (&file).take(PIECE).read_to_end(&mut piece);
            read.map(|_| piece).context("read a file for a layer")
        };
        workspace.vm.put(whole, &read()?).await?;
        loop {
            let piece = read()?;
            if piece.is_empty() {
                return Ok(());
            }
            workspace.vm.put("/dev/shm/piece", &piece).await?;
            let append = Command::plumbing(&format!("cat /dev/shm/piece >>{whole}"));
            self.require(workspace, &[append]).await?;
        }
    }
}
