//! `healhost digest`.

use super::Program;
use healhost_core::digest::{Digest, Digester, Environment};
use healhost_core::secrets::scrub;
use healhost_sandbox::{Error, Result};
use serde::Serialize;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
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
    pub(super) fn digest(&self, options: &DigestOptions) -> Result<()> {
        let (log, max_chars) = (&options.log, options.max_chars as usize);
        let digest = match log.as_os_str() == "-" {
            true => read(io::stdin().lock(), max_chars),
            false => File::open(log).and_then(|file| read(file, max_chars)),
        };
        let digest = digest.map_err(|cause| Error::unreadable(log, &cause))?;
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

fn read(mut log: impl Read, max_chars: usize) -> io::Result<Digest> {
    let (mut digester, mut buffer) = (Digester::new(max_chars), vec![0; 64 << 10]);
    loop {
        match log.read(&mut buffer) {
            Ok(0) => return Ok(digester.finish()),
            Ok(length) => digester.push(&buffer[..length]),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}
