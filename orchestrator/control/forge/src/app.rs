//! A GitHub App: its JWT, and tokens that are narrowed to one repository and one purpose.

use super::api::Call;
use super::error::Outcome;
use super::keys::{Scope, is_token};
use super::{Forge, ForgeError, Result, lock, now};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;

const HOUR: i64 = 3600;
/// A token is replaced when it has fewer seconds left, since git may be about to use it.
const MARGIN: i64 = 600;

pub struct App {
    id: u64,
    key: RsaKeyPair,
    pem: String,
    /// Each with the time at which it was made.
    jwts: Mutex<Vec<(i64, String)>>,
    installations: Mutex<HashMap<String, (i64, Installation)>>,
    /// Those that were replaced stay, because they are secrets until they expire.
    tokens: Mutex<Vec<Token>>,
}

struct Token {
    repo: String,
    scope: Scope,
    text: String,
    expires: i64,
    is_rejected: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Installation {
    id: u64,
    permissions: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct RawToken {
    token: String,
    expires_at: String,
}

impl Installation {
    pub fn grants(&self, name: &str, level: &str) -> bool {
        let granted = self.permissions.get(name);
        granted.is_some_and(|granted| granted == level || granted == "write")
    }

    /// GitHub refuses a token that asks for more than was granted. One that asks for nothing gets
    /// everything, so `metadata` is always there.
    fn narrowed(&self, scope: Scope) -> BTreeMap<&str, &str> {
        let (reads, writes): (&[&str], &[&str]) = match scope {
            Scope::Read => (
                &[
                    "actions",
                    "contents",
                    "deployments",
                    "pull_requests",
                    "statuses",
                ],
                &[],
            ),
            Scope::Publish => (
                &["contents"],
                &["checks", "issues", "pull_requests", "statuses"],
            ),
            Scope::Push => (&[], &["contents"]),
        };
        let wanted = reads.iter().map(|name| (*name, "read"));
        let wanted = wanted.chain(writes.iter().map(|name| (*name, "write")));
        let granted = wanted.filter(|(name, level)| self.grants(name, level));
        granted.chain([("metadata", "read")]).collect()
    }
}

impl App {
    pub fn new(id: u64, pem: &str) -> Option<Self> {
        let key = match PrivateKeyDer::from_pem_slice(pem.as_bytes()).ok()? {
            PrivateKeyDer::Pkcs1(key) => RsaKeyPair::from_der(key.secret_pkcs1_der()),
            other => RsaKeyPair::from_pkcs8(other.secret_der()),
        };
        Some(Self {
            id,
            key: key.ok()?,
            pem: pem.to_owned(),
            jwts: Mutex::default(),
            installations: Mutex::default(),
            tokens: Mutex::default(),
        })
    }

    pub fn jwt(&self) -> Result<String> {
        let (now, mut jwts) = (now(), lock(&self.jwts));
        jwts.retain(|(made, _)| (now - made).abs() < MARGIN);
        if let Some((_, jwt)) = jwts.iter().find(|(made, _)| (now - made).abs() < 60) {
            return Ok(jwt.clone());
        }
        // GitHub allows ten minutes, and its clock may be a minute off in either direction.
        let claims = json!({ "iat": now - 60, "exp": now + 540, "iss": self.id });
        let parts = [json!({ "alg": "RS256", "typ": "JWT" }), claims];
        let signed = parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string()));
        let (signed, random) = (signed.join("."), SystemRandom::new());
        let mut signature = vec![0; self.key.public_modulus_len()];
        (self.key)
            .sign(
                &RSA_PKCS1_SHA256,
                &random,
                signed.as_bytes(),
                &mut signature,
            )
            .map_err(|_| ForgeError::Refused("cannot sign with forge.app_key_file".into()))?;
        let jwt = format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature));
        jwts.push((now, jwt.clone()));
        Ok(jwt)
    }

    pub fn tokens(&self) -> Vec<String> {
        let tokens = lock(&self.tokens);
        tokens.iter().map(|token| token.text.clone()).collect()
    }

    /// The key, whole and by line, and what it has signed.
    pub fn key_forms(&self) -> Vec<String> {
        let lines = self.pem.lines().map(str::trim);
        let lines = lines.filter(|line| line.len() >= 32 && !line.contains(' '));
        let jwts = lock(&self.jwts);
        let forms = [&*self.pem].into_iter().chain(lines);
        let forms = forms.chain(jwts.iter().map(|(_, jwt)| &**jwt));
        forms.map(str::to_owned).collect()
    }

    pub fn reject(&self, text: &str) {
        for token in lock(&self.tokens).iter_mut() {
            token.is_rejected |= token.text == text;
        }
    }

    fn usable(&self, repo: &str, scope: Scope) -> Option<String> {
        let (now, mut tokens) = (now(), lock(&self.tokens));
        tokens.retain(|token| token.expires + MARGIN > now);
        let mut live = (tokens.iter()).filter(|t| !t.is_rejected && t.expires - MARGIN > now);
        let token = live.find(|token| token.repo == repo && token.scope == scope)?;
        Some(token.text.clone())
    }
}

