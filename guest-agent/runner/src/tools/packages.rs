//! Package managers that come from a registry, and not from the conda channel.

use crate::process::{empty_directory, output};
use healhost_base::{Context, Result, sha256};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const DIRECTORY: &str = "/opt/hostedtoolcache/packages";

/// Returns the directory of its programs.
pub fn from_npm(name: &str, version: &str) -> Result<PathBuf> {
    let package = format!("{name}@{version}");
    install(&package, |prefix| {
        let mut npm = Command::new("npm");
        npm.args(["install", "--global", "--prefix"]).arg(prefix);
        output(npm.arg(&package).current_dir("/"))
    })
}

/// Returns the directory of its programs. They run on the first Python on `PATH`.
pub fn from_pypi(name: &str, version: Option<&str>) -> Result<PathBuf> {
    let version = version.map(|it| it.trim_start_matches('v').replace(".x", ".*"));
    let requirement = match version.filter(|version| !version.starts_with("latest")) {
        Some(range) if range.starts_with(['<', '>', '=', '~', '!']) => format!("{name}{range}"),
        Some(version) => format!("{name}=={version}"),
        None => name.to_owned(),
    };
    install(&requirement, |prefix| {
        let environment = prefix.join("environment");
        let python = |arguments: &[&str]| {
            let mut command = Command::new("python3");
            output(command.current_dir("/").arg("-m").args(arguments))
        };
        let path = environment.to_string_lossy();
        python(&["venv", "--without-pip", &path])?;
        python(&["pip", "--python", &path, "install", &requirement])?;
        // Only its own programs may go on `PATH`, and not the environment's Python.
        fs::create_dir(prefix.join("bin")).context("install it")?;
        for program in [name.to_owned(), format!("{name}x")].map(|it| format!("bin/{it}")) {
            std::os::unix::fs::symlink(environment.join(&program), prefix.join(&program))
                .context("install it")?;
        }
        Ok(String::new())
    })
}

fn install(package: &str, into: impl FnOnce(&Path) -> Result<String>) -> Result<PathBuf> {
    let prefix = Path::new(DIRECTORY).join(&sha256(package.as_bytes())[..16]);
    let mark = prefix.join("complete");
    if !mark.exists() {
        empty_directory(&prefix)?;
        into(&prefix).context(format_args!("install {package}"))?;
        fs::write(mark, "").context("mark a package")?;
    }
    Ok(prefix.join("bin"))
}
