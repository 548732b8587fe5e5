//! Who is asking, and with what rights. Sessions are kept in memory alone.

mod directory;
mod expiring;
mod http;
mod provider;

pub use provider::Provider;

use crate::problem::{Problem, Result};
use axum::http::header::{AUTHORIZATION, COOKIE};
use axum::http::{HeaderMap, StatusCode};
use cookie::{Cookie, SameSite};
use directory::Directory;
use expiring::Expiring;
use healhost_base::{Error, random_bytes};
use healhost_config::Config;
use healhost_config::console::{ApiToken, ConsoleConfig, TokenRole};
use healhost_controller::api::{Caller, Rights};
use healhost_domain::watch::Person;
use healhost_forge::Access;
use provider::{Challenge, Grant, Identity};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::Mutex;

/// To sign in at the provider, or to open the one-time link.
const SIGN_IN_TIME: Duration = Duration::from_secs(600);
/// Ends the name of the cookie that ties a sign-in to its browser.
const SIGN_IN_COOKIE: &str = "-sign-in";
const SECRET_BYTES: usize = 32;

pub struct Auth {
    pub is_https: bool,
    pub providers: Vec<Provider>,
    cookie_name: String,
    console: ConsoleConfig,
    directory: Arc<Directory>,
    tokens: Vec<(String, Caller)>,
    sessions: Expiring<Arc<Session>>,
    /// By their OAuth `state`.
    sign_ins: Expiring<Arc<SignIn>>,
    /// The operator that each one-time link lets in.
    links: Expiring<String>,
}

/// A valid cookie or token.
pub enum Credential {
    Session(String, Arc<Session>),
    Token(Caller),
}

pub struct Session {
    csrf: String,
    person: Person,
    /// Absent for the operator who opened a one-time link.
    remote: Option<Remote>,
}

struct Remote {
    provider: usize,
    identity: Identity,
    /// With the time when the provider last vouched for it.
    grant: Mutex<(Grant, Instant)>,
}

/// A sign-in that has gone to its provider.
struct SignIn {
    /// The secret in the cookie of the browser that began it.
    browser: String,
    provider: usize,
    challenge: Challenge,
    next: String,
}

/// What someone may do now.
pub struct Standing {
    pub caller: Caller,
    /// The forge could not be asked about some repository, which is then left out.
    pub is_partial: bool,
}

impl Credential {
    pub fn person(&self) -> &Person {
        match self {
            Self::Session(_, session) => &session.person,
            Self::Token(caller) => &caller.person,
        }
    }

    pub fn csrf(&self) -> Option<&str> {
        match self {
            Self::Session(_, session) => Some(&session.csrf),
            Self::Token(_) => None,
        }
    }
}

impl Auth {
    /// Reads the secrets, and sends nothing.
    pub fn configured(config: &Config, root: &Path) -> healhost_base::Result<Self> {
        let console = &config.console;
        let url = console.url().unwrap_or_default();
        let provider = |it| Provider::new(it, config, format!("{url}/sign-in/callback"));
        let providers: std::result::Result<_, _> = console.sign_ins.iter().map(provider).collect();
        let is_https = url.starts_with("https:");
        let mut auth = Self::new(console.clone())?;
        if is_https {
            // No other host of the same domain can set a cookie with this prefix.
            auth.cookie_name = "__Host-healhost".to_owned();
        }
        Ok(Self {
            is_https,
            providers: providers.map_err(Error::InvalidInput)?,
            tokens: read_tokens(console).map_err(Error::InvalidInput)?,
            directory: Directory::new(config, root)?.into(),
            ..auth
        })
    }

    /// Only `operator` can come in, with the code that is returned.
    pub fn local(operator: String) -> healhost_base::Result<(Self, String)> {
        let (auth, code) = (Self::new(ConsoleConfig::default())?, new_secret()?);
        auth.links.insert(&code, "", operator);
        Ok((auth, code))
    }

    fn new(console: ConsoleConfig) -> healhost_base::Result<Self> {
        Ok(Self {
            is_https: false,
            providers: Vec::new(),
            // A cookie is sent to every port of its host, where other consoles may run.
            cookie_name: format!("healhost-{}", healhost_base::random_id()?),
            directory: Arc::default(),
            tokens: Vec::new(),
            sessions: Expiring::new(Duration::from_hours(console.session_hours.into())),
            sign_ins: Expiring::new(SIGN_IN_TIME),
            links: Expiring::new(SIGN_IN_TIME),
            console,
        })
    }

