//! Reads a repository's CI files: which jobs they have, and how a guest can run one of them.
//! [`gitlab`] has GitLab's pipelines, and the rest is for GitHub's and Gitea's workflows.
//!
//! ```text
//! yaml ─▶ workflow ─▶ catalogue ─▶ job ─▶ skip      why it cannot run
//!                     matrix,          ─▶ commands  what it executes, for the policy
//!                     expression       ─▶ plan      the workflow that act is given
//! ```
//!
//! The host and the guest both use it, so they agree on which job a name stands for. Nothing here
//! does I/O. Every file is hostile, so its size, depth and expansion are bounded.
#![forbid(unsafe_code)]

pub mod action;
mod any_job;
mod caches;
mod catalogue;
mod commands;
pub mod container;
pub mod exposure;
mod expression;
pub mod gitlab;
mod job;
mod matrix;
mod needs;
pub mod plan;
mod skip;
#[cfg(test)]
mod tests;
mod words;
mod workflow;
pub mod yaml;

pub use any_job::Job;
pub use catalogue::{Catalogue, NotFound, Outputs, Query};
pub use job::ActionsJob;
pub use skip::wrong_machine;
pub use workflow::{MAX_FILE_BYTES, Repository, WORKFLOW_DIRECTORIES, is_workflow};

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(7),
        failure_persistence: None,
        ..Default::default()
    }
}
