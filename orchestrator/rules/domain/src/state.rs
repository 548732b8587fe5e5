//! The states of a heal, and the moves between them.
//!
//! ```text
//! admitted ─▶ prepare ─▶ reproduce ─▶ fix ─▶ gate ─▶ verify ─▶ publish ─▶ done (healed)
//!                            │         ▲└──┬──┴────────┘  a later attempt starts again at fix
//!                            │         └───┘  ▲
//!                            └────────────────┘  a given patch needs no fixer
//! ```
//!
//! Reproduce goes back to prepare when a cached layer is in doubt.

use crate::Outcome;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum State {
    Admitted,
    Prepare,
    Reproduce,
    Fix,
    Gate,
    Verify,
    Publish,
    Done(Outcome),
}

impl State {
    pub const RUNNING: [Self; 7] = [
        Self::Admitted,
        Self::Prepare,
        Self::Reproduce,
        Self::Fix,
        Self::Gate,
        Self::Verify,
        Self::Publish,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Admitted => "admitted",
            Self::Prepare => "prepare",
            Self::Reproduce => "reproduce",
            Self::Fix => "fix",
            Self::Gate => "gate",
            Self::Verify => "verify",
            Self::Publish => "publish",
            Self::Done(_) => "done",
        }
    }

    /// The state that a name and an outcome's name stand for, if they fit together.
    pub fn named(name: &str, outcome: Option<&str>) -> Option<Self> {
        match outcome {
            Some(outcome) => Outcome::named(outcome).map(Self::Done),
            None => Self::RUNNING.into_iter().find(|state| state.name() == name),
        }
        .filter(|state| state.name() == name)
    }

    pub fn outcome(self) -> Option<Outcome> {
        match self {
            Self::Done(outcome) => Some(outcome),
            _ => None,
        }
    }

    pub fn may_become(self, next: Self) -> bool {
        use {Outcome::*, State::*};
        match (self, next) {
            (Done(_), _) => false,
            // A person can cancel a heal at any step.
            (_, Done(Error | Skipped))
            | (Admitted, Prepare | Done(Environment | Rejected))
            | (Prepare, Reproduce | Done(Environment | Recorded))
            | (Reproduce, Prepare | Fix | Gate | Done(AlreadyGreen | Environment))
            | (Reproduce, Done(Recorded | Flaky | NoFix | NeedsHuman))
            | (Fix, Gate)
            | (Gate, Verify)
            | (Verify, Publish | Done(AlreadyGreen | Flaky))
            | (Publish, Done(Healed | NeedsHuman)) => true,
            // With several fixers, the ending is that of the one that got furthest.
            (Fix | Gate | Verify, Fix | Done(NoFix | NeedsHuman | Rejected | Unverified)) => true,
            _ => false,
        }
    }
}
