//! The `revert` fixer: finds the commit that turned a check red, and undoes as little of it as
//! makes the check pass.
//!
//! ```text
//! search ─┬─ reversal   the culprit's hunks, placed on the head by `merge`
//!         ├─ choices ─┬─ dependencies   which hunks go together, by each file's `outline`
//!         │           ├─ inspection     is it a format, lint or type failure?
//!         │           └─ purpose        does what the commit was for survive?
//!         ├─ subset     which hunks to try next
//!         └─ probe ─┬─ checkout   a clean tree, with setup's `untracked` files
//!                   └─ shell      the build and the check
//! ```
//!
//! The host may have bisected already, so [`healhost_jobs::revert`] has the rules for that.

mod checkout;
mod choices;
mod definition;
mod dependencies;
mod hunk;
mod inspection;
mod merge;
mod message;
mod outline;
mod probe;
#[cfg(test)]
mod properties;
mod purpose;
mod reversal;
mod search;
mod subset;
mod surroundings;
mod untracked;

pub use search::run;
