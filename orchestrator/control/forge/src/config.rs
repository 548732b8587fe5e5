//! The `[forge]` table, or one of `[forges.NAME]`.

use healhost_base::settings::NamedFile;
use serde::Deserialize;
use std::path::{Path, PathBuf};

pub const DEFAULT_URL: &str = "https://github.com";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Github,
    /// Forgejo too.
    #[serde(alias = "forgejo")]
    Gitea,
    Gitlab,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ForgeConfig {
    pub kind: Kind,
    /// The web address, not the API's.
    pub url: String,
    pub token_file: Option<PathBuf>,
    pub app_id: Option<u64>,
    pub app_key_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
    pub allow_http: bool,
    /// Seconds for one request.
    pub timeout: u64,
}

impl Default for ForgeConfig {
    fn default() -> Self {
        Self {
            kind: Kind::Github,
            url: DEFAULT_URL.into(),
            token_file: None,
            app_id: None,
            app_key_file: None,
            ca_file: None,
            allow_http: false,
            timeout: 30,
        }
    }
}

impl ForgeConfig {
    pub fn relative_to(&mut self, configuration: &Path) {
        healhost_base::secret_file::locate(self.files(), configuration);
    }

    pub fn files(&mut self) -> impl Iterator<Item = NamedFile<'_>> {
        let files = [
            NamedFile::secret("forge.token_file", &mut self.token_file),
            NamedFile::secret("forge.app_key_file", &mut self.app_key_file),
            NamedFile::public("forge.ca_file", &mut self.ca_file),
        ];
        files.into_iter().flatten()
    }

    /// The web address, with no slash at its end.
    pub fn web(&self) -> &str {
        self.url.trim_end_matches('/')
    }

    /// A repository's git URL.
    pub fn address(&self, repo: &str) -> String {
        format!("{}/{repo}.git", self.web())
    }
}
