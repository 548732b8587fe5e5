//! The path of one heal. Each step takes what only the step before it can make:
//!
//! ```text
//! Request ─▶ Input ─▶ Prepared ─▶ Red ─▶ edits ─▶   Gated   ─▶ Verified ─▶ Published
//!      mirror    prepare    reproduce  fix     gate       verify      publish
//! ```
//!
//! A step that ends the heal returns a [`Stop`]. Dropping a step frees its VM.

mod admit;
mod aside;
mod attachments;
mod catch_up;
mod chain;
mod checkout;
mod collect;
pub mod copies;
mod doubts;
mod fetching;
mod fix;
mod flakes;
mod gate;
mod kept;
mod launch;
mod layer;
mod measure;
mod minimise;
mod missing_command;
mod others;
mod plan;
mod prepare;
mod publish;
mod record;
mod regression;
mod rehearsal;
mod replay;
mod report;
mod reproduce;
mod request;
mod review;
mod sabotage;
mod services;
mod stale;
mod statement;
mod test_reports;
mod trace;
mod verify;
mod warmth;
mod workspace;

pub use admit::heal;
pub use chain::excuses;
pub use kept::{Carried, Kept, read_patch};
pub use measure::EXCERPT_CHARS;
pub use plan::plan;
pub use record::Recording;
pub use rehearsal::{Rehearsal, Trial, rehearse};
pub use replay::{Proven, Replay, Setting};
pub use report::{Provenance, Report, reported_log};
pub use request::{Remedy, Request, Watched};

use crate::progress::Progress;
use healhost_base::Error;
use healhost_domain::fixer_input::AttemptFeedback;
use healhost_domain::{Outcome, State};
use healhost_ledger::StateDir;
use healhost_sandbox::Sandbox;
use prepare::Prepared;
use publish::Ending;
use reproduce::Red;
use request::Input;
use std::cell::Cell;
use std::path::{Path, PathBuf};
use verify::Verified;

/// An ending with no patch.
struct Stop {
    outcome: Outcome,
    reason: String,
    /// What the next attempt should hear of it.
    setback: Option<Box<AttemptFeedback>>,
}

impl Stop {
    fn new(outcome: Outcome, reason: impl Into<String>) -> Self {
        // It may quote a guest, and goes to the ledger even if another attempt follows.
        let reason = healhost_secrets::scrub(&reason.into(), &[]);
        Self {
            outcome,
            reason,
            setback: None,
        }
    }

    fn teaching(self, setback: AttemptFeedback) -> Self {
        let setback = Some(Box::new(setback));
        Self { setback, ..self }
    }

    /// Puts the model's trouble first, as the likely cause of whatever followed it.
    fn after(mut self, trouble: Option<&str>) -> Self {
        if let Some(trouble) = trouble.filter(|_| self.outcome != Outcome::Error) {
            self.reason = format!("{trouble}; {}", self.reason);
        }
        self
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::new(Outcome::Error, error.to_string())
    }
}

type Step<T> = Result<T, Stop>;

struct Heal<'a> {
    id: String,
    request: &'a Request,
    input: Input,
    state: &'a StateDir,
    sandbox: Sandbox,
    progress: &'a Progress,
    outputs: PathBuf,
    /// A directory that goes when the heal ends.
    scratch: &'a Path,
    vms_started: &'a Cell<u32>,
    /// It works within a step of the heal proper.
    is_aside: bool,
}

impl Heal<'_> {
    async fn run(&self) -> Step<Ending> {
        self.refuse_early()?;
        self.read_report()?;
        self.read_ci_log()?;
        if let Some(chain) = self.request.remedy.chain() {
            self.require_a_fixer(chain)?;
        }
        let mut prepared = self.prepare(None).await?;
        if let Some(destination) = &self.input.destination {
            return Err(self.record(&prepared, destination).await?);
        }
        let mut red = match self.reproduce(&prepared).await {
            Err(stop) if prepared.could_explain(stop.outcome) => {
                self.state.ledger.note(&self.id, "rebuild", &stop.reason)?;
                prepared = self.prepare(Some(&prepared)).await?;
                self.reproduce(&prepared).await?
            }
            red => red?,
        };
        self.require_no_conflict()?;
        if red.run.passed() && !self.request.needs_a_test() {
            return Err(self.verify_on_green_base(&prepared, &red).await?);
        }
        red.memory = self.recall().await?;
        let verified = match self.request.remedy.chain() {
            Some(chain) => self.try_each(chain, &prepared, &red).await?,
            None => {
                let gated = self.gate(self.given_patch(&red), &red).await?;
                self.verify(&prepared, &red, gated).await?
            }
        };
        self.require_proven_tree(&verified)?;
        let verified = self.take_counsel(&red, verified).await?;
        self.publish(&prepared, verified)
    }

    fn enter_with(
        &self,
        state: State,
        activity: &str,
        payload: &healhost_ledger::db::Payload,
    ) -> Step<()> {
        if !self.is_aside {
            (self.state.ledger).enter_with(&self.id, state, activity, payload)?;
            self.progress.begin(state.name(), activity);
        }
        Ok(())
    }

    fn enter(&self, state: State, activity: &str) -> Step<()> {
        if self.is_aside {
            return Ok(());
        }
        self.state.ledger.enter(&self.id, state, activity)?;
        self.progress.begin(state.name(), activity);
        Ok(())
    }
}

fn fresh_vms(count: u32) -> String {
    match count {
        1 => "a fresh VM".to_owned(),
        _ => format!("{count} fresh VMs"),
    }
}
