//! The service's listening socket.
#![allow(unsafe_code)]

use healhost_base::{Context, Error, Result};
use std::fs::{self, Permissions};
use std::io::ErrorKind;
use std::os::fd::FromRawFd;
use std::os::unix::fs::{FileTypeExt, PermissionsExt, lchown};
use std::os::unix::net::{UnixListener, UnixStream};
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

/// Listens at `path`, in place of a socket whose process is dead but of nothing else.
pub fn bind(path: &Path, mode: u32) -> Result<UnixListener> {
    let is_socket = (path.symlink_metadata()).is_ok_and(|file| file.file_type().is_socket());
    let is_dead =
        || UnixStream::connect(path).is_err_and(|e| e.kind() == ErrorKind::ConnectionRefused);
    let bind = || {
        if is_socket && is_dead() {
            fs::remove_file(path)?;
        }
        let listener = UnixListener::bind(path)?;
        fs::set_permissions(path, Permissions::from_mode(mode)).and(Ok(listener))
    };
    bind().map_err(|cause| {
        Error::InvalidInput(format!("cannot listen at {}: {cause}", path.display()))
    })
}
