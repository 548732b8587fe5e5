//! The token or the App's key, and which token a request carries.

use super::app::App;
use super::{Forge, ForgeConfig, Result, names};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use std::io::Read;
use std::path::Path;

const MAX_BYTES: u64 = 64 << 10;

pub enum Keys {
    Token(String),
    App(Box<App>),
}

/// What a token is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Read,
    /// Pull requests, labels and statuses.
    Publish,
    Push,
}

impl Keys {
    pub fn read(config: &ForgeConfig) -> std::result::Result<Self, String> {
        if let Some((id, path)) = config.app_id.zip(config.app_key_file.as_deref()) {
            let app = App::new(id, &read("forge.app_key_file", path)?);
            let app = app.ok_or("forge.app_key_file holds no RSA private key in PEM")?;
            return Ok(Self::App(app.into()));
        }
        let path = config.token_file.as_deref().ok_or("it has no key")?;
        let token = read("forge.token_file", path)?;
        match is_token(&token) {
            true => Ok(Self::Token(token)),
            false => Err("forge.token_file must hold one word of printable ASCII".into()),
        }
    }

    pub fn secrets(&self) -> Vec<String> {
        let (tokens, others) = match self {
            Self::Token(token) => (vec![token.clone()], Vec::new()),
            Self::App(app) => (app.tokens(), app.key_forms()),
        };
        let forms = tokens
            .into_iter()
            .flat_map(|token| [for_git(&token), token]);
        forms.chain(others).collect()
    }
}

/// Errors do not quote the path, in case the key itself was put in its place.
fn read(key: &str, path: &Path) -> std::result::Result<String, String> {
    let mut text = String::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_BYTES).read_to_string(&mut text))
        .map_err(|cause| format!("cannot read the file that {key} names: {cause}"))?;
    Ok(text.trim_start_matches('\u{feff}').trim().to_owned())
}

pub fn is_token(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic())
}

/// The token as basic credentials. GitHub requires this user name of Apps, and Gitea ignores it.
pub fn for_git(token: &str) -> String {
    STANDARD.encode(format!("x-access-token:{token}"))
}

impl Forge {
    pub(super) async fn token(&self, repo: &str, scope: Scope) -> Result<String> {
        match &self.keys {
            Keys::Token(token) => Ok(token.clone()),
            // Boxed, because getting a token takes requests too.
            Keys::App(app) => Box::pin(self.installation_token(app, repo, scope)).await,
        }
    }

    /// Whether the App has this permission. Absent for a token, whose permissions are unknown.
    pub(super) async fn is_granted(
        &self,
        repo: &str,
        name: &str,
        level: &str,
    ) -> Result<Option<bool>> {
        let Keys::App(app) = &self.keys else {
            return Ok(None);
        };
        // Getting a token is what shows that a permission was taken away.
        let scope = if level == "read" {
            Scope::Read
        } else {
            Scope::Publish
        };
        self.token(names::repo(repo)?, scope).await?;
        Ok(Some(
            self.installation(app, repo).await?.grants(name, level),
        ))
    }
}
