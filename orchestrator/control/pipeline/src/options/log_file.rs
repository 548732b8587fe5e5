//! A CI log that a person names.

use healhost_base::{Error, Result};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// `-` is standard input.
pub fn open(log: &Path) -> Result<Box<dyn Read>> {
    if log == "-" {
        return Ok(Box::new(io::stdin()));
    }
    let file = File::open(log).map_err(|cause| Error::unreadable(log, &cause))?;
    Ok(Box::new(file))
}
