//! Reads an archive that `image export` wrote, or that claims so.
//!
//! It holds a manifest, then each artefact once, as a regular file. No name in it meets the file
//! system, and nothing is stored beyond the sizes that the manifest declared.

use super::budget::Budget;
use super::stream::{Entry, Hashing, each_entry};
use super::{MAX_MIB, invalid, refusal};
use healhost_base::{Context, HEADROOM_MIB, LockedDir, Result, Store};
use healhost_sandbox_host::image::{ARTEFACTS, BOOT_FILE_MIB, Manifest};
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::path::Path;
use std::sync::Arc;

/// The first member's name, by which such an archive is known.
pub const MANIFEST: &str = "healhost-image.json";
const MAX_MANIFEST: u64 = 256 << 10;

/// Whether the archive's first member is an exported image's.
pub fn is_exported(archive: &Path) -> Result<bool> {
    let mut verdict = None;
    let read = each_entry(archive, |name, _| {
        verdict = Some(name == Path::new(MANIFEST));
        Err(ErrorKind::Interrupted.into())
    });
    let why = || read.err().unwrap_or_else(|| invalid("it is empty"));
    verdict.ok_or_else(|| refusal(archive, &why()))
}

/// Leaves the artefacts and their manifest in the new directory `out`, which is in `claim`.
pub async fn run(
    name: &str,
    archive: &Path,
    sha256: Option<&str>,
    store: &Store,
    claim: &Arc<LockedDir>,
    out: &Path,
) -> Result<Manifest> {
    let room_mib = store.free_mib()?.saturating_sub(HEADROOM_MIB);
    let wanted = Arc::new(());
    let budget = Budget::new(MAX_MIB, Arc::downgrade(&wanted));
    let source = archive.to_owned();
    let target = out.to_owned();
    let claim = claim.clone();
    let work = tokio::task::spawn_blocking(move || {
        let _held = claim;
        unpack(&source, &target, room_mib, &budget)
    });
    let unpacked = work.await.context("unpack the archive")?;
    let (mut manifest, found) = unpacked.map_err(|why| refusal(archive, &why))?;
    super::require_digest(archive, sha256, found.trim_start_matches("sha256:"))?;
    manifest.name = name.to_owned();
    manifest.store(out).and(Ok(manifest))
}

/// Returns the manifest, and the digest of the very bytes that were unpacked.
pub(super) fn unpack(
    archive: &Path,
    out: &Path,
    room_mib: u64,
    budget: &Budget,
) -> io::Result<(Manifest, String)> {
    fs::create_dir(out)?;
    let mut manifest = None;
    let mut missing = ARTEFACTS.to_vec();
    let digest = each_entry(archive, |name, entry| {
        if !entry.header().entry_type().is_file() {
            return Err(invalid("it is not a regular file"));
        }
        let Some(manifest) = &manifest else {
            manifest = Some(read_manifest(entry, room_mib)?);
            return Ok(());
        };
        let place = missing.iter().position(|one| name == Path::new(one));
        let place = place.ok_or_else(|| invalid("it is there twice, or is no part of an image"))?;
        copy(manifest, missing.remove(place), entry, out, budget)
    })?;
    match (manifest, missing.first()) {
        (Some(manifest), None) => Ok((manifest, digest)),
        (_, lacking) => Err(invalid(format!(
            "it ends before its {}; copy it again",
            lacking.unwrap_or(&MANIFEST)
        ))),
    }
}

fn read_manifest(entry: &mut Entry, room_mib: u64) -> io::Result<Manifest> {
    if entry.size() > MAX_MANIFEST {
        return Err(invalid("it is over 256 KiB long"));
    }
    let mut json = Vec::new();
    entry.read_to_end(&mut json)?;
    let manifest = Manifest::parse(&json).map_err(|why| invalid(why.to_string()))?;
    if !manifest.artefacts.keys().eq(ARTEFACTS) {
        let names = ARTEFACTS.join(", ");
        return Err(invalid(format!("its artefacts must be {names}")));
    }
    for (name, artefact) in &manifest.artefacts {
        let most = if name == "rootfs" {
            MAX_MIB
        } else {
            BOOT_FILE_MIB
        };
        if artefact.bytes > most << 20 {
            return Err(invalid(format!("its {name} is over {most} MiB long")));
        }
    }
    for (name, value) in &manifest.env {
        if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
            return Err(invalid(format!("{name:?} is no environment variable")));
        }
    }
    let needed = manifest.bytes().div_ceil(1 << 20);
    if needed > room_mib {
        let why = format!("the image needs {needed} MiB, but only {room_mib} MiB can be spared");
        return Err(io::Error::new(ErrorKind::StorageFull, why));
    }
    Ok(manifest)
}

fn copy(
    manifest: &Manifest,
    name: &'static str,
    entry: &mut Entry,
    out: &Path,
    budget: &Budget,
) -> io::Result<()> {
    let pin = &manifest.artefacts[name];
    if entry.size() != pin.bytes {
        return Err(invalid("its size is not the one in the manifest"));
    }
    let mut file = BufWriter::with_capacity(1 << 20, File::create_new(out.join(name))?);
    let mut content = Hashing::new(entry);
    let mut left = pin.bytes;
    while left > 0 {
        budget.proceed()?;
        match io::copy(&mut content.by_ref().take(left.min(16 << 20)), &mut file)? {
            0 => return Err(invalid("it is cut short; copy the archive again")),
            copied => left -= copied,
        }
    }
    if content.hex() != pin.sha256 {
        return Err(invalid("it does not match the SHA-256 in the manifest"));
    }
    file.flush()
}
