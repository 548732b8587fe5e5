//! The `agent` fixer: a model reads and edits the checkout through tools, until the check passes.
//!
//! ```text
//! session ─┬─ conversation   what the model is shown, kept small
//!          ├─ model          one reply, in any of three dialects, with retries
//!          ├─ tags           tool calls as text, for models that have no others
//!          ├─ tools          shell, read, search, edit and finish
//!          └─ referee ─┬─ worktree   the edits, as the gate will see them
//!                      └─ shell      the build and the check
//! ```

mod clip;
mod conversation;
mod goal;
mod journal;
mod model;
mod referee;
mod report;
mod session;
mod tags;
mod tools;
mod worktree;

pub use goal::Goal;
pub use model::{Api, Endpoint};
pub use report::{Outcome, Report};
pub use session::{Ending, pursue, run};

#[cfg(test)]
pub(crate) fn quick() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::with_cases(256)
    }
}
