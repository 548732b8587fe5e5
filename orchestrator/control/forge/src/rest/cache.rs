//! The cache on disk, which processes share: a file for each key, starting with a checksum.
//! It only saves requests, so an entry that cannot be read or written is ignored.

use healhost_base::sha256;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

/// Entries hold only the fields that are read, so raise this when a cached struct gains one.
const FORMAT: u32 = 5;
const MAX_BYTES: u64 = 128 << 20;
/// Each file counts as at least this large, which also bounds the number of entries.
const BLOCK: u64 = 4096;

pub struct Cache {
    directory: Option<PathBuf>,
    /// The server and the account, so that no other shares its entries.
    identity: String,
    may_write: bool,
    max_bytes: u64,
    /// Bytes written since the last sweep.
    unswept: AtomicU64,
}

impl Cache {
    pub fn new(directory: Option<&Path>, identity: &str, may_write: bool) -> Self {
        Self {
            directory: directory.map(Path::to_owned),
            identity: identity.to_owned(),
            may_write,
            max_bytes: MAX_BYTES,
            // A process may write very little, so each one's first write sweeps.
            unswept: MAX_BYTES.into(),
        }
    }

    fn name(&self, key: &str) -> String {
        sha256(format!("{FORMAT} {} {key}", self.identity).as_bytes())
    }

    fn max_entry(&self) -> u64 {
        self.max_bytes / 16
    }

    pub fn load<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        let file = File::open(self.directory.as_ref()?.join(self.name(key))).ok()?;
        let mut text = String::new();
        (&file)
            .take(self.max_entry())
            .read_to_string(&mut text)
            .ok()?;
        let (checksum, json) = text.split_once('\n')?;
        if checksum != sha256(json.as_bytes()) {
            return None;
        } else if self.may_write {
            let _ = file.set_modified(SystemTime::now());
        }
        serde_json::from_str(json).ok()
    }

    /// Stores nothing that holds one of `secrets`.
    pub fn store(&self, key: &str, value: &impl Serialize, secrets: &[String]) {
        let directory = self.directory.as_ref().filter(|_| self.may_write);
        let Some((directory, json)) = directory.zip(serde_json::to_string(value).ok()) else {
            return;
        };
        let text = format!("{}\n{json}", sha256(json.as_bytes()));
        let size = (text.len() as u64).max(BLOCK);
        if size > self.max_entry() || secrets.iter().any(|secret| json.contains(secret)) {
            return;
        }
        let _ = write(directory, &self.name(key), &text);
        if self.unswept.fetch_add(size, Ordering::Relaxed) + size > self.max_entry() {
            self.unswept.store(0, Ordering::Relaxed);
            let _ = self.sweep(directory);
        }
    }

    /// Removes the least recently used entries. A crash's temporary files go the same way.
    fn sweep(&self, directory: &Path) -> io::Result<()> {
        let describe = |entry: fs::DirEntry| {
            let name = entry.file_name().into_string().ok()?;
            let is_ours = name
                .get(..64)
                .is_some_and(healhost_git::command::is_object_id);
            let file = entry.metadata().ok().filter(|_| is_ours)?;
            Some((file.modified().ok()?, file.len().max(BLOCK), entry.path()))
        };
        let entries = fs::read_dir(directory)?.flatten().filter_map(describe);
        let mut entries: Vec<_> = entries.collect();
        entries.sort();
        let mut total = 0;
        for (_, size, path) in entries.iter().rev() {
            total += size;
            // This leaves room for what is written before the next sweep.
            if total > self.max_bytes - self.max_entry() {
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

/// There is no sync, because the checksum detects a file that a power cut damaged.
fn write(directory: &Path, name: &str, text: &str) -> io::Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(directory)?;
    let mut file = tempfile::Builder::new()
        .prefix(name)
        .tempfile_in(directory)?;
    file.write_all(text.as_bytes())?;
    file.persist(directory.join(name))?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cache_stays_bounded_and_keeps_what_is_used() {
        let directory = tempfile::tempdir().unwrap();
        fs::write(directory.path().join("foreign"), "").unwrap();
        let mut cache = Cache::new(Some(directory.path()), "", true);
        cache.max_bytes = 64 * BLOCK;
        cache.store("used", &true, &[]);
        for number in 0..200 {
            cache.store(&number.to_string(), &number, &[]);
            assert_eq!(cache.load("used"), Some(true));
            assert!(fs::read_dir(directory.path()).unwrap().count() <= 65);
        }
        assert_eq!(cache.load::<u32>("0"), None);
        assert!(directory.path().join("foreign").exists());
    }

    #[test]
    fn a_reader_sees_whole_entries_while_others_write() {
        let directory = tempfile::tempdir().unwrap();
        let cache = || Cache::new(Some(directory.path()), "", true);
        std::thread::scope(|scope| {
            for letter in ["a", "b", "c"] {
                scope.spawn(move || {
                    for _ in 0..100 {
                        cache().store("key", &letter.repeat(20_000), &[]);
                        assert_eq!(cache().load::<String>("key").unwrap().len(), 20_000);
                    }
                });
            }
        });
    }
}
