//! The gate: decides whether a fixer's changes may become a patch.
//!
//! Changes are untrusted data. Paths are repository-relative bytes, as git stores them. A caller
//! drops the [`Leftovers`], finds the [`Scripts`] that the check executes, and hands the rest to
//! [`judge`], the only source of an [`Accepted`] patch.
#![forbid(unsafe_code)]

mod change;
mod comments;
mod credential_shapes;
mod credentials;
pub mod diff;
mod generated;
mod hunks;
mod inputs;
mod judge;
pub mod layer;
mod layout;
mod leftovers;
mod lfs;
pub mod lfs_pointer;
mod manifest;
mod minimise;
mod path;
mod patterns;
mod policy;
mod rejection;
mod scripts;
mod suppressions;
mod test_edits;

pub use change::{Base, Change, Entry, Mode};
pub use comments::without_comments;
pub use hunks::Hunks;
pub use inputs::LayerInputs;
pub use judge::{Accepted, JudgeContext, check_path, judge};
pub use leftovers::Leftovers;
pub use minimise::Minimiser;
pub use policy::{PathClass, Policy, PolicyError};
pub use rejection::Rejection;
pub use scripts::Scripts;
pub use suppressions::Suppression;
pub use test_edits::{TestChange, is_test_module, test_lines};
