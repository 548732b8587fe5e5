//! The verify step alone, as often as a benchmark asks for it. It proves and publishes nothing.

use super::measure::Subject;
use super::warmth::POOL_EVENT;
use super::{Heal, Input, Prepared, Request, Stop};
use crate::progress::Progress;
use healhost_base::{Error, Lap, Result, random_id};
use healhost_domain::Outcome;
use healhost_domain::verdict::{Reproduction, Run};
use healhost_git::candidate::Candidate;
use healhost_ledger::StateDir;
use healhost_ledger::layout::MIRRORS;
use healhost_sandbox::{Sandbox, Vm};
use std::cell::Cell;

pub struct Rehearsal<'a> {
    heal: &'a Heal<'a>,
    prepared: &'a Prepared,
    candidate: &'a Candidate,
}

/// One run of the check on the candidate, in a fresh VM.
pub struct Trial {
    pub run: Run,
    pub laps: Vec<Lap>,
    /// What the VM shared with no other process when the check was over, if that was asked.
    pub private_bytes: u64,
}

/// Prepares the baseline and the candidate of `request`, and hands them to `work`. The heal that
/// it records in `state` never ends, so that directory must be one to throw away.
pub async fn rehearse<T>(
    request: &Request,
    state: &StateDir,
    sandbox: &Sandbox,
    progress: &Progress,
    work: impl AsyncFnOnce(Rehearsal) -> Result<T>,
) -> Result<T> {
    let id = random_id()?;
    let (claim, mirrors) = (state.claim_heal(&id)?, state.store.directory(MIRRORS)?);
    let input = Input::gather(request, &mirrors, claim.path()).await?;
    let note = |line: &str| progress.note(line);
    sandbox.provide_image(&request.image, &note).await?;
    state.ledger.admit(&id, &input.incident)?;
    let heal = Heal {
        outputs: state.output_directory(&id)?,
        id,
        request,
        input,
        state,
        sandbox: sandbox.with_machine(request.machine),
        progress,
        scratch: claim.path(),
        vms_started: &Cell::new(0),
        is_aside: true,
    };
    let gated = heal.gate_unseen().await?;
    let prepared = heal.prepare(None).await.map_err(error)?;
    // This finds the setup commands that cannot be repeated under the patch.
    (heal.stale_input(&prepared, &gated.candidate).await).map_err(error)?;
    work(Rehearsal {
        heal: &heal,
        prepared: &prepared,
        candidate: &gated.candidate,
    })
    .await
}

impl Rehearsal<'_> {
    /// With a VM that has waited in the pool, as one does while a heal's fixer works.
    pub async fn verify_pooled(&self) -> Result<Trial> {
        let (heal, pool) = (self.heal, &self.prepared.pool);
        heal.order_clone(self.prepared);
        pool.filled().await;
        let trial = self.verify().await?;
        let events = heal.state.ledger.record(&heal.id)?.events;
        match events.into_iter().find(|event| event.kind == POOL_EVENT) {
            Some(event) => Err(Error::Internal(event.detail)),
            None => Ok(trial),
        }
    }

    /// It starts when nothing of an earlier one goes on in the background.
    pub async fn verify(&self) -> Result<Trial> {
        self.heal.sandbox.settle();
        self.run(false).await
    }

    /// One that also measures its VM's memory.
    pub async fn weigh(&self) -> Result<Trial> {
        self.run(true).await
    }

    async fn run(&self, is_weighed: bool) -> Result<Trial> {
        let (candidate, mut private_bytes) = (Some(self.candidate), Ok(0));
        let weigh = |vm: &Vm| {
            if is_weighed {
                private_bytes = vm.private_memory();
            }
        };
        let measured =
            (self.heal).try_out_watching(self.prepared, candidate, Subject::Patch, weigh);
        let measured = measured.await.map_err(error)?;
        if measured.run.reproduction() == Reproduction::Environment {
            let why = measured.run.explain();
            return Err(Error::InvalidInput(format!(
                "the check cannot be timed: {why}"
            )));
        }
        Ok(Trial {
            run: measured.run,
            laps: measured.laps,
            private_bytes: private_bytes?,
        })
    }
}

fn error(stop: Stop) -> Error {
    match stop.outcome {
        Outcome::Error => Error::Internal(stop.reason),
        _ => Error::InvalidInput(stop.reason),
    }
}
