//! Secrets in files that the configuration names, which may be systemd credentials.

use crate::config::NamedFile;
use std::path::{Path, PathBuf};

/// The file's text without the space around it. The configuration calls the file `key`.
pub fn read(path: &Path, key: &str) -> Result<String, String> {
    let text = std::fs::read_to_string(path)
        .map_err(|cause| format!("cannot read {key} {path:?}: {cause}"))?;
    match text.trim_start_matches('\u{feff}').trim() {
        "" => Err(format!("{key} {path:?} is empty")),
        secret => Ok(secret.to_owned()),
    }
}

/// A relative name is a systemd credential if there is one, and else beside the configuration.
pub fn locate<'a>(files: impl IntoIterator<Item = NamedFile<'a>>, configuration: &Path) {
    let credentials = std::env::var_os("CREDENTIALS_DIRECTORY").map(PathBuf::from);
    for NamedFile { path, .. } in files {
        *path = place(path, configuration, credentials.as_deref());
    }
}

fn place(file: &Path, configuration: &Path, credentials: Option<&Path>) -> PathBuf {
    let credential = credentials.map(|directory| directory.join(file));
    let credential = credential.filter(|path| path.exists());
    let path = credential.unwrap_or_else(|| configuration.with_file_name("").join(file));
    // Git runs in another directory.
    std::path::absolute(&path).unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_relative_name_is_a_credential_before_it_is_a_file_beside_the_configuration() {
        let credentials = tempfile::tempdir().unwrap();
        let credential = credentials.path().join("given");
        std::fs::write(&credential, "\u{feff} secret\n").unwrap();
        let configuration = Path::new("/etc/healhost/healhost.toml");
        let place = |name| place(Path::new(name), configuration, Some(credentials.path()));
        assert_eq!(place("given"), credential);
        assert_eq!(place("other"), Path::new("/etc/healhost/other"));
        assert_eq!(place("/srv/given"), Path::new("/srv/given"));
        assert_eq!(read(&credential, "key").unwrap(), "secret");
    }
}
