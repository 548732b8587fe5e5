//! Turns a container image's archive into a guest image.
//!
//! ```text
//! archive ─▶ members ─▶ catalogue ─▶ layer, layer, … ─▶ fit ─▶ mkfs.erofs
//! ```
//!
//! The archive is hostile. None of its code runs, [`root`] confines its paths, and [`budget`] its
//! size. An [`exported`] image needs none of these steps.

mod budget;
mod catalogue;
pub mod exported;
mod fit;
mod layer;
mod members;
mod root;
mod stream;
#[cfg(test)]
mod tests;

pub use stream::Hashing;

use crate::script;
use budget::Budget;
use healhost_base::{Context, Error, HEADROOM_MIB, LockedDir, Result, Store};
use healhost_sandbox_host::image::{ImageFiles, Manifest};
use healhost_sandbox_host::program;
use members::Members;
use root::Root;
use std::fmt::Display;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

/// The most that the archive's members and its layers' files may take together.
const MAX_MIB: u64 = 64 << 10;

struct Unpacked {
    env: fit::Env,
    /// The digests of the container image and its layers, in the form of a package list.
    origin: String,
}

/// Works in `claim`, and leaves the artefacts and their manifest in the new directory `out`.
/// The kernel and initramfs are those of `boot`.
pub async fn run(
    name: &str,
    archive: &Path,
    boot: &ImageFiles,
    store: &Store,
    claim: &Arc<LockedDir>,
    out: &Path,
    progress: &(dyn Fn(&str) + Sync),
) -> Result<Manifest> {
    let mut pack = Command::new(program::require("mkfs.erofs", "erofs-utils")?);
    // The tree is there twice while it is packed.
    let mib = MAX_MIB.min(store.free_mib()?.saturating_sub(HEADROOM_MIB) / 2);
    progress("unpacking the layers");
    let wanted = Arc::new(());
    let budget = Budget::new(mib, Arc::downgrade(&wanted));
    let source = archive.to_owned();
    let scratch = claim.clone();
    let work = tokio::task::spawn_blocking(move || unpack(&source, scratch.path(), &budget));
    let unpacked = work.await.context("unpack the archive")?;
    let unpacked = unpacked.map_err(|why| refusal(archive, &why))?;

    progress("packing the root file system");
    fs::create_dir(out).context(format_args!("create {}", out.display()))?;
    pack.args(["--quiet", "--preserve-mtime"])
        .arg(out.join("rootfs"));
    pack.arg(claim.path().join("root"));
    if let Some(complaint) = script::follow(pack, progress)
        .await
        .context("run mkfs.erofs")?
    {
        return Err(complaint).context(format_args!("pack image {name}"));
    }
    for artefact in ["kernel", "initramfs"] {
        let linked = fs::hard_link(boot.file(artefact), out.join(artefact));
        linked.context(format_args!("take the default image's {artefact}"))?;
    }
    fs::write(out.join("packages"), unpacked.origin).context("write the image's origin")?;
    progress("writing the manifest");
    Manifest::create(out, name, unpacked.env)
}

/// Leaves the guest's file system in `scratch/root`.
fn unpack(archive: &Path, scratch: &Path, budget: &Budget) -> io::Result<Unpacked> {
    let copies = scratch.join("members");
    let container = catalogue::choose(&Members::extract(archive, &copies, budget)?)?;
    let root = Root::create(&scratch.join("root"), budget)?;
    let mut origin = format!("oci:image {}\n", container.id);
    for (layer, place) in container.layers.iter().zip(1..) {
        layer::apply(layer, &root, budget).map_err(at(format_args!("layer {place}")))?;
        origin += &format!("oci:layer {}\n", layer.diff_id);
    }
    fs::remove_dir_all(copies)?;
    let env = fit::fit(&root, &container.env)?;
    Ok(Unpacked { env, origin })
}

pub fn require_digest(archive: &Path, expected: Option<&str>, found: &str) -> Result<()> {
    match expected.filter(|expected| !expected.eq_ignore_ascii_case(found)) {
        None => Ok(()),
        Some(expected) => Err(Error::InvalidInput(format!(
            "cannot import {archive:?}: its SHA-256 is {found}, not {expected}; copy it again"
        ))),
    }
}

fn refusal(archive: &Path, why: &io::Error) -> Error {
    let text = format!("cannot import {archive:?}: {why}");
    match why.kind() {
        ErrorKind::StorageFull => Error::Internal(text),
        _ => Error::InvalidInput(text),
    }
}

fn invalid(why: impl Into<String>) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, why.into())
}

/// Says where in the archive an error arose.
fn at(place: impl Display) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{place}: {error}"))
}
