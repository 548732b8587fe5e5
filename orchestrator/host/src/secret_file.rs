//! A secret in a file that the configuration names, or else in a systemd credential.

use crate::transport::Environment;
use std::path::{Path, PathBuf};

/// The configured file, or the credential called `name` if the service was given one.
pub fn find(configured: Option<&Path>, name: &str, env: Environment) -> Option<PathBuf> {
    configured.map(Path::to_owned).or_else(|| {
        let path = Path::new(&env("CREDENTIALS_DIRECTORY")?).join(name);
        path.exists().then_some(path)
    })
}

/// The file's text without the space around it. The configuration calls the file `key`.
pub fn read(path: &Path, key: &str) -> Result<String, String> {
    let text = std::fs::read_to_string(path)
        .map_err(|cause| format!("cannot read {key} {path:?}: {cause}"))?;
    match text.trim_start_matches('\u{feff}').trim() {
        "" => Err(format!("{key} {path:?} is empty")),
        secret => Ok(secret.to_owned()),
    }
}

/// Makes each of `files` relative to the directory of the configuration that names it.
pub fn anchor<const N: usize>(files: [&mut Option<PathBuf>; N], configuration: &Path) {
    for file in files.into_iter().flatten() {
        *file = configuration.with_file_name("").join(&file);
    }
}

pub fn process_environment(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
