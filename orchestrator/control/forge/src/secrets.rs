//! Reads the forge's keys, and lists every secret in use so that none is printed or cached.

use crate::config::ForgeConfig;
use crate::{lock, now};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;
use std::sync::{Arc, Mutex};

const MAX_KEY_BYTES: u64 = 64 << 10;
/// The expiry of a secret that has none.
pub const NEVER: i64 = i64::MAX;

/// Each secret, with the time at which it can be forgotten. Clones share one list.
#[derive(Clone, Default)]
pub struct Secrets(Arc<Mutex<BTreeMap<String, i64>>>);

impl Secrets {
    pub fn add(&self, secret: &str, expires: i64) {
        let now = now();
        let mut secrets = lock(&self.0);
        secrets.retain(|_, expires| *expires > now);
        let known = secrets.entry(secret.to_owned()).or_insert(expires);
        *known = expires.max(*known);
    }

    /// Adds a token both as the API gets it and as git does.
    pub fn add_token(&self, token: &str, expires: i64) {
        self.add(token, expires);
        self.add(&basic_credentials(token), expires);
    }

    /// Longest first, so that a key is hidden whole before any of its lines.
    pub fn list(&self) -> Vec<String> {
        let mut secrets: Vec<_> = lock(&self.0).keys().cloned().collect();
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        secrets
    }

    /// Reads `forge.token_file`, and adds its token.
    pub fn read_token(&self, config: &ForgeConfig) -> Result<String, String> {
        let path = config.token_file.as_deref().ok_or("it has no key")?;
        let token = read_key("forge.token_file", path)?;
        if !is_token(&token) {
            return Err("forge.token_file must hold one word of printable ASCII".into());
        }
        self.add_token(&token, NEVER);
        Ok(token)
    }
}

/// Errors name the `setting` and not the path, in case the key itself was put in its place.
pub fn read_key(setting: &str, path: &Path) -> Result<String, String> {
    let mut text = String::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_KEY_BYTES).read_to_string(&mut text))
        .map_err(|cause| format!("cannot read the file that {setting} names: {cause}"))?;
    Ok(text.trim_start_matches('\u{feff}').trim().to_owned())
}

pub fn is_token(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic())
}

/// The token as git sends it. GitHub requires this user name of Apps, and other forges ignore it.
pub fn basic_credentials(token: &str) -> String {
    STANDARD.encode(format!("x-access-token:{token}"))
}
