//! What a caller chooses for one heal. The configuration supplies the rest of its request.

mod chain;
pub mod log_file;
mod request;
mod secrets;

pub use chain::chain;
pub use request::{
    check, images_of, machine, request, request_from, source, unattended, unattended_chain, warming,
};
pub use secrets::{SAFE_WAY, refuse_secrets, secrets_in_commands};

use crate::heal::Report;
use healhost_model_proxy::Api;
use std::path::PathBuf;

/// The check, and where and how it runs. Whatever is given replaces the configured value.
#[derive(Default)]
pub struct Target {
    /// A command, or the name of a configured check.
    pub check: Option<String>,
    /// A CI job. A configured check that stands for it comes first, unless `workflow` is given.
    pub job: Option<String>,
    pub workflow: Option<String>,
    pub ci_run: healhost_domain::CiRun,
    pub rev: String,
    pub setup: Vec<String>,
    pub build: Vec<String>,
    /// These are added to the configured ones.
    pub allow_hosts: Vec<String>,
    pub image: Option<String>,
    pub vcpus: Option<u8>,
    pub memory_mib: Option<u32>,
    pub disk_mib: Option<u32>,
    pub timeout: Option<u64>,
    pub policy: Option<PathBuf>,
    pub report: Option<Report>,
    /// The command that a dispatch asked for, which runs in place of the check's own.
    pub dispatched: Option<String>,
}

/// How much evidence to gather.
#[derive(Default)]
pub struct Evidence {
    pub runs: Option<u32>,
    /// A file, or `-` for standard input.
    pub ci_log: Option<PathBuf>,
    pub minimise: bool,
}

/// The fixers, in the order in which they are tried.
#[derive(Default)]
pub struct Fixers {
    pub names: Vec<String>,
    /// A shell command, tried after those in `names`.
    pub command: Option<String>,
    /// Whether `command` may rewrite existing tests.
    pub formatter: bool,
    pub unattended: bool,
    pub model: ModelOptions,
}

#[derive(Default)]
pub struct ModelOptions {
    pub name: Option<String>,
    pub api: Option<Api>,
    pub url: Option<String>,
    pub token_budget: Option<u64>,
}
