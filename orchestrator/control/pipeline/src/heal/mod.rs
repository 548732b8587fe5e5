//! The path of one heal. Each step takes what only the step before it can make:
//!
//! ```text
//! Request ─▶ Input ─▶ Prepared ─▶ Red ─▶ Proposed ─▶ Gated ─▶ Verified ─▶ Finished
//!      mirror   prepare   reproduce fix        gate    verify      publish
//! ```
//!
//! A step that ends the heal returns a [`Stop`].
//!
//! Each step has a folder, which holds its rules. They touch no VM: they write a [job](job::Job),
//! which is plain data, and read its result. Only [`vm`] carries jobs out.

mod admit;
mod also_red;
mod benchmark;
mod ci_job;
mod fix;
mod gate;
mod history;
mod job;
mod measure;
mod plan;
mod prepare;
mod publish;
mod replay;
mod report;
mod reproduce;
mod request;
mod set_aside;
#[cfg(test)]
mod tests;
mod verify;
mod vm;

pub use admit::heal;
pub use benchmark::{Trial, VerifyBench, bench_verify};
pub use ci_job::ProvenJob;
pub use fix::chain::skip_reasons;
pub use fix::{PROBES_EVENT, Probes};
pub use gate::saved::{Carried, SavedPatch, read_patch};
pub use measure::EXCERPT_CHARS;
pub use plan::plan;
pub(crate) use prepare::copies;
pub use prepare::is_warm;
pub use replay::{Proven, Replay, Setting};
pub use report::{Provenance, Report, reported_log};
pub use reproduce::record::Recording;
pub use request::{Remedy, Request, Watched};

use crate::progress::Progress;
use healhost_base::{Context, Error, Result};
use healhost_domain::fixer_input::AttemptFeedback;
use healhost_domain::{Outcome, State};
use healhost_git::mirror::Mirror;
use healhost_ledger::StateDir;
use healhost_ledger::db::{Payload, REBUILD};
use healhost_ledger::layout::{MIRRORS, outputs};
use job::{Backend, JobError, Wanted};
use prepare::Prepared;
use publish::Finished;
use reproduce::Red;
use request::Input;
use std::path::{Path, PathBuf};
use tempfile::TempDir;
use verify::{StillRed, Verified};

/// The end of a heal, or of one attempt, with no patch.
struct Stop {
    outcome: Outcome,
    reason: String,
    /// What the next attempt should hear of it.
    feedback: Option<Box<AttemptFeedback>>,
    /// How the check failed with the patch, if it was red at once.
    still_red: Option<Box<StillRed>>,
    /// The layer was made ahead, and one that is made for this heal may give another result.
    blames_warm_layer: bool,
}

impl Stop {
    fn new(outcome: Outcome, reason: impl Into<String>) -> Self {
        // It may quote a guest, and goes to the ledger even if another attempt follows.
        let reason = healhost_secrets::scrub(&reason.into(), &[]);
        Self {
            outcome,
            reason,
            feedback: None,
            still_red: None,
            blames_warm_layer: false,
        }
    }

    fn with_feedback(self, feedback: AttemptFeedback) -> Self {
        let feedback = Some(Box::new(feedback));
        Self { feedback, ..self }
    }

    /// Once the check is reproduced, a VM that cannot be set up fails only the attempt that wanted it.
    fn of_one_attempt(mut self) -> Self {
        if self.outcome == Outcome::Environment {
            self.outcome = Outcome::Unverified;
        }
        self
    }

    /// Puts the model's trouble first, as the likely cause of whatever followed it.
    fn after(mut self, model_failure: Option<&str>) -> Self {
        if let Some(model_failure) = model_failure.filter(|_| self.outcome != Outcome::Error) {
            self.reason = format!("{model_failure}; {}", self.reason);
        }
        self
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::new(Outcome::Error, error.to_string())
    }
}

impl From<JobError> for Stop {
    fn from(error: JobError) -> Self {
        let reason = match error {
            JobError::Start(fault) | JobError::Internal(fault) => return fault.into(),
            JobError::Checkout(run) => {
                format!("the candidate was not checked out: {}", run.explain())
            }
            JobError::Setup(run) => format!("with the patch, in a fresh VM, {}", run.explain()),
        };
        Self::new(Outcome::Unverified, reason)
    }
}

type Step<T> = std::result::Result<T, Stop>;

