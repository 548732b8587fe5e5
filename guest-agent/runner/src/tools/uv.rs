//! uv, with Pythons from the tool cache in place of those that it would download.

use super::{packages, write_launcher};
use crate::process::exec;
use crate::toolchain;
use healhost_base::{Context, Result};
use healhost_jobs::ci::HOME;
use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// The minor versions of Python 3 that uv can find.
const PYTHONS: RangeInclusive<u8> = 8..=15;

fn directory(name: &str) -> String {
    format!("{HOME}/uv/{name}")
}

/// Returns the directory that must go on `PATH`.
pub fn install(version: Option<&str>) -> Result<PathBuf> {
    let real = packages::from_pypi("uv", version)?;
    for name in ["uv", "uvx"] {
        write_launcher(&directory("bin"), name)?;
    }
    for minor in PYTHONS {
        write_launcher(&directory("pythons"), &format!("python3.{minor}"))?;
    }
    let _ = fs::remove_file(directory("real"));
    std::os::unix::fs::symlink(real, directory("real")).context("install uv")?;
    Ok(directory("bin").into())
}

pub fn run(name: &str, arguments: &[OsString]) -> Result<u8> {
    if let [python, install, versions @ ..] = arguments
        && (name, python.to_str(), install.to_str()) == ("uv", Some("python"), Some("install"))
    {
        let versions = versions.iter().filter_map(|word| word.to_str());
        for version in versions.filter(|word| !word.starts_with('-')) {
            let python = toolchain::provide("python", version)?;
            println!("Installed Python {}", python.version);
            // uv prefers a Python that it has installed to the system's.
            fs::write(directory("installed"), python.prefix).context("install Python")?;
        }
        return Ok(0);
    }
    let mut path = env::var("PATH").unwrap_or_default() + ":" + &directory("pythons");
    if let Ok(prefix) = fs::read_to_string(directory("installed")) {
        path = format!("{prefix}/bin:{path}");
    }
    let mut uv = Command::new(Path::new(&directory("real")).join(name));
    uv.env("PATH", path).env("UV_PYTHON_DOWNLOADS", "never");
    exec(uv.args(arguments))
}
