//! The faults that stop a fixer before it has a result.

use std::io;
use std::path::{Path, PathBuf};

use healhost_gate::PolicyError;

/// A fault of the fixer or its surroundings. A check that stays red is not one.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use the job's policy: {0}")]
    Policy(#[from] PolicyError),
    #[error("cannot run {program}: {cause}")]
    Process {
        program: &'static str,
        cause: io::Error,
    },
    #[error("cannot use {variable}: {cause}")]
    Environment {
        variable: &'static str,
        cause: &'static str,
    },
    #[error("cannot use the model: {0}")]
    Model(String),
    #[error("git {command} failed: {cause}")]
    Git { command: String, cause: String },
    #[error("cannot {operation} {path:?}: {cause}")]
    File {
        operation: &'static str,
        path: PathBuf,
        cause: io::Error,
    },
}

impl Error {
    pub(crate) fn file(operation: &'static str, path: &Path) -> impl Fn(io::Error) -> Error {
        move |cause| Error::File {
            operation,
            path: path.to_owned(),
            cause,
        }
    }

    pub(crate) fn git(command: &str, cause: impl ToString) -> Error {
        Error::Git {
            command: command.to_owned(),
            cause: cause.to_string(),
        }
    }
}
