//! The built-in fixers, which run inside the fix VM.
#![forbid(unsafe_code)]

pub mod agent;
pub mod revert;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::{env, fs};

use revert::{Error, Job};

/// The entry point of the `healhost-fixer` program.
pub fn main() -> ExitCode {
    let args: Vec<OsString> = env::args_os().skip(1).collect();
    let status = run(&args, Path::new("."), &mut io::stdout(), &mut io::stderr());
    ExitCode::from(status)
}

/// Runs the program in `checkout`. Returns 0 if it fixed the check, 1 if not, and 2 for a fault.
pub fn run(args: &[OsString], checkout: &Path, out: &mut dyn Write, err: &mut dyn Write) -> u8 {
    let complaint = match args {
        [fixer, job, report] if fixer == "revert" => {
            match run_revert(job.as_ref(), report.as_ref(), checkout, out) {
                Ok(fixed) => return u8::from(!fixed),
                Err(error) => error.to_string(),
            }
        }
        _ => "usage: healhost-fixer revert JOB.json REPORT.json".to_owned(),
    };
    let _ = writeln!(err, "{complaint}");
    2
}

fn run_revert(
    job: &Path,
    report: &Path,
    checkout: &Path,
    out: &mut dyn Write,
) -> Result<bool, Error> {
    let job: Job = fs::read(job)
        .and_then(|json| Ok(serde_json::from_slice(&json)?))
        .map_err(Error::file("read the job", job))?;
    // A reader that has gone must not end the search with the tree at some ancestor.
    let found = revert::run(&job, checkout, &mut |line| drop(writeln!(out, "{line}")))?;
    serde_json::to_vec(&found)
        .map_err(io::Error::from)
        .and_then(|json| fs::write(report, json))
        .map_err(Error::file("write the report", report))?;
    Ok(found.fixed)
}
