//! The one place that maps `forge.kind` to an implementation.

use crate::config::{ForgeConfig, Kind};
use crate::forge::Forge;
use crate::names::is_repo_name;
use crate::people::OAuthEndpoints;
use crate::rest::{Client, Profile};
use crate::{gitea, github, gitlab};
use healhost_base::Error;
use healhost_net::Endpoint;
use std::path::Path;

const MAX_TIMEOUT_SECS: u64 = 3600;

impl Kind {
    pub(crate) fn profile(self) -> &'static Profile {
        match self {
            Self::Github => &github::PROFILE,
            Self::Gitea => &gitea::PROFILE,
            Self::Gitlab => &gitlab::PROFILE,
        }
    }
}

/// Reads the keys, and sends nothing. Call it inside a Tokio runtime.
pub fn open(
    config: &ForgeConfig,
    cache: Option<&Path>,
    may_write_cache: bool,
) -> healhost_base::Result<Box<dyn Forge>> {
    let profile = config.kind.profile();
    let open = || {
        config.validate()?;
        let api_url = (profile.api_url)(config);
        (profile.open)(Client::new(config, &api_url, cache, may_write_cache)?)
    };
    open().map_err(|why| Error::InvalidInput(format!("cannot use the forge: {why}")))
}

impl ForgeConfig {
    pub fn validate(&self) -> Result<(), String> {
        let web = Endpoint::parse(&self.url).map_err(|why| format!("forge.url: {why}"))?;
        let (_, version) = web.path.rsplit_once("/api/v").unwrap_or_default();
        if web.host == "api.github.com" || version.parse::<u8>().is_ok() {
            return Err("forge.url must be the forge's web address, not its API's".into());
        }
        (self.kind.profile().validate)(self, &web)?;
        let complaint = match (&self.token_file, self.app_id, &self.app_key_file) {
            _ if !web.is_tls && !web.is_loopback() && !self.allow_http => {
                "forge.url would carry the token in the clear; use https, or set forge.allow_http"
            }
            _ if !(1..=MAX_TIMEOUT_SECS).contains(&self.timeout) => {
                "forge.timeout must be from 1 to 3600 seconds"
            }
            (Some(_), None, None) | (None, Some(_), Some(_)) => return Ok(()),
            _ => "set either forge.token_file, or both forge.app_id and forge.app_key_file",
        };
        Err(complaint.into())
    }

    /// Whether this kind of forge can have a repository of that name.
    pub fn can_have(&self, repo: &str) -> bool {
        is_repo_name(repo) && (self.kind.profile().has_subgroups || repo.split('/').count() == 2)
    }

    pub fn oauth(&self) -> OAuthEndpoints {
        let oauth = &self.kind.profile().oauth;
        OAuthEndpoints {
            authorize: format!("{}{}", self.web(), oauth.authorize),
            token: format!("{}{}", self.web(), oauth.token),
            scopes: oauth.scopes,
        }
    }

    /// Fails if this kind of forge keeps no record of deployments.
    pub fn require_deployments(&self) -> Result<(), String> {
        let refusal = self.kind.profile().why_no_deployments;
        refusal.map_or(Ok(()), |why| Err(why.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_on_ghe_com_is_a_tenants_own() {
        for (url, is_valid) in [
            ("https://acme.ghe.com", true),
            ("https://api.acme.ghe.com", false),
            ("https://acme.ghe.com/org", false),
        ] {
            let text = format!("url = '{url}'\ntoken_file = 'a'");
            let config: ForgeConfig = toml::from_str(&text).unwrap();
            assert_eq!(config.validate().is_ok(), is_valid, "{url}");
        }
    }

    #[test]
    fn people_sign_in_beneath_the_web_address() {
        let config: ForgeConfig = toml::from_str("url = 'https://a/b/'\nkind = 'gitlab'").unwrap();
        assert_eq!(config.oauth().authorize, "https://a/b/oauth/authorize");
        let token = ForgeConfig::default().oauth().token;
        assert_eq!(token, "https://github.com/login/oauth/access_token");
    }

    #[test]
    fn the_api_is_found_from_the_web_address() {
        for (text, api) in [
            ("", "https://api.github.com"),
            ("url = 'https://Acme.ghe.com/'", "https://api.acme.ghe.com"),
            ("url = 'https://aghe.com'", "https://aghe.com/api/v3"),
            (
                "url = 'https://a.invalid'\nkind = 'forgejo'",
                "https://a.invalid/api/v1",
            ),
            ("url = 'https://a.invalid/'", "https://a.invalid/api/v3"),
            (
                "url = 'https://a.invalid/git'\nkind = 'gitea'",
                "https://a.invalid/git/api/v1",
            ),
        ] {
            let config: ForgeConfig = toml::from_str(text).unwrap();
            assert_eq!((config.kind.profile().api_url)(&config), api);
        }
    }
}