struct Heal<'a> {
    id: &'a str,
    request: &'a Request,
    input: Input,
    state: &'a StateDir,
    backend: &'a dyn Backend,
    progress: &'a Progress,
    /// A directory that goes when the heal ends.
    scratch: &'a Path,
    /// It works within a step of another heal, so it does not announce steps of its own.
    is_nested: bool,
    /// It is nested, and for another check than the one that the ledger has it for.
    is_for_another_check: bool,
}

impl Heal<'_> {
    async fn run(&self) -> Step<Finished> {
        self.refuse_early()?;
        self.require_a_runnable_job()?;
        self.read_report()?;
        self.read_ci_log()?;
        if let Some(chain) = self.request.remedy.chain() {
            self.require_a_fixer(chain)?;
        }
        let mut prepared = self.prepare(Wanted::warm_if_possible()).await?;
        if self.request.is_warming() {
            return Err(prepared.warmed());
        }
        if let Some(destination) = &self.input.destination {
            return Err(prepared.record(destination).await?);
        }
        let first_try = prepared.reproduce().await;
        let mut red = match first_try {
            Err(stop) if prepared.could_explain(stop.outcome) => {
                self.note(REBUILD, &stop.reason)?;
                prepared = self.prepare(prepared.another()).await?;
                prepared.reproduce().await?
            }
            red => red?,
        };
        if matches!(self.request.remedy, Remedy::Try) {
            return Err(Stop::new(Outcome::NoFix, red.run.explain()));
        }
        self.require_no_conflict()?;
        if red.run.passed() && !self.request.needs_a_test() {
            return Err(self.verify_on_green_base(&red).await?);
        }
        red.memory = self.recall().await?;
        // Steps are boxed where their futures would add up to more than a stack in a debug build.
        let start = match self.request.remedy.chain() {
            Some(_) => self.earlier_patch().await?,
            None => Some(self.given_patch(&red)),
        };
        let verified = Box::pin(self.mend(&red, start)).await?;
        let verified = Box::pin(self.mend_the_other_checks(&red, verified)).await?;
        self.require_proven_tree(&verified)?;
        let verified = self.review(&red, verified).await?;
        prepared.layer = verified.layer.clone();
        prepared.publish(verified)
    }

    fn require_a_runnable_job(&self) -> Step<()> {
        self.input
            .skip_reason()
            .map_or(Ok(()), |why| Err(Stop::new(Outcome::Skipped, why)))
    }

    /// As [`Heal::enter`], with what statistics and memory need to know of the step.
    fn enter_with(&self, state: State, activity: &str, payload: &Payload) -> Step<()> {
        if !self.is_nested {
            (self.state.ledger).enter_with(self.id, state, activity, payload)?;
            self.progress.begin(state.name(), activity);
        }
        Ok(())
    }

    fn enter(&self, state: State, activity: &str) -> Step<()> {
        if self.is_nested {
            return Ok(());
        }
        self.state.ledger.enter(self.id, state, activity)?;
        self.progress.begin(state.name(), activity);
        Ok(())
    }

    fn note(&self, kind: &str, detail: &str) -> Result<()> {
        self.state.ledger.note(self.id, kind, detail)
    }

    fn outputs(&self) -> PathBuf {
        self.state.store.root().join(outputs(self.id))
    }

    fn new_scratch(&self) -> Result<TempDir> {
        tempfile::tempdir_in(self.scratch).context("create a directory")
    }

    /// This heal, with the same id, for another check or another commit.
    async fn nested<'b>(
        &'b self,
        request: &'b Request,
        mirror: Mirror,
        scratch: &'b Path,
    ) -> Result<Heal<'b>> {
        self.backend.provide_image(&request.image).await?;
        let mirrors = self.state.store.directory(MIRRORS)?;
        Ok(Heal {
            request,
            input: Input::at(mirror, request, &mirrors, scratch).await?,
            scratch,
            is_nested: true,
            is_for_another_check: self.is_for_another_check || !std::ptr::eq(request, self.request),
            ..*self
        })
    }
}

fn no_runs() -> Stop {
    Stop::new(Outcome::Error, "no run was asked for")
}

fn fresh_vms(count: u32) -> String {
    match count {
        1 => "a fresh VM".to_owned(),
        _ => format!("{count} fresh VMs"),
    }
}
