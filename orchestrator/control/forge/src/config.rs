//! The `[forge]` table.

use healhost_base::settings::NamedFile;
use healhost_net::transport::Endpoint;
use serde::Deserialize;
use std::path::{Path, PathBuf};

const GITHUB: &str = "https://github.com";
const MAX_TIMEOUT: u64 = 3600;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Github,
    Gitea,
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
            url: GITHUB.into(),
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
    pub fn validate(&self) -> Result<(), String> {
        let web = Endpoint::parse(&self.url).map_err(|why| format!("forge.url: {why}"))?;
        let is_gitea = self.kind == Kind::Gitea;
        let is_api = web.host == "api.github.com"
            || web.path.ends_with("/api/v3")
            || web.path.ends_with("/api/v1");
        let keys = (&self.token_file, self.app_id, &self.app_key_file);
        let complaint = match keys {
            _ if is_api => "forge.url must be the forge's web address, not its API's",
            _ if web.host == "github.com" && is_gitea => "Gitea needs its address in forge.url",
            _ if web.host == "github.com" && !self.is_github_com() => {
                "forge.url must be https://github.com, with no port or path"
            }
            _ if !web.is_tls && !web.is_loopback() && !self.allow_http => {
                "forge.url would carry the token in the clear; use https, or set forge.allow_http"
            }
            _ if !(1..=MAX_TIMEOUT).contains(&self.timeout) => {
                "forge.timeout must be from 1 to 3600 seconds"
            }
            (None, Some(_), Some(_)) if is_gitea => "Gitea has no Apps; set forge.token_file",
            (Some(_), None, None) | (None, Some(_), Some(_)) => return Ok(()),
            _ => "set either forge.token_file, or both forge.app_id and forge.app_key_file",
        };
        Err(complaint.into())
    }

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

    pub(super) fn web(&self) -> &str {
        self.url.trim_end_matches('/')
    }

    /// A repository's git URL.
    pub fn address(&self, repo: &str) -> String {
        format!("{}/{repo}.git", self.web())
    }

    fn is_github_com(&self) -> bool {
        self.web().eq_ignore_ascii_case(GITHUB)
    }

    pub(super) fn api(&self) -> String {
        match self.kind {
            Kind::Github if self.is_github_com() => "https://api.github.com".into(),
            Kind::Github => format!("{}/api/v3", self.web()),
            Kind::Gitea => format!("{}/api/v1", self.web()),
        }
    }

    /// Who asks whom, without a secret. A credential's directory differs between units.
    pub(super) fn identity(&self) -> String {
        let token = self.token_file.as_deref().and_then(Path::file_name);
        format!("{} {:?} {token:?}", self.api(), self.app_id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_api_is_found_from_the_web_address() {
        for (text, api) in [
            ("", "https://api.github.com"),
            ("url = 'https://a.invalid/'", "https://a.invalid/api/v3"),
            (
                "url = 'https://a.invalid/git'\nkind = 'gitea'",
                "https://a.invalid/git/api/v1",
            ),
        ] {
            assert_eq!(toml::from_str::<ForgeConfig>(text).unwrap().api(), api);
        }
    }
}
