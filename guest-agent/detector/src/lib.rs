//! The detectors: checks that start a server, and compare what it serves with a committed file.
//!
//! ```text
//! options ─▶ recording ─▶ server ─┬─ contract   a response's status and shape
//!                                 └─ visual     a page, as Chromium draws it
//! ```
#![forbid(unsafe_code)]

mod contract;
mod failure;
mod process;
mod recording;
mod request;
mod server;
mod visual;

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use failure::Failure;
use healhost_jobs::detector::{Detector, USAGE};

/// The entry point of `healhost-detect`. It ends every other child of this process.
pub fn main(arguments: impl Iterator<Item = OsString>) -> ExitCode {
    let (status, text) = match run(arguments) {
        Ok(line) => (0, line),
        Err(failure) => (failure.status, failure.to_string()),
    };
    // The status is the verdict, whether or not anyone reads the text.
    let _ = writeln!(io::stdout(), "{text}");
    ExitCode::from(status)
}

fn run(arguments: impl Iterator<Item = OsString>) -> Result<String, Failure> {
    let words: Result<Vec<_>, _> = arguments.map(OsString::into_string).collect();
    let words = words.map_err(|word| Failure::unusable(format!("{word:?} is not UTF-8")))?;
    if words.len() <= 2 && words.last().is_some_and(|word| word == "--help") {
        return Ok(USAGE.to_owned());
    }
    let detector = Detector::parse(&words)
        .map_err(|why| Failure::unusable(format!("cannot use the options: {why}")).after(USAGE))?;
    match detector {
        Detector::Contract(options) => contract::run(&options),
        Detector::Visual(options) => visual::run(&options),
    }
}

#[cfg(test)]
fn quick() -> proptest::test_runner::Config {
    let mut config = proptest::test_runner::Config::with_cases(256);
    config.rng_seed = proptest::test_runner::RngSeed::Fixed(4);
    config.failure_persistence = None;
    config
}
