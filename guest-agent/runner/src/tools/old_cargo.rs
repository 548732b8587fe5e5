//! Before version 1.68, Cargo can read an index only by cloning all of it with git. So a newer Cargo
//! fetches the entries that the project needs, and the old one clones a repository of just those.

use crate::act::SCRATCH;
use crate::process::{git, output, write};
use crate::toolchain;
use healhost_base::{Context, Result};
use healhost_protocol::layout::HOME;
use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::Command;

/// Its cache has a file for each crate, in which the index's lines are set apart by NULs.
const NEWER: &str = "1.68.2";
/// The commands that read no index.
const OFFLINE: [&str; 4] = ["fmt", "version", "-V", "--version"];

pub fn is_old(version: &str) -> bool {
    let minor = version.split('.').nth(1);
    (minor.and_then(|it| it.parse::<u32>().ok())).is_some_and(|minor| minor < 68)
}

/// Sets the old `cargo` up to run with `arguments`.
pub fn prepare(cargo: &mut Command, arguments: &[OsString]) -> Result<()> {
    if arguments
        .first()
        .is_none_or(|first| OFFLINE.iter().any(|it| first == it))
    {
        return Ok(());
    }
    let prefix = toolchain::provide("rust", NEWER)?.prefix;
    // For the locked versions, then the newest. A failure is for the job's own Cargo to report.
    for scope in [Some("--workspace"), None] {
        let mut newer = Command::new(format!("{prefix}/bin/cargo"));
        newer.env("RUSTC", format!("{prefix}/bin/rustc"));
        newer.env("CARGO_REGISTRIES_CRATES_IO_PROTOCOL", "sparse");
        let _ = output(newer.args(["update", "--dry-run"]).args(scope));
    }
    let home = format!("{SCRATCH}/old-cargo");
    let index = Path::new(&home).join("index");
    let caches = Path::new(HOME).join(".cargo/registry/index").read_dir();
    let mut caches = caches.into_iter().flatten().flatten().map(|it| it.path());
    let Some(cache) = caches.find(|cache| cache.join("config.json").exists()) else {
        return Ok(());
    };
    let settings = fs::read(cache.join("config.json")).context("read Cargo's cache")?;
    write(index.join("config.json"), settings)?;
    copy_entries(&cache.join(".cache"), &index)?;
    git(&index, &["init", "--quiet", "--initial-branch=master"])?;
    git(&index, &["add", "--all"])?;
    let author = [
        "-c",
        "user.name=healhost",
        "-c",
        "user.email=healhost@localhost",
    ];
    git(
        &index,
        &[&author[..], &["commit", "--allow-empty", "-qm", "Index"]].concat(),
    )?;
    let settings = format!(
        "[source.crates-io]\nreplace-with = 'part'\n[source.part]\nregistry = 'file://{home}/index'\n"
    );
    write(format!("{home}/config"), settings)?;
    cargo.env("CARGO_HOME", home);
    cargo.env("CARGO_INSTALL_ROOT", format!("{HOME}/.cargo"));
    Ok(())
}

fn copy_entries(from: &Path, to: &Path) -> Result<()> {
    if from.is_file() {
        let cached = fs::read(from).context("read Cargo's cache")?;
        let lines = cached
            .split(|byte| *byte == 0)
            .filter(|it| it.starts_with(b"{"));
        return write(to, lines.collect::<Vec<_>>().join(&b'\n'));
    }
    let mut entries = from.read_dir().into_iter().flatten().flatten();
    entries.try_for_each(|entry| copy_entries(&entry.path(), &to.join(entry.file_name())))
}
