//! The `revert` fixer.

mod job;

pub use job::{Job, Report, Run};
