//! Faults that are the guest's, and not the job's. A script may hide the exit status of the tool
//! that met one, so they are also written where the run finds them.

use healhost_jobs::ci::HOME;
use std::fs::{self, File};
use std::io::{self, Write};

fn path() -> String {
    format!("{HOME}/trouble")
}

pub fn report(fault: &str) {
    let _ = writeln!(io::stderr(), "healhost: {fault}");
    let _ = File::create(path()).and_then(|mut file| file.write_all(fault.as_bytes()));
}

/// The last one since this was last called.
pub fn take() -> Option<String> {
    let fault = fs::read_to_string(path()).ok()?;
    fs::remove_file(path()).ok().map(|()| fault)
}
