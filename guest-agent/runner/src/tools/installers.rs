//! Stand-ins for the scripts that jobs pipe into a shell, to install uv, rustup or Poetry.
//!
//! The real ones download from their makers' sites. Unless the operator allows those, a stand-in
//! is served in their place, and installs the program as its set-up action would.

use super::{packages, rustup, uv, write_launcher};
use crate::process::{write, write_script};
use crate::workflow_files::add_path;
use healhost_base::{Context, Error, Result};
use healhost_protocol::layout::{AGENT_BIN, HOME, JOB};
use std::env;

const UV: &str = "astral.sh";
const RUSTUP: &str = "sh.rustup.rs";
const POETRY: &str = "install.python-poetry.org";
pub const HOSTS: [&str; 3] = [UV, RUSTUP, POETRY];

/// The stand-in for the script at that address. It leads to [`run`].
pub fn script(host: &str, path: &str) -> Option<String> {
    let job = format!("{AGENT_BIN}/{JOB}");
    let shell = |words: &str| format!("#!/bin/sh\nexec {job} installer {words} \"$@\"");
    let is_version = |text: &str| text.chars().all(|c| c.is_ascii_digit() || c == '.');
    match (host, &Vec::from_iter(path.split('/'))[1..]) {
        (UV, ["uv", "install.sh"]) => Some(shell("uv latest")),
        (UV, ["uv", version, "install.sh"]) if is_version(version) => {
            Some(shell(&format!("uv '{version}'")))
        }
        (RUSTUP, [""]) => Some(shell("rustup")),
        (POETRY, [""]) => Some(format!(
            "import os, sys; os.execl('{job}', '{job}', 'installer', 'poetry', *sys.argv[1:])"
        )),
        _ => None,
    }
}

pub fn run(words: &[&str]) -> Result<()> {
    let usual = format!("{HOME}/.local/bin");
    let directory = match words {
        ["uv", version, ..] => {
            uv::install(Some(version))?;
            let named = env::var("UV_INSTALL_DIR").or(env::var("UV_UNMANAGED_INSTALL"));
            let directory = named.unwrap_or(usual);
            (["uv", "uvx"].iter()).try_for_each(|name| write_launcher(&directory, name))?;
            directory
        }
        ["rustup", options @ ..] => {
            let name = option(options, "--default-toolchain").filter(|name| *name != "none");
            if let Some(name) = name {
                let targets = option(options, "--target").or(option(options, "-t"));
                rustup::install(name, targets.unwrap_or_default())?;
                rustup::Choice::Default.set(name)?;
            }
            return Ok(());
        }
        ["poetry", options @ ..] => {
            let named = env::var("POETRY_VERSION").ok().filter(|it| !it.is_empty());
            let version = option(options, "--version").or(named.as_deref());
            let poetry = packages::from_pypi("poetry", version)?.join("poetry");
            let directory = env::var("POETRY_HOME").map_or(usual, |home| home + "/bin");
            let launcher = format!("exec {} \"$@\"", poetry.display());
            write_script(format!("{directory}/poetry"), &launcher)?;
            directory
        }
        _ => return Err(Error::InvalidInput("no such installer".to_owned())),
    };
    // uv's tells its user to `source` this.
    let quoted = shlex::try_quote(&directory).context("name the directory")?;
    write(format!("{directory}/env"), format!("PATH={quoted}:$PATH\n"))?;
    add_path(directory)
}

fn option<'a>(words: &[&'a str], name: &str) -> Option<&'a str> {
    let mut parts = words.iter().flat_map(|word| word.splitn(2, '='));
    parts.find(|part| *part == name).and(parts.next())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_installers_own_address_gets_a_stand_in() {
        assert!((script(UV, "/uv/0.5.1/install.sh").unwrap()).contains("uv '0.5.1'"));
        for (host, path) in [
            (UV, "/"),
            (UV, "/uv/';id'/install.sh"),
            (RUSTUP, "/other"),
            ("other.test", "/uv/install.sh"),
        ] {
            assert_eq!(script(host, path), None, "{host}{path}");
        }
    }

    #[test]
    fn an_option_is_found_in_both_of_its_forms() {
        for words in [&["-y", "--version", "1.8"][..], &["--version=1.8", "-y"]] {
            assert_eq!(option(words, "--version"), Some("1.8"));
            assert_eq!(option(words, "--target"), None);
        }
    }
}