    /// A request with a wrong token does not fall back to its cookie.
    pub fn credential(&self, headers: &HeaderMap) -> Option<Credential> {
        let authorization = headers.get(AUTHORIZATION).and_then(|it| it.to_str().ok());
        let parts = authorization.and_then(|it| it.split_once(' '));
        if let Some((_, given)) = parts.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        {
            let mut tokens = self.tokens.iter();
            let found = tokens.find(|(token, _)| is_same_secret(given.trim(), token));
            return found.map(|(_, caller)| Credential::Token(caller.clone()));
        }
        let key = cookie(headers, &self.cookie_name)?;
        let session = self.sessions.get(&key)?;
        Some(Credential::Session(key, session))
    }

    /// Nothing, if the provider no longer vouches for the person. Their session then ends.
    pub async fn standing(&self, credential: &Credential) -> Result<Option<Standing>> {
        let (rights, is_partial) = match credential {
            Credential::Token(caller) => (caller.rights.clone(), false),
            Credential::Session(key, session) => match &session.remote {
                None => (Rights::Operator, false),
                Some(remote) if self.is_vouched_for(remote).await? => {
                    self.rights_of(&remote.identity).await?
                }
                Some(_) => {
                    self.sessions.take(key);
                    return Ok(None);
                }
            },
        };
        let person = credential.person().clone();
        let caller = Caller { person, rights };
        Ok(Some(Standing { caller, is_partial }))
    }

    /// Returns the provider's address, and the cookie that ties the sign-in to this browser.
    pub async fn begin(
        &self,
        headers: &HeaderMap,
        provider: usize,
        next: String,
    ) -> Result<(String, String)> {
        let chosen = self.providers.get(provider).ok_or_else(Problem::no_page)?;
        let state = new_secret()?;
        let (url, challenge) = chosen.begin(&state).await.map_err(unavailable)?;
        // Several tabs can sign in at once.
        let browser = self.browser_of(headers).unwrap_or(new_secret()?);
        let cookie = self.set_cookie(SIGN_IN_COOKIE, &browser, SIGN_IN_TIME);
        let sign_in = SignIn {
            browser: browser.clone(),
            provider,
            challenge,
            next,
        };
        self.sign_ins.insert(&state, &browser, sign_in.into());
        Ok((url, cookie))
    }

    /// Returns the address to go on to, and the session's cookie.
    pub async fn finish(
        &self,
        headers: &HeaderMap,
        state: &str,
        code: String,
    ) -> Result<(String, String)> {
        // Otherwise a link could sign its reader in as whoever made it.
        let browser = self.browser_of(headers).unwrap_or_default();
        let sign_in = self
            .sign_ins
            .get(state)
            .filter(|it| is_same_secret(&browser, &it.browser));
        let sign_in = sign_in.and_then(|_| self.sign_ins.take(state));
        let stale = "that sign-in has expired, or began in another browser; start again";
        let sign_in = sign_in.ok_or_else(|| Problem::new(StatusCode::FORBIDDEN, stale))?;
        let provider = &self.providers[sign_in.provider];
        let finished = provider.finish(code, &sign_in.challenge, &self.directory);
        let (identity, grant) = finished.await.map_err(unavailable)?;
        let remote = Remote {
            provider: sign_in.provider,
            grant: Mutex::new((grant, Instant::now())),
            identity,
        };
        let cookie = self.start_session(remote.identity.person.clone(), Some(remote))?;
        Ok((sign_in.next.clone(), cookie))
    }

    /// Returns the session's cookie.
    pub fn open_link(&self, code: &str) -> Result<String> {
        let used = "that link has been used or has expired; run `healhost console` for another";
        let operator = self.links.take(code);
        let operator = operator.ok_or_else(|| Problem::new(StatusCode::FORBIDDEN, used))?;
        self.start_session(Person::local(operator), None)
    }

    /// Returns a cookie that replaces the session's.
    pub fn sign_out(&self, headers: &HeaderMap) -> Option<String> {
        self.sessions.take(&cookie(headers, &self.cookie_name)?)?;
        Some(self.set_cookie("", "", Duration::ZERO))
    }

    fn start_session(&self, person: Person, remote: Option<Remote>) -> Result<String> {
        let (key, csrf, owner) = (new_secret()?, new_secret()?, person.to_string());
        tracing::info!("console: {owner} signed in");
        let session = Session {
            csrf,
            person,
            remote,
        };
        self.sessions.insert(&key, &owner, session.into());
        Ok(self.set_cookie("", &key, self.sessions.lifetime))
    }

