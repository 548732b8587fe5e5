//! Package managers that come from a registry, and not from the conda channel.

use crate::process::{empty_directory, output};
use healhost_base::{Context, Result, sha256};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const DIRECTORY: &str = "/opt/hostedtoolcache/packages";

/// Returns the directory of its programs.
pub fn from_npm(name: &str, version: Option<&str>) -> Result<PathBuf> {
    let package = format!("{name}@{}", version.unwrap_or("latest"));
    install(&package, |prefix| {
        let mut npm = Command::new("npm");
        npm.args(["install", "--global", "--prefix"]).arg(prefix);
        output(npm.arg(&package).current_dir("/"))
    })
}

/// Returns the directory of its programs. They run on the first Python on `PATH`.
pub fn from_pypi(name: &str, version: Option<&str>) -> Result<PathBuf> {
    let requirement = format!("{name}{}", specifier(version.unwrap_or("latest")));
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

/// What pip takes for a version or a range, which may be written in npm's or Poetry's way.
fn specifier(version: &str) -> String {
    let version = version.trim_start_matches('v').replace(".x", ".*");
    let within = |least: &str, fixed_parts: usize| {
        let line = Vec::from_iter(least.split('.').take(fixed_parts)).join(".");
        format!(">={least},=={line}.*")
    };
    match version.split_at_checked(1) {
        _ if version.starts_with("latest") || version == "*" => String::new(),
        Some(("^", least)) => within(
            least,
            1 + least.split('.').take_while(|it| *it == "0").count(),
        ),
        Some(("~", least)) if !least.starts_with('=') => within(least, 2),
        Some(("<" | ">" | "=" | "~" | "!", _)) => version,
        _ => format!("=={version}"),
    }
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

#[cfg(test)]
mod tests {
    #[test]
    fn a_range_means_the_same_to_pip() {
        for (version, specifier) in [
            ("latest", ""),
            ("v1.2.3", "==1.2.3"),
            ("0.4.x", "==0.4.*"),
            ("^0.3", ">=0.3,==0.3.*"),
            ("^1.2.3", ">=1.2.3,==1.*"),
            ("~0.4.1", ">=0.4.1,==0.4.*"),
            ("~=0.4", "~=0.4"),
        ] {
            assert_eq!(super::specifier(version), specifier);
        }
    }
}
