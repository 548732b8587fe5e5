//! The `revert` fixer.

mod failures;
mod files;
mod history;
mod hunks;
mod probes;
mod program;
