//! Keeps the caches of a state directory within a size.

use crate::fs::{lock, remove_tree};
use crate::{Context, Result, Store, random_id};
use serde::Serialize;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;

pub const BASELINES: &str = "baselines";

/// What [`Store::shrink`] did. `gc --json` prints it.
#[derive(Debug, Default, Serialize, serde::Deserialize)]
pub struct Shrunk {
    /// Relative to the state directory.
    pub removed: Vec<String>,
    pub freed_bytes: u64,
    pub kept_bytes: u64,
    /// The part of what was kept that running commands use.
    pub in_use_bytes: u64,
}

struct Entry {
    used_at: SystemTime,
    path: String,
    bytes: u64,
    is_in_use: bool,
}

impl Store {
    /// Keeps [`Store::shrink`] out of the cache `name`, for as long as the file is open.
    pub fn use_cache(&self, name: &str) -> Result<File> {
        mark_in_use(&self.directory(name)?).context(format_args!("lock the {name}"))
    }

    /// Removes baselines, and entries of the cache `other`, until at most `max_bytes` remain or
    /// all that remain are in use. The least recently used go first.
    pub fn shrink(&self, other: Option<&str>, max_bytes: u64, is_dry_run: bool) -> Result<Shrunk> {
        // It makes no directory, since the disk may be full.
        let id = random_id()?;
        let mut bins = Vec::new();
        let baselines = self.root().join(BASELINES);
        let mut shrink = || -> io::Result<Shrunk> {
            let mut entries = Vec::new();
            let mut locks = Vec::new();
            if baselines.exists() {
                locks.push(lock(&baselines)?);
                entries = self::entries(&baselines, BASELINES, false)?;
            }
            if let Some(name) = other.filter(|name| self.root().join(name).exists()) {
                let others = self.root().join(name);
                let users = File::open(&others)?;
                entries.extend(self::entries(&others, name, users.try_lock().is_err())?);
                locks.push(users);
            }
            entries.sort_by_key(|entry| entry.used_at);
            let mut shrunk = Shrunk {
                kept_bytes: entries.iter().map(|entry| entry.bytes).sum(),
                ..Shrunk::default()
            };
            for (number, entry) in entries.into_iter().enumerate() {
                if entry.is_in_use {
                    shrunk.in_use_bytes += entry.bytes;
                } else if shrunk.kept_bytes > max_bytes {
                    if !is_dry_run {
                        // A claim with no lock is a leftover, which any start removes.
                        let bin = self.claim_path(&format!("bin-{id}-{number}"));
                        fs::rename(self.root().join(&entry.path), &bin)?;
                        bins.push(bin);
                    }
                    shrunk.kept_bytes -= entry.bytes;
                    shrunk.freed_bytes += entry.bytes;
                    shrunk.removed.push(entry.path);
                }
            }
            Ok(shrunk)
        };
        let shrunk = shrink().context("shrink the caches");
        // The slow part comes after the locks are let go.
        bins.iter().for_each(|bin| drop(remove_tree(bin)));
        shrunk
    }
}

pub fn mark_in_use(directory: &Path) -> io::Result<File> {
    let file = File::open(directory)?;
    file.lock_shared()?;
    Ok(file)
}

pub fn is_in_use(directory: &Path) -> io::Result<bool> {
    Ok(File::open(directory)?.try_lock().is_err())
}

fn entries(cache: &Path, name: &str, are_all_in_use: bool) -> io::Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(cache)? {
        let entry = entry?;
        let metadata = entry.metadata()?;
        if metadata.is_dir() {
            entries.push(Entry {
                used_at: metadata.modified()?,
                path: format!("{name}/{}", entry.file_name().display()),
                bytes: size(&entry.path()),
                is_in_use: are_all_in_use || is_in_use(&entry.path())?,
            });
        }
    }
    Ok(entries)
}

/// The space taken, which for a sparse file is less than its length. Files may go meanwhile.
fn size(path: &Path) -> u64 {
    match path.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => {
            let inside = fs::read_dir(path).into_iter().flatten().flatten();
            metadata.blocks() * 512 + inside.map(|entry| size(&entry.path())).sum::<u64>()
        }
        metadata => metadata.map_or(0, |metadata| metadata.blocks() * 512),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    #[test]
    fn the_least_recently_used_go_first_and_what_is_in_use_stays() {
        let root = tempfile::tempdir().unwrap();
        let store = Store::open(root.path()).unwrap();
        let names = [
            "baselines/busy",
            "mirrors/old",
            "baselines/old",
            "baselines/new",
        ];
        for (second, name) in (0..).zip(names) {
            let directory = store.directory(name).unwrap();
            fs::write(directory.join("file"), vec![1; 1 << 20]).unwrap();
            let used_at = SystemTime::UNIX_EPOCH + Duration::from_secs(second);
            File::open(directory)
                .unwrap()
                .set_modified(used_at)
                .unwrap();
        }
        let _busy = mark_in_use(&root.path().join(names[0])).unwrap();
        let removed = |kib: u64, is_dry| {
            store
                .shrink(Some("mirrors"), kib << 10, is_dry)
                .unwrap()
                .removed
        };
        assert_eq!(removed(2500, true), names[1..3]);

        let heal = store.use_cache("mirrors").unwrap();
        assert_eq!(removed(3500, false), [names[2]]);
        drop(heal);
        assert_eq!(removed(0, false), [names[1], names[3]]);
        assert_eq!(
            names.map(|name| root.path().join(name).exists()),
            [true, false, false, false]
        );
    }
}
