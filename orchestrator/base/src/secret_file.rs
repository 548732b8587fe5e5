//! Secrets in files that the configuration names, which may be systemd credentials.

use crate::settings::NamedFile;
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

/// The unit loads the configuration's whole directory as the credential of this name. systemd
/// joins the parts of each path with underscores.
const DIRECTORY_CREDENTIAL: &str = "etc";

/// A relative name is a systemd credential if there is one, and else beside the configuration. A
/// file in that directory which this user may not read is taken from the unit's copy of it.
pub fn locate<'a>(files: impl IntoIterator<Item = NamedFile<'a>>, configuration: &Path) {
    let credentials = credentials();
    for NamedFile { path, .. } in files {
        *path = place(path, configuration, credentials.as_deref());
        if let Some(credentials) = &credentials
            && std::fs::File::open(&*path).is_err()
            && let Some(copy) = copy_of(path, configuration, credentials)
        {
            *path = copy;
        }
    }
}

/// As [`locate`], but never the unit's copy.
pub fn place_afresh(file: &Path, configuration: &Path) -> PathBuf {
    place(file, configuration, credentials().as_deref())
}

fn credentials() -> Option<PathBuf> {
    std::env::var_os("CREDENTIALS_DIRECTORY").map(PathBuf::from)
}

fn place(file: &Path, configuration: &Path, credentials: Option<&Path>) -> PathBuf {
    let credential = credentials.map(|directory| directory.join(file));
    let credential = credential.filter(|path| path.exists());
    let path = credential.unwrap_or_else(|| configuration.with_file_name("").join(file));
    // Git runs in another directory.
    std::path::absolute(&path).unwrap_or(path)
}

fn copy_of(file: &Path, configuration: &Path, credentials: &Path) -> Option<PathBuf> {
    let configuration = std::path::absolute(configuration).ok()?;
    let inside = file.strip_prefix(configuration.parent()?).ok()?.to_str()?;
    let name = format!("{DIRECTORY_CREDENTIAL}_{}", inside.replace('/', "_"));
    Some(credentials.join(name)).filter(|copy| copy.exists())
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

    #[test]
    fn only_a_file_below_the_configurations_directory_has_a_copy() {
        let credentials = tempfile::tempdir().unwrap();
        let copy = credentials.path().join("etc_keys_token");
        std::fs::write(&copy, "").unwrap();
        let configuration = Path::new("/etc/healhost/healhost.toml");
        let copy_of = |file| copy_of(Path::new(file), configuration, credentials.path());
        assert_eq!(copy_of("/etc/healhost/keys/token"), Some(copy));
        assert_eq!(
            [copy_of("/etc/healhost/other"), copy_of("/keys/token")],
            [None, None]
        );
    }
}
