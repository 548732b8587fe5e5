//! The `revert` fixer, on real repositories.
#![cfg(test)]

mod failures;
mod files;
mod history;
mod hunks;
mod probes;
mod program;
mod repo;
