//! The `healhost` program. Results go to standard output, and progress to standard error.
#![forbid(unsafe_code)]

mod access;
mod arguments;
mod audit;
mod bench;
mod benchmark;
mod console;
mod demo;
mod digest;
mod dispatch;
mod eval;
mod flags;
mod fleet;
mod heal;
mod html;
mod images;
mod incident;
mod init;
mod maintenance;
mod operator;
mod output;
mod privilege;
mod program;
mod proof;
mod replay;
mod report;
mod runtime;
mod setup;
mod sheet;
mod start;
mod subprocess;
mod watch;
mod worker;

use arguments::Arguments;
use clap::Parser;
use healhost_base::Error;
use healhost_base::text::one_line;
use healhost_domain::Outcome;
use healhost_pipeline::progress::Progress;
use std::process::ExitCode;

const BAD_INPUT: u8 = 2;

/// The grammar, from which the manual pages and shell completions are made.
pub fn grammar() -> clap::Command {
    <Arguments as clap::CommandFactory>::command()
}

pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let progress = Progress::default();
    healhost_base::logging::init(arguments.verbose, progress.stderr());
    let result = start::start(arguments, &progress);
    progress.clear();
    ExitCode::from(result.unwrap_or_else(|error| {
        let line = format!("healhost: {}", one_line(&error.to_string(), 2000));
        tracing::error!("{line}");
        match error {
            Error::InvalidInput(_) | Error::NotFound(_) | Error::Forbidden(_) => BAD_INPUT,
            _ => Outcome::Error.exit_code(),
        }
    }))
}

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(7),
        failure_persistence: None,
        ..Default::default()
    }
}
