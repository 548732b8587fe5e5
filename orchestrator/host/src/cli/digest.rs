//! `healhost digest`.

use super::Program;
use healhost_core::digest::{Digest, Digester, Environment};
use healhost_core::secrets::scrub;
use healhost_sandbox::{Error, Result};
use serde::Serialize;
use std::fs::File;
use std::io::{self};
use std::path::{Path, PathBuf};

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
    pub(super) fn digest(&self, options: &DigestOptions) -> Result<()> {
        let digest = of_file(&options.log, Digester::new(options.max_chars as usize))?;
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

/// `-` is standard input.
pub fn of_file(log: &Path, digester: Digester) -> Result<Digest> {
    let digest = match log == "-" {
        true => digester.read_to_end(io::stdin().lock()),
        false => File::open(log).and_then(|file| digester.read_to_end(file)),
    };
    digest.map_err(|cause| Error::unreadable(log, &cause))
}
