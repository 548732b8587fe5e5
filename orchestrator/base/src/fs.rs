//! Locks, durability and free space.

use crate::{Context, Result};
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::Path;

/// Waits for a directory's lock, which lasts as long as the returned file.
pub fn lock(directory: &Path) -> io::Result<File> {
    let file = File::open(directory)?;
    file.lock().map(|()| file)
}

/// Makes a file, or the names in a directory, outlast a power cut.
pub fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// Gives a finished file to root, with `mode`, and makes it durable.
pub fn freeze(path: &Path, mode: u32) -> Result<()> {
    chown(path, Some(0), Some(0))
        .and_then(|()| fs::set_permissions(path, Permissions::from_mode(mode)))
        .and_then(|()| sync(path))
        .context(format_args!("store {}", path.display()))
}

/// A tree that is already gone is no error.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Volume {
    pub free_bytes: u64,
    pub total_bytes: u64,
}

impl Volume {
    /// The space that is not reserved for root.
    pub fn of(directory: &Path) -> Result<Self> {
        let volume = rustix::fs::statvfs(directory);
        let volume = volume.context(format_args!("measure {}", directory.display()))?;
        Ok(Self {
            free_bytes: volume.f_bavail * volume.f_frsize,
            total_bytes: volume.f_blocks * volume.f_frsize,
        })
    }
}
