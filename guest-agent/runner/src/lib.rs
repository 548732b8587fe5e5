//! `healhost-job`: runs one job of a repository's workflows in a guest. act or gitlab-ci-local
//! is the engine, and this supplies what a hosted runner has around it.
//!
//! ```text
//! run ─▶ network      answers for every host, from the recording
//!     ─▶ actions      fetches the job's actions, and writes stand-ins for the built-in ones
//!     ─▶ containers   starts its services
//!     ─▶ act ─▶ log   prints each step as CI would, and judges the job
//!         └─▶ step, built_in, tools ─▶ toolchain      this program again, started by act
//!     ─▶ gitlab ─▶ log                          the same for a job of a GitLab pipeline
//! ```
#![forbid(unsafe_code)]

mod act;
mod actions;
mod built_in;
mod checkout;
mod containers;
mod gitlab;
mod hash_files;
mod log;
mod network;
mod process;
mod run;
mod services;
mod step;
mod toolchain;
mod tools;
mod trouble;
mod workflow_files;

use healhost_base::{Error, Result};
use healhost_jobs::ci::TROUBLE;
use std::ffi::OsString;
use std::process::ExitCode;

/// The entry point of `healhost-job`.
pub fn main(arguments: impl Iterator<Item = OsString>) -> ExitCode {
    let arguments: Vec<_> = arguments.collect();
    ExitCode::from(dispatch(&arguments).unwrap_or_else(|fault| {
        trouble::report(&fault.to_string());
        TROUBLE
    }))
}

fn dispatch(arguments: &[OsString]) -> Result<u8> {
    let words: Vec<_> = arguments.iter().map(|it| it.to_string_lossy()).collect();
    let words: Vec<_> = words.iter().map(|it| &**it).collect();
    match words[..] {
        ["run", job] => run::run(job, None),
        ["run", job, workflow] => run::run(job, Some(workflow)),
        ["install", job, workflow] => run::install(job, workflow).map(|()| 0),
        ["action", kind, reference] => built_in::run(kind, reference).map(|()| 0),
        ["installer", ref words @ ..] => tools::installers::run(words).map(|()| 0),
        ["step", _, ..] => step::run(&arguments[1..]),
        ["tool", name, ..] => tools::run(name, &arguments[2..]),
        _ => Err(Error::InvalidInput(
            "usage: healhost-job run JOB [WORKFLOW]".into(),
        )),
    }
}
