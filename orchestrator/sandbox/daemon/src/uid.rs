//! A user id for each running VMM, unique across every healhost on the machine.

use healhost_base::{Context, Error, Result};
use std::fs::{self, File, TryLockError};
use std::os::unix::fs::OpenOptionsExt;

const LOCKS: &str = "/run/healhost/uids";
/// How many ids, from the first, healhost may use.
const RANGE: u32 = 4096;

#[derive(Debug)]
pub struct Uid {
    pub id: u32,
    _lock: File,
}

impl Uid {
    pub fn lease(first: u32) -> Result<Self> {
        fs::create_dir_all(LOCKS).context(format_args!("create {LOCKS}"))?;
        let mut options = File::options();
        options.create(true).append(true).mode(0o600);
        for id in first..first.saturating_add(RANGE) {
            let lock = options.open(format!("{LOCKS}/{id}"));
            let _lock = lock.context("lease a user id")?;
            match _lock.try_lock() {
                Err(TryLockError::WouldBlock) => {}
                locked => {
                    return locked
                        .map(|()| Self { id, _lock })
                        .context("lease a user id");
                }
            }
        }
        Err(Error::Internal(format!(
            "all {RANGE} VM user ids are in use"
        )))
    }
}
