//! The lock that lets one process at a time write to a mirror.

use healhost_base::{Context, Result};
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// A killed git leaves lock files that would block every later fetch, and half-written packs. They
/// are removed when this lock is taken and released, since no other git is writing then.
pub struct WriteLock {
    pub file: File,
    mirror: PathBuf,
}

impl WriteLock {
    pub async fn take(mirror: &Path) -> Result<Self> {
        let lock = fs::create_dir_all(mirror).and_then(|()| File::open(mirror));
        let lock = lock.context("create the mirror")?;
        loop {
            match lock.try_lock() {
                Err(TryLockError::WouldBlock) => {
                    tokio::time::sleep(Duration::from_millis(50)).await
                }
                locked => break locked.context("lock the mirror")?,
            }
        }
        tidy(mirror, false).context("tidy the mirror")?;
        remove_emptied(mirror).context("tidy the mirror")?;
        let mirror = mirror.to_owned();
        Ok(Self { file: lock, mirror })
    }
}

impl Drop for WriteLock {
    fn drop(&mut self) {
        // Whatever remains is removed when the lock is next taken.
        let _ = tidy(&self.mirror, false);
    }
}

/// Git never syncs these two, so a power cut can empty them. `git init` makes only missing ones.
fn remove_emptied(mirror: &Path) -> io::Result<()> {
    let files = ["config", "HEAD"].map(|name| mirror.join(name));
    let is_empty = |file: &PathBuf| file.metadata().is_ok_and(|it| it.len() == 0);
    if files.iter().any(is_empty) {
        let mut present = files.iter().rev().filter(|file| file.exists());
        present.try_for_each(fs::remove_file)?;
    }
    Ok(())
}

/// A branch may be called `tmp_x`, so that prefix counts only among the objects.
fn tidy(directory: &Path, in_objects: bool) -> io::Result<()> {
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let name = entry.file_name().into_encoded_bytes();
        if entry.file_type()?.is_dir() {
            let is_objects = name == b"objects" && directory.join("refs").is_dir();
            tidy(&entry.path(), in_objects || is_objects)?;
        } else if name.ends_with(b".lock") || (in_objects && name.starts_with(b"tmp_")) {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Git;

    #[tokio::test]
    async fn a_mirror_whose_head_or_settings_a_power_cut_emptied_is_made_whole() {
        for name in ["HEAD", "config"] {
            let (mirror, id) = (tempfile::tempdir().unwrap(), "0".repeat(64));
            Git::init(mirror.path(), &id).await.unwrap();
            fs::write(mirror.path().join(name), "").unwrap();
            let _lock = WriteLock::take(mirror.path()).await.unwrap();
            Git::init(mirror.path(), &id).await.unwrap();
            let format = Git::at(mirror.path()).args(["rev-parse", "--show-object-format"]);
            assert_eq!(format.line().await.unwrap(), "sha256");
        }
    }

    #[tokio::test]
    async fn taking_the_lock_removes_what_a_killed_git_left_and_no_branch() {
        let mirror = tempfile::tempdir().unwrap();
        let files = [
            "refs/heads/tmp_x",
            "refs/heads/a.lock",
            "objects/pack/tmp_pack_1",
        ];
        let files = files.map(|file| mirror.path().join(file));
        for file in &files {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "").unwrap();
        }
        let _lock = WriteLock::take(mirror.path()).await.unwrap();
        assert_eq!(files.map(|file| file.exists()), [true, false, false]);
    }
}