    async fn is_vouched_for(&self, remote: &Remote) -> Result<bool> {
        let (grant, checked_at) = &mut *remote.grant.lock().await;
        if checked_at.elapsed() >= Duration::from_secs(self.console.recheck) {
            let (provider, began) = (&self.providers[remote.provider], Instant::now());
            let check = provider.still_knows(&remote.identity, grant, &self.directory);
            if !check.await.map_err(unavailable)? {
                return Ok(false);
            }
            *checked_at = began;
        }
        Ok(true)
    }

    /// Also returns whether they may be incomplete.
    async fn rights_of(&self, identity: &Identity) -> Result<(Rights, bool)> {
        let is_among = |ids: &[String]| ids.iter().any(|id| identity.is_known_as(id));
        match &identity.account {
            _ if is_among(&self.console.auditors) => Ok((Rights::Auditor, false)),
            _ if is_among(&self.console.operators) => Ok((Rights::Operator, false)),
            Some((forge, account)) => {
                let found = self.directory.access(forge, account).await?;
                Ok((Rights::Repos(found.repos), !found.unanswered.is_empty()))
            }
            None => Ok((Rights::Repos(Default::default()), false)),
        }
    }

    fn browser_of(&self, headers: &HeaderMap) -> Option<String> {
        let secret = cookie(headers, &format!("{}{SIGN_IN_COOKIE}", self.cookie_name));
        secret.filter(|it| hex::decode(it).is_ok_and(|it| it.len() == SECRET_BYTES))
    }

    fn set_cookie(&self, suffix: &str, value: &str, lifetime: Duration) -> String {
        // With `Strict`, a link from the forge or from a notice would arrive signed out.
        let cookie = Cookie::build((format!("{}{suffix}", self.cookie_name), value))
            .path("/")
            .http_only(true)
            .secure(self.is_https)
            .same_site(SameSite::Lax)
            .max_age(lifetime.try_into().unwrap_or_default());
        cookie.to_string()
    }
}

/// It takes as long wherever they differ.
pub fn is_same_secret(given: &str, expected: &str) -> bool {
    aws_lc_rs::constant_time::verify_slices_are_equal(given.as_bytes(), expected.as_bytes()).is_ok()
}

fn new_secret() -> healhost_base::Result<String> {
    Ok(hex::encode(random_bytes::<SECRET_BYTES>()?))
}

fn cookie(headers: &HeaderMap, name: &str) -> Option<String> {
    let lines = headers.get_all(COOKIE).into_iter();
    let lines = lines.map(|line| String::from_utf8_lossy(line.as_bytes()));
    let mut cookies = lines.flat_map(Cookie::split_parse).flatten();
    cookies
        .find(|it| it.name() == name)
        .map(|it| it.value().to_owned())
}

fn read_tokens(console: &ConsoleConfig) -> std::result::Result<Vec<(String, Caller)>, String> {
    let mut tokens: Vec<(String, Caller)> = Vec::new();
    for token in &console.tokens {
        let (secret, caller) = read_token(token)?;
        if let Some((_, other)) = tokens.iter().find(|(known, _)| *known == secret) {
            return Err(format!("{} is the same as {}", caller.person, other.person));
        }
        tokens.push((secret, caller));
    }
    Ok(tokens)
}

fn read_token(token: &ApiToken) -> std::result::Result<(String, Caller), String> {
    let repos = |access| Rights::Repos(token.repos.iter().map(|it| (it.clone(), access)).collect());
    let caller = Caller {
        person: Person::local(format!("the token {}", token.name)),
        rights: match token.role {
            TokenRole::Reader => repos(Access::Read),
            TokenRole::Writer => repos(Access::Write),
            TokenRole::Auditor => Rights::Auditor,
            TokenRole::Operator => Rights::Operator,
        },
    };
    Ok((
        healhost_config::server::secret(&token.token_file, ApiToken::KEY)?,
        caller,
    ))
}

/// The cause is for the operator, since whoever is asking has not signed in.
fn unavailable(why: String) -> Problem {
    tracing::warn!("console: {}", healhost_base::text::one_line(&why, 1000));
    let why = "the sign-in provider did not confirm who you are; try again, or tell the operator";
    Problem::new(StatusCode::BAD_GATEWAY, why)
}
