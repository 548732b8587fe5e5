//! The `[notify]` table.

use healhost_base::secret_file;
use healhost_base::settings::NamedFile;
use serde::Deserialize;
use std::path::{Path, PathBuf};

/// The URL is in a file because whoever has it can post.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct NotifyConfig {
    pub url_file: Option<PathBuf>,
    pub secret_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
}

impl NotifyConfig {
    /// Reads no file, because only the service is given its credentials.
    pub fn validate(&self) -> std::result::Result<(), String> {
        match &self.url_file {
            Some(file) if file.to_string_lossy().contains("://") => {
                Err("notify.url_file must name a file that holds the URL".into())
            }
            None if self.secret_file.is_some() || self.ca_file.is_some() => {
                Err("notify needs notify.url_file".into())
            }
            _ => Ok(()),
        }
    }

    pub fn relative_to(&mut self, configuration: &Path) {
        secret_file::locate(self.files(), configuration);
    }

    pub(crate) fn files(&mut self) -> impl Iterator<Item = NamedFile<'_>> {
        let files = [
            NamedFile::secret("notify.url_file", &mut self.url_file),
            NamedFile::secret("notify.secret_file", &mut self.secret_file),
            NamedFile::public("notify.ca_file", &mut self.ca_file),
        ];
        files.into_iter().flatten()
    }
}
