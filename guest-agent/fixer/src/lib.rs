//! The built-in fixers, which run inside the fix VM.

pub mod revert;

use std::process::ExitCode;

/// The entry point of the `healhost-fixer` program.
pub fn main() -> ExitCode {
    eprintln!("usage: healhost-fixer revert JOB.json REPORT.json");
    ExitCode::from(2)
}
