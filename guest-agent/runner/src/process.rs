//! Other programs, and the files that are written for them.

use healhost_base::text::one_line;
use healhost_base::{Context, Error, Result};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};

/// Runs a program that must succeed, and returns what it printed.
pub fn output(command: &mut Command) -> Result<String> {
    let action = format!("run {}", command.get_program().display());
    let output = command.stdin(Stdio::null()).output().context(&action)?;
    if !output.status.success() {
        return Err(last_lines(&output.stderr)).context(action);
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// The end of a program's output, as one line.
pub fn last_lines(output: &[u8]) -> String {
    let output = String::from_utf8_lossy(output);
    let lines: Vec<_> = output.lines().collect();
    one_line(&lines[lines.len().saturating_sub(3)..].join(" "), 400)
}

pub fn git(directory: impl AsRef<Path>, arguments: &[&str]) -> Result<String> {
    output(Command::new("git").current_dir(directory).args(arguments))
}

/// Becomes another program. It returns only if that cannot be started.
pub fn exec<T>(command: &mut Command) -> Result<T> {
    let fault = command.exec();
    let program = command.get_program().display();
    Err(Error::Internal(format!("cannot run {program}: {fault}")))
}

/// As a shell would give it.
pub fn exit_code(status: ExitStatus) -> u8 {
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    code.and_then(|code| code.try_into().ok()).unwrap_or(1)
}

/// A file that a person wrote, without the byte-order mark that their editor may have added.
pub fn read_text(path: impl AsRef<Path>) -> Option<String> {
    let text = fs::read_to_string(path).ok()?;
    Some(text.trim_start_matches('\u{feff}').to_owned())
}

/// Replaces a file, which may be root's in a directory that is not.
pub fn write(path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> Result<()> {
    let path = path.as_ref();
    let _ = fs::remove_file(path);
    let made = path.parent().map_or(Ok(()), fs::create_dir_all);
    (made.and_then(|()| fs::write(path, content))).context(format_args!("write {}", path.display()))
}

pub fn write_script(path: impl AsRef<Path>, script: &str) -> Result<()> {
    // Unlike dash, bash passes on variables with a hyphen in their names, as actions' inputs have.
    write(&path, format!("#!/bin/bash\n{script}\n"))?;
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).context("write a script")
}

/// Makes `path` an empty directory.
pub fn empty_directory(path: impl AsRef<Path>) -> Result<()> {
    let path = path.as_ref();
    let _ = fs::remove_dir_all(path);
    fs::create_dir_all(path).context(format_args!("create {}", path.display()))
}
