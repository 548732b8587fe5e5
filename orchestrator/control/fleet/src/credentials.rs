//! All that it takes to connect to the broker as one user. A worker's file holds this.

use healhost_base::{Error, Result};
use serde::{Deserialize, Serialize};
use std::path::Path;

#[derive(Clone, Serialize, Deserialize)]
pub struct Credentials {
    pub name: String,
    /// `HOST:PORT`.
    pub broker: String,
    /// The certificate of the fleet's CA, then the user's own and its key, as PEM.
    pub authority: String,
    pub certificate: String,
    pub key: String,
}

impl Credentials {
    pub fn read(path: &Path) -> Result<Self> {
        let text =
            std::fs::read_to_string(path).map_err(|cause| Error::unreadable(path, &cause))?;
        // The parser's own message could quote the key.
        serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|fault| {
            Error::InvalidInput(format!(
                "{} is not as `healhost fleet enrol` wrote it (line {}); copy it again",
                path.display(),
                fault.line()
            ))
        })
    }
}
