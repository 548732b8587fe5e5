//! The verify step alone, as often as a benchmark asks for it. It proves and publishes nothing.

use super::job::Role;
use super::measure::Subject;
use super::vm::{POOL_EVENT, VmHost};
use super::{Heal, Input, Prepared, Request, Stop};
use crate::progress::Progress;
use crate::sandbox::Vms;
use healhost_base::{Error, Result, random_id};
use healhost_domain::Outcome;
use healhost_domain::verdict::{Reproduction, Run};
use healhost_git::candidate::Candidate;
use healhost_ledger::layout::MIRRORS;
use healhost_ledger::{StateDir, VmRecord};
use healhost_sandbox::{Lap, Sandbox};
use std::collections::BTreeMap;

pub struct VerifyBench<'a> {
    sandbox: &'a Sandbox,
    prepared: &'a Prepared<'a>,
    candidate: &'a Candidate,
}

/// One run of the check on the candidate, in a fresh VM.
pub struct Trial {
    pub run: Run,
    pub worker: Option<String>,
    pub laps: Vec<Lap>,
    /// What the VM shared with no other process when the check was over, if that was asked.
    pub private_bytes: u64,
}

/// Prepares the baseline and the candidate of `request`, and hands them to `work`. The heal that
/// it records in `state` never ends, so that directory must be one to throw away.
pub async fn bench_verify<T>(
    request: &Request,
    state: &StateDir,
    vms: &Vms,
    progress: &Progress,
    work: impl AsyncFnOnce(VerifyBench) -> Result<T>,
) -> Result<T> {
    let id = random_id()?;
    let claim = state.claim_heal(&id)?;
    let input = Input::gather(request, &state.store.directory(MIRRORS)?, claim.path()).await?;
    let host = VmHost::new(&id, state, vms, progress);
    let backend = host.backend();
    backend.provide_image(&request.image).await?;
    state.ledger.admit(&id, &input.incident)?;
    state.output_directory(&id)?;
    let heal = Heal {
        id: &id,
        request,
        input,
        state,
        backend: &*backend,
        progress,
        scratch: claim.path(),
        is_nested: true,
        is_for_another_check: false,
    };
    let gated = heal.gate_given().await?;
    let prepared = heal.prepare(Default::default()).await.map_err(error)?;
    // This finds the setup commands that cannot be repeated under the patch.
    (prepared.stale_input(&gated.candidate).await).map_err(error)?;
    work(VerifyBench {
        sandbox: &vms.sandbox,
        prepared: &prepared,
        candidate: &gated.candidate,
    })
    .await
}

impl VerifyBench<'_> {
    /// With a VM that has waited in the pool, as one does while a heal's fixer works.
    pub async fn verify_pooled(&self) -> Result<Trial> {
        self.prepared.runner.fill_pool().await;
        let trial = self.verify().await?;
        let heal = self.prepared.heal;
        let events = heal.state.ledger.record(heal.id)?.events;
        match events.into_iter().find(|event| event.kind == POOL_EVENT) {
            Some(event) => Err(Error::Internal(event.detail)),
            None => Ok(trial),
        }
    }

    /// Waits first until the sandbox has cleaned up after earlier runs.
    pub async fn verify(&self) -> Result<Trial> {
        self.sandbox.settle();
        self.run(false).await
    }

    pub async fn verify_with_memory(&self) -> Result<Trial> {
        self.run(true).await
    }

    /// Has each of a fleet's workers build the layer. Returns how many VMs each runs at once.
    pub async fn prepare_workers(&self) -> Result<BTreeMap<String, u64>> {
        match self.prepared.runner.on_workers() {
            Some(fleet) => fleet.open_everywhere().await,
            None => Ok(BTreeMap::new()),
        }
    }

    pub async fn verify_on_a_worker(&self) -> Result<Trial> {
        self.run(false).await
    }

    /// Every VM so far.
    pub fn vms(&self) -> Result<Vec<VmRecord>> {
        let heal = self.prepared.heal;
        Ok(heal.state.ledger.record(heal.id)?.vms)
    }

    async fn run(&self, measures_memory: bool) -> Result<Trial> {
        let prepared = self.prepared;
        let mut job = prepared.measure_job(Role::Verify);
        job.is_evidence = false;
        job.task.measures_memory = measures_memory;
        let measured = prepared.measure_candidate(job, self.candidate, Subject::Patch);
        let measured = measured.await.map_err(error)?;
        if measured.run.reproduction() == Reproduction::Environment {
            let why = measured.run.explain();
            return Err(Error::InvalidInput(format!(
                "the check cannot be timed: {why}"
            )));
        }
        Ok(Trial {
            run: measured.run,
            worker: measured.worker,
            laps: measured.laps,
            private_bytes: measured.private_bytes,
        })
    }
}

fn error(stop: Stop) -> Error {
    match stop.outcome {
        Outcome::Error => Error::Internal(stop.reason),
        _ => Error::InvalidInput(stop.reason),
    }
}
