//! Before version 1.68, Cargo can read an index only by cloning all of it with git. So a newer Cargo
//! fetches the project's crates, and the old one reads them from a directory.

use crate::act::SCRATCH;
use crate::process::{exec, output, write};
use crate::toolchain;
use healhost_base::{Context, Result};
use healhost_protocol::layout::HOME;
use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::Command;

const NEWER: &str = "1.68.2";
/// The commands that read no crate.
const OFFLINE: [&str; 4] = ["fmt", "version", "-V", "--version"];
/// The commands that need the whole index, and write what any Cargo reads.
const FOR_THE_NEWER: [&str; 3] = ["fetch", "generate-lockfile", "update"];

pub fn is_old(version: &str) -> bool {
    let minor = version
        .split('.')
        .nth(1)
        .and_then(|it| it.parse::<u32>().ok());
    minor.is_some_and(|minor| minor < 68)
}

/// Sets the old `cargo` up to run with `arguments`.
pub fn prepare(cargo: &mut Command, arguments: &[OsString]) -> Result<()> {
    let subcommand = arguments
        .first()
        .and_then(|it| it.to_str())
        .unwrap_or_default();
    if OFFLINE.contains(&subcommand) {
        return Ok(());
    }
    let prefix = toolchain::provide("rust", NEWER)?.prefix;
    let newer = || {
        let mut command = Command::new(format!("{prefix}/bin/cargo"));
        command.env("RUSTC", format!("{prefix}/bin/rustc"));
        command.env("CARGO_REGISTRIES_CRATES_IO_PROTOCOL", "sparse");
        command
    };
    if FOR_THE_NEWER.contains(&subcommand) {
        return exec(newer().args(arguments));
    }
    // If the manifest is missing or broken, that is for the job's own Cargo to say.
    let locate = ["locate-project", "--workspace", "--message-format=plain"];
    let Ok(manifest) = output(newer().args(locate)) else {
        return Ok(());
    };
    let home = format!("{SCRATCH}/old-cargo");
    // Whether the lockfile is up to date is for that one to judge, too.
    let lockfile = Path::new(&manifest).with_file_name("Cargo.lock");
    let locked = fs::read(&lockfile).ok();
    let vendor = [
        "vendor",
        "--respect-source-config",
        &format!("{home}/crates"),
    ];
    let settings = output(newer().args(vendor));
    match locked {
        Some(content) => fs::write(&lockfile, content).context("restore the lockfile")?,
        None => drop(fs::remove_file(&lockfile)),
    }
    write(format!("{home}/config"), settings?)?;
    cargo.env("CARGO_HOME", home);
    cargo.env("CARGO_INSTALL_ROOT", format!("{HOME}/.cargo"));
    Ok(())
}
