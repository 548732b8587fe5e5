//! The `agent` fixer: a model reads and edits the checkout through tools, until the check passes.

mod job;

pub use job::{Job, Outcome, Report, Tools};
