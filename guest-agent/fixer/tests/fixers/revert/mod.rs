//! The `revert` fixer.

mod dependencies;
mod embedded;
mod failures;
mod files;
mod history;
mod hunks;
mod inspections;
mod probes;
mod program;
mod purpose;
