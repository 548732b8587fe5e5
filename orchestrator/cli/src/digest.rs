//! `healhost digest`.

use crate::program::Program;
use healhost_base::{Error, Result, privilege};
use healhost_ci_logs::digest::{Digester, Environment};
use healhost_secrets::scrub;
use serde::Serialize;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct DigestOptions {
    /// The log's file, or - for standard input
    log: PathBuf,
    /// The most characters to print
    #[arg(long, value_name = "N", default_value_t = 4000)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    max_chars: u32,
}

#[derive(Serialize)]
struct Report<'a> {
    text: &'a str,
    failed_step: Option<&'a str>,
    failing_tests: Vec<String>,
    suspect_files: &'a [String],
    class: &'static str,
    environment: Option<&'static str>,
    fingerprint: &'a str,
}

impl Program<'_> {
    pub fn digest(&self, options: &DigestOptions) -> Result<()> {
        let log = healhost_pipeline::options::log_file::open(&options.log)?;
        privilege::drop_capabilities()?;
        let digest = Digester::new(options.max_chars as usize).read_to_end(log);
        let digest = digest.map_err(|cause| Error::unreadable(&options.log, &cause))?;
        let tests = digest.tests.failed();
        let report = Report {
            text: &digest.text,
            failed_step: digest.failed_step.as_deref(),
            failing_tests: tests.iter().map(|name| scrub(name, &[])).collect(),
            suspect_files: &digest.suspect_files,
            class: digest.class.name(),
            environment: digest.class.environment().map(Environment::name),
            fingerprint: &digest.fingerprint,
        };
        self.print(&report, digest.text.clone())
    }
}
