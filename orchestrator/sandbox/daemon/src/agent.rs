//! The guest's programs, packed for the initramfs.
//!
//! They are not part of an image, so an image serves every later healhost. They bring the host's
//! loader and libraries along, so they run whatever libc the image has.

use healhost_base::{Context, Error, Result, sha256};
use healhost_protocol::layout::{AGENT, AGENT_BIN, DETECT, JOB};
use healhost_sandbox_host::initramfs::Archive;
use healhost_sandbox_host::program;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

pub const INIT: &str = "healhost-init";
pub const FIXER: &str = "healhost-fixer";
const LOADER: &str = "ld.so";

#[derive(Debug)]
pub struct Agent {
    pub archive: Vec<u8>,
    pub digest: String,
    is_dynamic: bool,
}

impl Agent {
    pub fn pack(directory: &Path) -> Result<Self> {
        let mut files = BTreeMap::new();
        for name in [INIT, FIXER] {
            let path = directory.join(name);
            if !path.is_file() {
                return Err(Error::InvalidInput(format!(
                    "{} is missing; install it beside healhost",
                    path.display()
                )));
            }
            // ldd fails on a static program, which needs nothing.
            let listing = program::output(Command::new("ldd").arg(&path), "");
            files.extend(libraries(&listing.unwrap_or_default()));
            files.insert(name.to_owned(), path);
        }
        let archive = archive(&files).context("pack the guest agent")?;
        Ok(Self {
            digest: sha256(&archive),
            archive,
            is_dynamic: files.contains_key(LOADER),
        })
    }

    /// The command that starts one of the programs in a guest.
    pub fn command(&self, name: &str) -> Vec<String> {
        command(name, self.is_dynamic)
    }
}

fn command(name: &str, is_dynamic: bool) -> Vec<String> {
    let mut argv = Vec::new();
    if is_dynamic {
        argv.push(format!("{AGENT}/{LOADER}"));
        argv.extend(["--library-path".to_owned(), AGENT.to_owned()]);
    }
    argv.push(format!("{AGENT}/{name}"));
    argv
}

/// Reads ldd's `name => path (address)` lines. The loader's line has a path alone.
fn libraries(listing: &str) -> impl Iterator<Item = (String, PathBuf)> {
    listing.lines().filter_map(|line| {
        let (library, _address) = line.trim().rsplit_once(" (")?;
        let (name, path) = library.split_once(" => ").unwrap_or((library, library));
        let name = if name.starts_with('/') { LOADER } else { name };
        path.starts_with('/')
            .then(|| (name.to_owned(), PathBuf::from(path)))
    })
}

fn archive(files: &BTreeMap<String, PathBuf>) -> std::io::Result<Vec<u8>> {
    let mut archive = Archive::default();
    for (end, _) in AGENT.match_indices('/').skip(1) {
        archive.directory(&AGENT[..end])?;
    }
    archive.directory(AGENT)?;
    for (name, path) in files {
        archive.file(&format!("{AGENT}/{name}"), &std::fs::read(path)?)?;
    }
    let fixer = command(FIXER, files.contains_key(LOADER)).join(" ");
    archive.directory(AGENT_BIN)?;
    for (name, command) in [(DETECT, "detect"), (JOB, "job")] {
        // Unlike dash, bash passes on variables with a hyphen in their names, as actions' inputs have.
        let shim = format!(
            "#!/bin/bash
exec {fixer} {command} \"$@\"
"
        );
        archive.file(&format!("{AGENT_BIN}/{name}"), shim.as_bytes())?;
    }
    archive.finish()
}
