//! The last kernel that was compiled. Its caller holds the kernel's claim, so it needs no lock.
//!
//! The file is named `KEY.SHA256`, so one rename stores the kernel and the means to check it.

use healhost_base::fs::freeze;
use healhost_base::{Context, Result, Store, sha256_of_file};
use std::path::{Path, PathBuf};
use std::{fs, io};

pub struct Cache {
    directory: PathBuf,
}

impl Cache {
    pub fn open(store: &Store) -> Result<Self> {
        let directory = store.directory("kernels")?;
        Ok(Self { directory })
    }

    /// A damaged kernel is not found: an image's manifest would pin the damage.
    pub fn find(&self, key: &str) -> Result<Option<PathBuf>> {
        let is_whole = |file: &PathBuf| self.place(key, file).is_ok_and(|place| place == *file);
        Ok(self.files()?.into_iter().find(is_whole))
    }

    /// Moves `kernel` in, and removes the older ones. Their images have copies.
    pub fn keep(&self, key: &str, kernel: &Path) -> Result<PathBuf> {
        let place = self.place(key, kernel).context("hash the kernel")?;
        freeze(kernel, 0o444)?;
        fs::rename(kernel, &place).context(format_args!("store {}", place.display()))?;
        for older in self.files()?.iter().filter(|file| **file != place) {
            // One that stays only takes room.
            let _ = fs::remove_file(older);
        }
        Ok(place)
    }

    fn place(&self, key: &str, kernel: &Path) -> io::Result<PathBuf> {
        let sha256 = sha256_of_file(kernel)?;
        Ok(self.directory.join(format!("{key}.{sha256}")))
    }

    fn files(&self) -> Result<Vec<PathBuf>> {
        fs::read_dir(&self.directory)
            .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
            .context(format_args!("list {}", self.directory.display()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keep(root: &Path, key: &str) -> (Cache, PathBuf) {
        let cache = Cache::open(&Store::open(root).unwrap()).unwrap();
        fs::write(root.join("new"), "ELF").unwrap();
        let kept = cache.keep(key, &root.join("new")).unwrap();
        (cache, kept)
    }

    #[test]
    #[ignore = "needs root"]
    fn only_the_last_kernel_is_kept_and_only_its_key_finds_it() {
        let root = tempfile::tempdir().unwrap();
        keep(root.path(), "old");
        let (cache, kept) = keep(root.path(), "new");
        assert_eq!(cache.find("old").unwrap(), None);
        assert_eq!(cache.find("new").unwrap().as_ref(), Some(&kept));
        assert_eq!(cache.files().unwrap(), [kept]);
    }

    #[test]
    #[ignore = "needs root"]
    fn a_damaged_kernel_is_not_found_until_it_is_compiled_again() {
        let root = tempfile::tempdir().unwrap();
        let (cache, kept) = keep(root.path(), "key");
        fs::write(&kept, "EL").unwrap();
        assert_eq!(cache.find("key").unwrap(), None);
        keep(root.path(), "key");
        assert_eq!(cache.find("key").unwrap(), Some(kept));
    }
}
