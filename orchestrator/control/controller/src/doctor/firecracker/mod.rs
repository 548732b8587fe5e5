//! Installs Firecracker and its jailer from a release archive.
//!
//! The archive is held in memory, so the bytes that were hashed are the bytes that are unpacked.

mod download;
#[cfg(test)]
mod tests;

use flate2::read::GzDecoder;
use healhost_base::{Context, Error, Result, sha256};
use serde::Serialize;
use std::fs::{DirBuilder, File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

pub const URL: &str = "https://github.com/firecracker-microvm/firecracker/releases/download/v1.16.1/firecracker-v1.16.1-x86_64.tgz";
const SHA256: &str = "382a02a869e4d6d5cb14c40577f9545e8458021ea8b0b2d3fc10ec14d9c242e6";
const PROGRAMS: [&str; 2] = ["firecracker", "jailer"];
/// For the archive, and for each program.
const MAX_BYTES: usize = 128 << 20;

pub enum Origin<'a> {
    File(&'a Path),
    Url(&'a str),
}

#[derive(Debug, Serialize)]
pub struct Installed {
    pub version: String,
    /// The archive's digest.
    pub sha256: String,
    /// `healhost`, or `administrator` for a digest from the command line.
    pub pinned_by: &'static str,
    pub programs: Vec<PathBuf>,
}

/// `pin` is the archive's expected SHA-256. Without it, the official release is expected.
pub async fn install(origin: Origin<'_>, pin: Option<&str>, directory: &Path) -> Result<Installed> {
    let archive = match origin {
        Origin::File(path) => (File::open(path).and_then(read_within_limit))
            .map_err(|why| Error::unreadable(path, &why))?,
        Origin::Url(url) => download::fetch(url, MAX_BYTES).await?.into(),
    };
    let expected = pin.unwrap_or(SHA256);
    let found = sha256(&archive);
    if found != expected {
        return Err(Error::InvalidInput(format!(
            "the archive's SHA-256 is {found}, not {expected}, so nothing was installed; get it \
             again from Firecracker's releases, for x86_64"
        )));
    }
    let (version, programs) = unpack(&archive).map_err(|why| {
        Error::InvalidInput(format!("cannot unpack Firecracker's archive: {why}"))
    })?;
    match replace(directory, &programs) {
        Err(why) if why.kind() == ErrorKind::PermissionDenied => Err(Error::InvalidInput(format!(
            "cannot write to {directory:?}: {why}; run this command with sudo"
        ))),
        placed => placed.context(format_args!("install Firecracker in {directory:?}")),
    }?;
    Ok(Installed {
        version,
        pinned_by: if found == SHA256 {
            "healhost"
        } else {
            "administrator"
        },
        sha256: found,
        programs: PROGRAMS.map(|name| directory.join(name)).into(),
    })
}

fn read_within_limit(source: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match source.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)? {
        ..=MAX_BYTES => Ok(bytes),
        _ => Err(io::Error::other(format!(
            "it is over {} MiB long",
            MAX_BYTES >> 20
        ))),
    }
}

/// The version, and the content of each of [`PROGRAMS`].
fn unpack(archive: &[u8]) -> io::Result<(String, [Vec<u8>; 2])> {
    let mut found = [None, None];
    for entry in tar::Archive::new(GzDecoder::new(archive)).entries()? {
        let entry = entry?;
        let path = entry.path()?.to_string_lossy().into_owned();
        let Some((index, version)) = identify(&path) else {
            continue;
        };
        if !entry.header().entry_type().is_file() || found[index].is_some() {
            return Err(io::Error::other(format!(
                "{path:?} is not the one regular file of its kind"
            )));
        }
        found[index] = Some((version.to_owned(), read_within_limit(entry)?));
    }
    match found {
        [Some((version, firecracker)), Some((same, jailer))] if version == same => {
            Ok((version, [firecracker, jailer]))
        }
        _ => Err(io::Error::other(
            "it lacks a firecracker and a jailer of one version, for x86_64",
        )),
    }
}

/// The program and version in `release-VERSION-x86_64/PROGRAM-VERSION-x86_64`.
fn identify(path: &str) -> Option<(usize, &str)> {
    let path = path.trim_start_matches("./").strip_prefix("release-")?;
    let (version, file) = path.split_once("-x86_64/")?;
    let is_it = |program: &&str| file == format!("{program}-{version}-x86_64");
    Some((PROGRAMS.iter().position(is_it)?, version))
}

/// Both are written before either is renamed, so a full disk leaves the old pair. A running VMM
/// keeps the file that it has.
fn replace(directory: &Path, programs: &[Vec<u8>; 2]) -> io::Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o755)
        .create(directory)?;
    // Two installations at once could leave one program of each.
    let lock = File::open(directory)?;
    lock.lock()?;
    let mut drafts = Vec::new();
    for (name, content) in PROGRAMS.into_iter().zip(programs) {
        let target = directory.join(name);
        if target.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            return Err(io::Error::other(format!("{name} is a directory there")));
        }
        let mut draft = tempfile::Builder::new()
            .prefix(".healhost-")
            .tempfile_in(directory)?;
        draft.write_all(content)?;
        draft
            .as_file()
            .set_permissions(Permissions::from_mode(0o755))?;
        draft.as_file().sync_all()?;
        // A program that is still open for writing cannot be started.
        drafts.push((draft.into_temp_path(), target));
    }
    for (draft, target) in drafts {
        draft.persist(target)?;
    }
    lock.sync_all()
}
