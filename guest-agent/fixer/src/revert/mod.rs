//! The `revert` fixer: finds the commit that turned a check red, and undoes as little of it as
//! makes the check pass.
//!
//! ```text
//! search ─┬─ bisect     which ancestor to try next
//!         ├─ reversal   the culprit's hunks, placed on the head by `merge`
//!         ├─ subset     which hunks to try next
//!         └─ probe ─┬─ checkout   a clean tree, with setup's `untracked` files
//!                   ├─ shell      the build and the check
//!                   └─ failure    is it the head's failure?
//! ```

mod bisect;
mod checkout;
mod failure;
mod job;
mod merge;
mod probe;
#[cfg(test)]
mod properties;
mod reversal;
mod search;
mod subset;
mod untracked;

pub use crate::error::Error;
pub use crate::shell::Run;
pub use job::{Job, Report};
pub use search::run;
