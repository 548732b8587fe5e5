//! Puts the checkout's untracked files back as setup left them.
//!
//! Small ones are copied to memory and restored. Large trees, such as `node_modules`, are spared:
//! neither walked nor cleaned, which would cost more than the check.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use crate::error::Error;

/// The most that is copied of one untracked file or directory.
const MAX_ENTRIES: usize = 500;
const MAX_BYTES: u64 = 8 << 20;
/// The most that is copied of them all.
const MAX_TOTAL_BYTES: u64 = 64 << 20;

enum Saved {
    Directory,
    Link(PathBuf),
    File(Vec<u8>, Metadata),
}

/// The untracked files that were there at the start. All paths are absolute.
#[derive(Default)]
pub struct Untracked {
    saved: BTreeMap<PathBuf, Saved>,
    spared: BTreeSet<PathBuf>,
    /// The directories that lead to those.
    parents: BTreeSet<PathBuf>,
}

impl Untracked {
    pub fn record(paths: impl Iterator<Item = PathBuf>) -> Untracked {
        let mut untracked = Untracked::default();
        let mut room = MAX_TOTAL_BYTES;
        for path in paths {
            let small = walk(&path, MAX_ENTRIES).ok().and_then(|entries| {
                let bytes: u64 = entries.iter().map(|(_, metadata)| metadata.len()).sum();
                (bytes <= room.min(MAX_BYTES)).then_some((entries, bytes))
            });
            match small.and_then(|(entries, bytes)| untracked.save(entries).ok().map(|()| bytes)) {
                Some(bytes) => room -= bytes,
                None => untracked.spare(&path),
            }
        }
        untracked
    }

    /// Leaves `path` and all below it alone.
    pub fn spare(&mut self, path: &Path) {
        self.note_parents(path);
        self.spared.insert(path.to_owned());
    }

    /// Copies whatever spared files git would destroy by checking out a file at `path`.
    pub fn make_way(&mut self, path: &Path) -> Result<(), Error> {
        let below = self.spared.iter().filter(|spared| spared.starts_with(path));
        let mut threatened: BTreeSet<PathBuf> = below.cloned().collect();
        threatened.extend(self.is_spared(path).then(|| path.to_owned()));
        for path in threatened.iter().filter(|p| p.symlink_metadata().is_ok()) {
            walk(path, usize::MAX)
                .and_then(|entries| self.save(entries))
                .map_err(Error::file("copy", path))?;
        }
        Ok(())
    }

    /// Removes an untracked path, except for what was there at the start.
    pub fn sweep(&self, path: &Path) -> io::Result<()> {
        if self.is_spared(path) {
            return Ok(());
        }
        if !self.saved.contains_key(path) && !self.parents.contains(path) {
            return remove(path);
        }
        if path.symlink_metadata()?.is_dir() {
            fs::read_dir(path)?.try_for_each(|entry| self.sweep(&entry?.path()))
        } else if self.saved.contains_key(path) {
            Ok(())
        } else {
            remove(path)
        }
    }

    /// Rewrites the copies that have changed, unless one of the `tracked` files has their place.
    pub fn restore(&self, tracked: &BTreeSet<PathBuf>) -> Result<(), Error> {
        let directories: BTreeSet<&Path> = tracked.iter().flat_map(|p| p.ancestors()).collect();
        for (path, saved) in &self.saved {
            let taken = directories.contains(path.as_path())
                || path.ancestors().any(|above| tracked.contains(above));
            if !taken {
                saved.restore(path).map_err(Error::file("restore", path))?;
            }
        }
        Ok(())
    }

    fn is_spared(&self, path: &Path) -> bool {
        path.ancestors().any(|above| self.spared.contains(above))
    }

    fn note_parents(&mut self, path: &Path) {
        self.parents
            .extend(path.ancestors().skip(1).map(Path::to_owned));
    }

    fn save(&mut self, entries: Vec<(PathBuf, Metadata)>) -> io::Result<()> {
        for (path, metadata) in entries {
            let saved = if metadata.is_dir() {
                Saved::Directory
            } else if metadata.is_symlink() {
                Saved::Link(fs::read_link(&path)?)
            } else if metadata.is_file() {
                Saved::File(fs::read(&path)?, metadata)
            } else {
                self.spare(&path);
                continue;
            };
            self.note_parents(&path);
            self.saved.entry(path).or_insert(saved);
        }
        Ok(())
    }
}

impl Saved {
    fn restore(&self, path: &Path) -> io::Result<()> {
        match path.symlink_metadata() {
            Ok(now) if self.is_intact(path, &now) => return Ok(()),
            Ok(_) => remove(path)?,
            Err(_) => path.parent().map_or(Ok(()), fs::create_dir_all)?,
        }
        match self {
            Saved::Directory => fs::create_dir(path),
            Saved::Link(target) => symlink(target, path),
            Saved::File(content, metadata) => {
                let mut file = File::create(path)?;
                file.write_all(content)?;
                file.set_permissions(metadata.permissions())?;
                // A build product must not look newer than the sources that have changed since.
                file.set_modified(metadata.modified()?)
            }
        }
    }

    fn is_intact(&self, path: &Path, now: &Metadata) -> bool {
        let stamp = |m: &Metadata| (m.len(), m.permissions(), m.modified().ok());
        match self {
            Saved::Directory => now.is_dir(),
            Saved::Link(target) => fs::read_link(path).is_ok_and(|now| now == *target),
            Saved::File(_, then) => stamp(then) == stamp(now),
        }
    }
}

/// Lists `top` and all below it without following links, and fails beyond `limit` entries.
fn walk(top: &Path, limit: usize) -> io::Result<Vec<(PathBuf, Metadata)>> {
    let mut entries = Vec::new();
    let mut pending = vec![top.to_owned()];
    while let Some(path) = pending.pop() {
        let metadata = path.symlink_metadata()?;
        if metadata.is_dir() {
            for entry in fs::read_dir(&path)? {
                pending.push(entry?.path());
            }
        }
        entries.push((path, metadata));
        if entries.len() + pending.len() > limit {
            return Err(io::ErrorKind::QuotaExceeded.into());
        }
    }
    Ok(entries)
}

fn remove(path: &Path) -> io::Result<()> {
    if !path.symlink_metadata()?.is_dir() {
        return fs::remove_file(path);
    }
    // Tests and module caches leave directories that even their owner cannot write to.
    fs::set_permissions(path, Permissions::from_mode(0o700))?;
    fs::read_dir(path)?.try_for_each(|entry| remove(&entry?.path()))?;
    fs::remove_dir(path)
}