impl Forge {
    pub(super) async fn installation_token(
        &self,
        app: &App,
        repo: &str,
        scope: Scope,
    ) -> Result<String> {
        if let Some(token) = app.usable(repo, scope) {
            return Ok(token);
        }
        let installation = self.installation(app, repo).await?;
        match self.mint(app, &installation, repo, scope).await {
            // The App was installed anew, or lost a permission, since it was looked up.
            Err(problem) if matches!(problem.status, Some(403 | 404 | 422)) => {
                let installation = self.find_installation(app, repo).await?;
                Ok(self.mint(app, &installation, repo, scope).await?)
            }
            token => Ok(token?),
        }
    }

    async fn mint(
        &self,
        app: &App,
        installation: &Installation,
        repo: &str,
        scope: Scope,
    ) -> Outcome<String> {
        let name = repo.split_once('/').map(|(_, name)| name);
        let body = json!({ "repositories": [name], "permissions": installation.narrowed(scope) });
        let mut call = Call::post(repo, "", "get the App's token", body)?;
        call.path = format!("/app/installations/{}/access_tokens", installation.id);
        // A token that is lost on its way does no harm.
        call.is_repeatable = true;
        let answer = self.send_as(&call, &app.jwt()?, None).await?;
        let raw: RawToken = self.parse(&call, answer).await?;
        let expires = raw.expires_at.parse::<jiff::Timestamp>().ok();
        let expires = expires.filter(|_| is_token(&raw.token));
        let expires = expires.ok_or_else(|| call.unavailable("its token is malformed"))?;
        lock(&app.tokens).push(Token {
            repo: repo.to_owned(),
            scope,
            text: raw.token.clone(),
            expires: expires.as_second().min(now() + HOUR),
            is_rejected: false,
        });
        Ok(raw.token)
    }

    /// As it was at most an hour ago, so that a new permission is noticed.
    pub(super) async fn installation(&self, app: &App, repo: &str) -> Result<Installation> {
        let known = lock(&app.installations).get(repo).cloned();
        match known.or_else(|| self.cache.load(&format!("installation {repo}"))) {
            Some((seen, known)) if (now() - HOUR..=now()).contains(&seen) => Ok(known),
            _ => self.find_installation(app, repo).await,
        }
    }

    pub(super) async fn find_installation(&self, app: &App, repo: &str) -> Result<Installation> {
        let call = Call::get(repo, "/installation", "find the App's installation")?;
        let jwt = app.jwt()?;
        let known = self.cache.load(&call.path);
        let answer = self.send_as(&call, &jwt, super::api::etag(&known)).await;
        let answer = answer.map_err(|problem| match problem.status {
            Some(404) => call.refused("the App is not installed there; install it"),
            _ => problem.error,
        })?;
        let installation: Installation = self.take(&call, answer, known).await?.value;
        let entry = (now(), installation.clone());
        self.remember(&format!("installation {repo}"), &entry);
        lock(&app.installations).insert(repo.to_owned(), entry);
        Ok(installation)
    }
}
