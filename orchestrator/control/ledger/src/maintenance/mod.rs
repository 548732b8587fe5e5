//! Maintenance of the ledger and what goes with it: backup, restore and retention.

mod archive;
mod backup;
mod check;
mod output;
mod restore;
mod retention;
mod rights;
#[cfg(test)]
mod tests;

pub use backup::{Target, back_up};
pub use check::{Contents, Trust};
pub use output::Output;
pub use restore::{Restored, Terms, restore};
pub use retention::{Expired, RetentionConfig, Run, prune};
