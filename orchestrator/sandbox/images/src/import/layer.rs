//! Lays one layer over the tree.

use super::budget::Budget;
use super::catalogue::Layer;
use super::invalid;
use super::root::{Root, plain, remove};
use super::stream::{Entry, each_entry};
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, lchown, symlink};
use std::path::{Component, Path};
use std::time::{Duration, SystemTime};
use tar::EntryType;

const WHITEOUT: &[u8] = b".wh.";
/// Follows the prefix in the name that hides all of a directory's older content.
const OPAQUE: &[u8] = b".wh..opq";
/// All but set-user-id and set-group-id, which a guest's mounts ignore.
const KEPT_MODE: u32 = 0o1777;

/// A whiteout hides only what older layers hold, wherever it stands in its own. So a first pass
/// applies the whiteouts, and a second adds the files.
pub fn apply(layer: &Layer, root: &Root, budget: &Budget) -> io::Result<()> {
    let digest = each_entry(&layer.file, |path, entry| {
        budget.charge_file(entry.size())?;
        if path.components().any(|part| part == Component::ParentDir) {
            return Err(invalid("a layer's path cannot hold `..`"));
        }
        let name = path.file_name().unwrap_or_default().as_bytes();
        name.strip_prefix(WHITEOUT)
            .map_or(Ok(()), |hidden| hide(root, path, hidden))
    })?;
    if digest != layer.diff_id {
        return Err(invalid(
            "it does not match the digest in the image's configuration",
        ));
    }
    let is_marker = |part: &OsStr| part.as_bytes().starts_with(WHITEOUT);
    each_entry(&layer.file, |path, entry| {
        budget.proceed()?;
        if path.file_name().is_none() || path.iter().any(is_marker) {
            Ok(())
        } else {
            add(root, path, entry)
        }
    })?;
    Ok(())
}

/// No link is followed: a layer that makes a directory of an older link must not empty its target.
fn hide(root: &Root, marker: &Path, hidden: &[u8]) -> io::Result<()> {
    let hidden = plain(OsStr::from_bytes(hidden))?;
    let Some(marker) = root.find_literally(marker)? else {
        return Ok(());
    };
    if hidden.as_bytes() != OPAQUE {
        return remove(&marker.path().with_file_name(hidden));
    }
    fs::read_dir(marker.path().with_file_name(""))?.try_for_each(|older| remove(&older?.path()))
}

fn add(root: &Root, path: &Path, entry: &mut Entry) -> io::Result<()> {
    let header = entry.header().clone();
    let target = entry.link_name()?.unwrap_or_default().into_owned();
    if header.entry_type().is_pax_global_extensions() {
        return Ok(());
    }
    let place = root.make_way(path)?;
    match header.entry_type() {
        EntryType::Directory if place.is_directory() => {}
        EntryType::Directory => remove(place.path()).and_then(|()| root.make_directory(&place))?,
        EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
            let mut file = place.replace()?;
            io::copy(entry, &mut file)?;
            // Python throws away bytecode whose source has another modification time.
            let age = Duration::from_secs(header.mtime().unwrap_or_default());
            let modified = SystemTime::UNIX_EPOCH.checked_add(age);
            file.set_modified(modified.unwrap_or(SystemTime::UNIX_EPOCH))?;
        }
        EntryType::Symlink => remove(place.path()).and_then(|()| symlink(target, place.path()))?,
        EntryType::Link => {
            let original = root.find(&target)?;
            remove(place.path())?;
            return fs::hard_link(original.path(), place.path());
        }
        // Devices and pipes. A guest has a /dev of its own.
        _ => return remove(place.path()),
    }
    // Some writers leave these fields blank for root.
    let id = |field: io::Result<u64>| u32::try_from(field.unwrap_or_default()).ok();
    lchown(place.path(), id(header.uid()), id(header.gid()))?;
    if header.entry_type().is_symlink() {
        return Ok(());
    }
    fs::set_permissions(
        place.path(),
        Permissions::from_mode(header.mode()? & KEPT_MODE),
    )
}
