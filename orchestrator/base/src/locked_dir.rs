//! A working directory that lasts exactly as long as its owner.
//!
//! The owner holds a lock on it, which the kernel releases however the process ends. So a claim
//! without a lock is a leftover, and no process id is ever trusted.

use crate::fs::{lock, remove_tree};
use crate::{Context, Result};
use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

const SUFFIX: &str = ".claim";

#[derive(Debug)]
pub struct LockedDir {
    path: PathBuf,
    _lock: File,
}

impl LockedDir {
    /// Takes the name in `parent`, with an empty directory, unless a live owner has it.
    pub(crate) fn try_take(parent: &Path, name: &str) -> Result<Option<Self>> {
        let path = Self::path_of(parent, name);
        let take = || -> io::Result<Option<File>> {
            let _turn = lock(parent)?;
            if has_owner(&path)? {
                return Ok(None);
            }
            remove_tree(&path)?;
            DirBuilder::new().mode(0o700).create(&path)?;
            lock(&path).map(Some)
        };
        let lock = take().context(format_args!("create {}", path.display()))?;
        Ok(lock.map(|_lock| Self { path, _lock }))
    }

    pub(crate) fn path_of(parent: &Path, name: &str) -> PathBuf {
        parent.join(format!("{name}{SUFFIX}"))
    }

    pub(crate) fn is_taken(parent: &Path, name: &str) -> Result<bool> {
        lock(parent)
            .and_then(|_turn| has_owner(&Self::path_of(parent, name)))
            .context(format_args!("inspect {}", parent.display()))
    }

    /// Removes the claims whose owners are dead, if `may_go` agrees to their names.
    pub(crate) fn sweep(parent: &Path, may_go: impl Fn(&str) -> bool) -> io::Result<()> {
        let _turn = lock(parent)?;
        for entry in fs::read_dir(parent)? {
            let entry = entry?;
            let name = entry.file_name();
            if let Some(name) = name.to_str().and_then(|name| name.strip_suffix(SUFFIX))
                && !has_owner(&entry.path())?
                && may_go(name)
            {
                // Its last processes may still be dying. The next sweep gets what they write.
                let _ = remove_tree(&entry.path());
            }
        }
        Ok(())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for LockedDir {
    fn drop(&mut self) {
        // What cannot be removed now is left to the next sweep.
        let _ = remove_tree(&self.path);
    }
}

fn has_owner(path: &Path) -> io::Result<bool> {
    match File::open(path).map(|directory| directory.try_lock_shared()) {
        Ok(Ok(())) => Ok(false),
        Ok(Err(TryLockError::WouldBlock)) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        Ok(Err(TryLockError::Error(error))) | Err(error) => Err(error),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::cell::RefCell;

    #[test]
    fn a_name_has_one_owner_at_a_time() {
        let parent = tempfile::tempdir().unwrap();
        let first = LockedDir::try_take(parent.path(), "a").unwrap().unwrap();
        assert!(LockedDir::try_take(parent.path(), "a").unwrap().is_none());
        drop(first);
        assert!(LockedDir::try_take(parent.path(), "a").unwrap().is_some());
    }

    #[test]
    fn a_sweep_removes_dead_claims_and_nothing_else() {
        let parent = tempfile::tempdir().unwrap();
        let live = LockedDir::try_take(parent.path(), "live").unwrap().unwrap();
        for name in ["dead.claim/inner", "stranger"] {
            fs::create_dir_all(parent.path().join(name)).unwrap();
        }
        let released = RefCell::new(Vec::new());
        LockedDir::sweep(parent.path(), |name| {
            released.borrow_mut().push(name.to_owned());
            true
        })
        .unwrap();
        assert_eq!(released.into_inner(), ["dead"]);
        assert!(live.path().exists() && parent.path().join("stranger").exists());
        assert!(!parent.path().join("dead.claim").exists());
    }
}
