//! The host programs that the sandbox runs.

use healhost_base::{Context, Error, Result};
use std::ffi::OsString;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

/// Searched after `PATH`, which often lacks them.
pub const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// The absolute directories of `PATH`, then [`SYSTEM_PATH`].
pub fn search_path() -> OsString {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let directories = std::env::split_paths(&path)
        .chain(std::env::split_paths(SYSTEM_PATH))
        .filter(|directory| directory.is_absolute());
    std::env::join_paths(directories).unwrap_or_else(|_| SYSTEM_PATH.into())
}

pub fn find(name: &str) -> Option<PathBuf> {
    std::env::split_paths(&search_path())
        .map(|directory| directory.join(name))
        .find(|file| {
            let metadata = file.metadata();
            metadata.is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
        })
}

/// Finds a program, or names the Debian package that has it.
pub fn require(name: &str, package: &str) -> Result<PathBuf> {
    find(name).ok_or_else(|| {
        Error::InvalidInput(format!(
            "{name} is not installed; run `apt-get install {package}`"
        ))
    })
}

/// Runs a short command on a small input, and returns its output.
pub fn output(command: &mut Command, input: &str) -> Result<String> {
    let action = format!("run {}", command.get_program().display());
    // In its own process group, Ctrl-C cannot fail it before healhost has seen the signal.
    command
        .env_clear()
        .env("PATH", SYSTEM_PATH)
        .process_group(0);
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.stdin(Stdio::piped()).spawn().context(&action)?;
    if let Some(mut stdin) = child.stdin.take() {
        // If it ends without reading, its status says why.
        let _ = stdin.write_all(input.as_bytes());
    }
    let output = child.wait_with_output().context(&action)?;
    if !output.status.success() {
        let complaint = String::from_utf8_lossy(&output.stderr);
        let first_line = complaint.trim().lines().next().unwrap_or_default();
        return Err(format!("{first_line} ({})", output.status)).context(action);
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
