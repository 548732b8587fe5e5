//! Run by root on a served directory, `backup` and `restore` are the service's account, with the
//! right to read any file. That is for the archive alone.

use caps::CapSet;
use healhost_base::{Context, Result};

/// Runs `work` in this thread without it, so that no link or other trick in the state directory
/// leads where its owner could not go.
pub fn as_owner<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    if rustix::process::geteuid().is_root() {
        return work();
    }
    let held = caps::read(None, CapSet::Effective).context("read this process's rights")?;
    caps::clear(None, CapSet::Effective).context("put this process's rights aside")?;
    let result = work();
    caps::set(None, CapSet::Effective, &held).context("take this process's rights up again")?;
    result
}
