//! What each table of the configuration uses to name its files and check its numbers.

use std::ops::RangeInclusive;
use std::path::PathBuf;

/// A file that the configuration names.
pub struct NamedFile<'a> {
    /// The setting that names it.
    pub key: &'static str,
    pub path: &'a mut PathBuf,
    pub is_secret: bool,
}

impl<'a> NamedFile<'a> {
    pub fn secret(key: &'static str, path: &'a mut Option<PathBuf>) -> Option<Self> {
        let path = path.as_mut()?;
        let is_secret = true;
        Some(Self {
            key,
            path,
            is_secret,
        })
    }

    pub fn public(key: &'static str, path: &'a mut Option<PathBuf>) -> Option<Self> {
        let is_secret = false;
        Self::secret(key, path).map(|file| Self { is_secret, ..file })
    }
}

/// Each key, its value if it has one, and what that may be.
pub fn check_ranges(keys: &[(&str, Option<u64>, RangeInclusive<u64>)]) -> Result<(), String> {
    for (key, value, range) in keys {
        if value.is_some_and(|value| !range.contains(&value)) {
            let least = range.start();
            let most = range.end();
            return Err(format!("{key} must be from {least} to {most}"));
        }
    }
    Ok(())
}
