//! What can go wrong, by who can mend it.

use std::fmt::Display;
use std::io;
use std::path::Path;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error, serde::Serialize, serde::Deserialize)]
pub enum Error {
    /// The request cannot work as it was made: bad input, missing rights or a missing program.
    #[error("{0}")]
    InvalidInput(String),
    /// There is no such thing, or the caller may not know of it.
    #[error("{0}")]
    NotFound(String),
    /// The caller may not do that.
    #[error("{0}")]
    Forbidden(String),
    /// A guest declined a request, and can take another. The text is the guest's: untrusted.
    #[error("{0}")]
    Declined(String),
    /// A VMM or its guest did not answer in time. On a busy host that can pass.
    #[error("{0}")]
    TimedOut(String),
    /// Something on the host killed a VMM: a person, or the kernel for lack of memory.
    #[error("{0}")]
    Killed(String),
    /// A baseline's files are damaged, so it has been dropped from the cache.
    #[error("{0}")]
    BadSnapshot(String),
    /// The host or a VM failed in some other way.
    #[error("{0}")]
    Internal(String),
}

impl Error {
    /// A part of the state directory that cannot be read.
    pub fn unreadable(path: &Path, cause: &io::Error) -> Self {
        let advice = match cause.kind() {
            io::ErrorKind::PermissionDenied => "; run this command with sudo",
            _ => "",
        };
        Self::InvalidInput(format!("cannot read {}: {cause}{advice}", path.display()))
    }
}

/// Turns any failure into a [`Error::Internal`] that names the operation.
pub trait Context<T> {
    fn context(self, what: impl Display) -> Result<T>;
}

impl<T, E: Display> Context<T> for std::result::Result<T, E> {
    fn context(self, what: impl Display) -> Result<T> {
        self.map_err(|cause| Error::Internal(format!("cannot {what}: {cause}")))
    }
}
