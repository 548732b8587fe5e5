//! The service's listening socket.
#![allow(unsafe_code)]

use healhost_base::{Context, Result};
use healhost_sandbox_wire::transport::bind;
use std::os::fd::FromRawFd;
use std::os::unix::fs::lchown;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

/// The one that systemd passed, or else a new one at `path` that only `uid` can open.
pub fn listen(path: &Path, uid: u32) -> Result<UnixListener> {
    static IS_TAKEN: AtomicBool = AtomicBool::new(false);
    if let Some(passed) = sd_notify::listen_fds().context("take the socket")?.next()
        && !IS_TAKEN.swap(true, Ordering::SeqCst)
    {
        // SAFETY: systemd passed the descriptor to this process, and it is taken once.
        return Ok(unsafe { UnixListener::from_raw_fd(passed) });
    }
    let listener = bind(path, 0o600)?;
    lchown(path, Some(uid), None).context(format_args!("hand over {}", path.display()))?;
    Ok(listener)
}
