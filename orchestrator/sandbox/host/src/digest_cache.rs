//! The SHA-256 of large files that seldom change, computed once for as long as they do not.
//!
//! A file's times cannot tell: a writer can set its modification time back, and every new hard link
//! moves its change time. So the kernel is asked to report each write.

use healhost_base::sha256_of_file;
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::io::Errno;
use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

/// A failing disk changes a file without a write, so even an unwritten one is read again.
const LIFETIME: Duration = Duration::from_secs(3600);

/// Hashes `path`, unless this process has, and the file has not been written since.
pub fn sha256_once(path: &Path) -> io::Result<String> {
    static CACHE: LazyLock<Option<DigestCache>> = LazyLock::new(|| DigestCache::new(LIFETIME).ok());
    match &*CACHE {
        Some(cache) => cache.sha256(path, sha256_of_file),
        None => sha256_of_file(path),
    }
}

struct DigestCache {
    watcher: OwnedFd,
    lifetime: Duration,
    /// By watch, of which the kernel keeps one for each inode.
    slots: Mutex<HashMap<i32, Arc<Slot>>>,
}

/// One file's digest. Each file has its own lock, so it is read once and blocks no other.
type Slot = Mutex<Option<(String, Instant)>>;

impl DigestCache {
    fn new(lifetime: Duration) -> io::Result<Self> {
        Ok(Self {
            watcher: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?,
            lifetime,
            slots: Mutex::default(),
        })
    }

    fn sha256(
        &self,
        path: &Path,
        hash: impl FnOnce(&Path) -> io::Result<String>,
    ) -> io::Result<String> {
        // Through a descriptor, the file that is watched is the one that is read.
        let file = File::open(path)?;
        let path = format!("/proc/self/fd/{}", file.as_raw_fd());
        // A write through a memory map shows only when the file is closed.
        let writes = WatchFlags::MODIFY | WatchFlags::CLOSE_WRITE;
        let Ok(watch) = inotify::add_watch(&self.watcher, &path, writes) else {
            return hash(path.as_ref());
        };
        let slot = {
            let mut slots = self.slots.lock().unwrap_or_else(PoisonError::into_inner);
            // A digest that is being computed then goes into a slot that nobody will find.
            while rustix::io::read(&self.watcher, &mut [0; 4096]) != Err(Errno::AGAIN) {
                slots.clear();
            }
            slots.entry(watch).or_default().clone()
        };
        let mut known = slot.lock().unwrap_or_else(PoisonError::into_inner);
        match &*known {
            Some((digest, at)) if at.elapsed() < self.lifetime => Ok(digest.clone()),
            _ => Ok(known
                .insert((hash(path.as_ref())?, Instant::now()))
                .0
                .clone()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use healhost_base::sha256;
    use std::fs;
    use std::os::unix::fs::FileExt;

    /// The digest, and whether the file was read for it.
    fn ask(cache: &DigestCache, path: &Path) -> (String, bool) {
        let mut was_read = false;
        let digest = cache.sha256(path, |path| {
            was_read = true;
            sha256_of_file(path)
        });
        (digest.unwrap(), was_read)
    }

    #[test]
    fn a_file_is_read_again_only_after_a_write_even_one_that_hides_its_time() {
        let directory = tempfile::tempdir().unwrap();
        let cache = DigestCache::new(LIFETIME).unwrap();
        let [path, link] = ["file", "link"].map(|name| directory.path().join(name));
        fs::write(&path, "abc").unwrap();
        // A child that another test has forked may hold the written file a moment longer.
        assert!((0..100).any(|_| !ask(&cache, &path).1));
        fs::hard_link(&path, &link).unwrap();
        assert_eq!(ask(&cache, &link), (sha256(b"abc"), false));

        let file = File::options().write(true).open(&path).unwrap();
        let time = file.metadata().unwrap().modified().unwrap();
        file.write_all_at(b"x", 0).unwrap();
        file.set_modified(time).unwrap();
        assert_eq!(ask(&cache, &link), (sha256(b"xbc"), true));

        fs::remove_file(&path).unwrap();
        fs::write(&path, "new").unwrap();
        assert_eq!(ask(&cache, &path), (sha256(b"new"), true));
    }

    #[test]
    fn a_write_while_a_file_is_read_is_not_missed_and_other_files_do_not_wait() {
        let directory = tempfile::tempdir().unwrap();
        let cache = DigestCache::new(LIFETIME).unwrap();
        let [path, other] = ["file", "other"].map(|name| directory.path().join(name));
        for path in [&path, &other] {
            fs::write(path, "old").unwrap();
        }
        let read = cache.sha256(&path, |_| {
            fs::write(&path, "new").unwrap();
            Ok(ask(&cache, &other).0)
        });
        assert_eq!(read.unwrap(), sha256(b"old"));
        assert_eq!(ask(&cache, &path), (sha256(b"new"), true));
    }

    #[test]
    fn a_digest_expires() {
        let cache = DigestCache::new(Duration::ZERO).unwrap();
        let path = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml"));
        assert!(ask(&cache, path).1 && ask(&cache, path).1);
    }
}
