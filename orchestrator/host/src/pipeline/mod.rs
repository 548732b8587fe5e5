//! The path of one heal. Each step takes what only the step before it can make:
//!
//! ```text
//! Request ─▶ Input ─▶ Prepared ─▶ Red ─▶ edits ─▶ Candidate ─▶ Verified ─▶ Published
//!      mirror    prepare    reproduce  fix     gate       verify      publish
//! ```
//!
//! A step that ends the heal returns a [`Stop`]. Dropping a step frees its VM.

mod admit;
mod collect;
mod fix;
mod gate;
mod plan;
mod prepare;
mod publish;
mod reproduce;
mod request;
mod verify;
mod workspace;

pub use admit::heal;
pub use plan::plan;
pub use request::{Fixer, FixerKind, Remedy, Request};

use crate::ledger::Published;
use crate::progress::Progress;
use crate::state_dir::StateDir;
use healhost_core::{Outcome, State};
use healhost_sandbox::{Error, Sandbox};
use prepare::Prepared;
use reproduce::Red;
use request::Input;
use std::cell::Cell;
use std::path::PathBuf;
use verify::Verified;

/// An ending other than `healed`.
struct Stop {
    outcome: Outcome,
    reason: String,
}

impl Stop {
    fn new(outcome: Outcome, reason: impl Into<String>) -> Self {
        let reason = reason.into();
        Self { outcome, reason }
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
    vms_started: Cell<u32>,
}

impl Heal<'_> {
    /// Returns what was published, and a sentence on the fix.
    async fn run(&self) -> Step<(Published, String)> {
        let prepared = self.prepare().await?;
        let red = self.reproduce(&prepared).await?;
        let verified = match &self.request.remedy {
            Remedy::Fixers(fixers) => self.try_each(fixers, &prepared, &red).await?,
            Remedy::Patch(_) => {
                let candidate = self.gate(self.given_patch(&red), &red).await?;
                self.verify(&prepared, candidate).await?
            }
        };
        self.publish(&prepared, &red, verified)
    }

    async fn attempt(&self, fixer: &Fixer, prepared: &Prepared, red: &Red) -> Step<Verified> {
        let fix = self.fix(fixer, prepared, red).await?;
        let candidate = self.gate(fix, red).await?;
        self.verify(prepared, candidate).await
    }

    /// If every fixer fails, the ending is that of the one that got furthest.
    async fn try_each(&self, fixers: &[Fixer], prepared: &Prepared, red: &Red) -> Step<Verified> {
        let order = [Outcome::NoFix, Outcome::Rejected, Outcome::Unverified];
        let reach = |stop: &Stop| order.iter().position(|outcome| *outcome == stop.outcome);
        let mut furthest = Stop::new(Outcome::NoFix, "no fixer was given");
        for fixer in fixers {
            match self.attempt(fixer, prepared, red).await {
                Err(stop) if reach(&stop).is_some() => {
                    self.state.ledger.note(&self.id, "attempt", &stop.reason)?;
                    if reach(&stop) >= reach(&furthest) {
                        furthest = stop;
                    }
                }
                ended => return ended,
            }
        }
        Err(furthest)
    }

    fn enter(&self, state: State, activity: &str) -> Step<()> {
        self.state.ledger.enter(&self.id, state, activity)?;
        self.progress.begin(state.name(), activity);
        Ok(())
    }
}
