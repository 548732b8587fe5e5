//! Why a request got the gateway's answer, and not a registry's.

use super::hosts::Origin;
use hyper::StatusCode;
use std::fmt::{self, Display};

#[derive(Debug)]
pub enum Refusal {
    /// No entry admits the host.
    Unlisted(Origin),
    /// Only a wildcard matches, and the host has no public address.
    NotPublic(Origin),
    /// It is not a download, or is over a limit.
    Forbidden(String),
    Malformed(String),
    /// The registry, or the way to it, failed.
    Failed(String),
}

impl Refusal {
    pub fn forbidden(why: impl Into<String>) -> Self {
        Self::Forbidden(why.into())
    }

    /// Clients try again after a 5xx, and give up at once after a 4xx.
    pub fn status(&self) -> StatusCode {
        match self {
            Self::Unlisted(_) | Self::NotPublic(_) | Self::Forbidden(_) => StatusCode::FORBIDDEN,
            Self::Malformed(_) => StatusCode::BAD_REQUEST,
            Self::Failed(_) => StatusCode::BAD_GATEWAY,
        }
    }
}

impl From<healhost_base::Error> for Refusal {
    fn from(fault: healhost_base::Error) -> Self {
        Self::Failed(fault.to_string())
    }
}

impl Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unlisted(origin) => write!(f, "it needs {}", flag(origin)),
            Self::NotPublic(origin) => write!(
                f,
                "a wildcard admits only public addresses, so it needs {}",
                flag(origin)
            ),
            Self::Forbidden(why) | Self::Malformed(why) | Self::Failed(why) => f.write_str(why),
        }
    }
}

/// The flag that admits `origin`, ready for a shell.
pub fn flag(origin: &Origin) -> String {
    match origin.entry() {
        entry if entry.starts_with('[') => format!("--allow-host '{entry}'"),
        entry => format!("--allow-host {entry}"),
    }
}
