//! How an action reads its inputs, and tells later steps of paths, variables and outputs.

use healhost_base::{Context, Result};
use std::env;
use std::ffi::OsStr;
use std::fs::File;
use std::io::Write;

/// Nothing, if it is absent or empty.
pub fn input(name: &str) -> Option<String> {
    let value = env::var(format!("INPUT_{}", name.to_uppercase())).ok()?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

pub fn is_on(name: &str) -> bool {
    input(name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

pub fn add_path(directory: impl AsRef<OsStr>) -> Result<()> {
    append("GITHUB_PATH", &directory.as_ref().to_string_lossy())
}

/// The `PATH` that later steps will have, for a program that this step starts itself.
pub fn next_path() -> String {
    let added = env::var_os("GITHUB_PATH").and_then(|file| std::fs::read_to_string(file).ok());
    let (added, path) = (
        added.unwrap_or_default(),
        env::var("PATH").unwrap_or_default(),
    );
    Vec::from_iter(added.lines().rev().chain([&*path])).join(":")
}

pub fn set_variable(name: &str, value: impl AsRef<OsStr>) -> Result<()> {
    append(
        "GITHUB_ENV",
        &format!("{name}={}", value.as_ref().display()),
    )
}

pub fn set_output(name: &str, value: impl AsRef<OsStr>) -> Result<()> {
    append(
        "GITHUB_OUTPUT",
        &format!("{name}={}", value.as_ref().display()),
    )
}

/// A program that was given none of the runner's variables has nobody to tell.
fn append(variable: &str, line: &str) -> Result<()> {
    let Some(path) = env::var_os(variable) else {
        return Ok(());
    };
    let file = File::options().append(true).open(path);
    (file.and_then(|mut file| writeln!(file, "{line}"))).context(format_args!("write ${variable}"))
}
