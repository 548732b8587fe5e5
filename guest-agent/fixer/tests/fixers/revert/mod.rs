//! The `revert` fixer.

mod embedded;
mod failures;
mod files;
mod history;
mod hunks;
mod probes;
mod program;
