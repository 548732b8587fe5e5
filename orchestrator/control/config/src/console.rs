//! The `[console]` table.

use crate::Config;
use healhost_base::settings::{NamedFile, check_ranges};
use healhost_net::Endpoint;
use serde::Deserialize;
use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::PathBuf;

/// With the time that asking takes, a loss of access has effect within five minutes.
const MAX_RECHECK_SECS: u64 = 240;

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct ConsoleConfig {
    pub listen: Option<SocketAddr>,
    /// The address that people open, if that is not `listen`.
    url: Option<String>,
    pub tls_cert_file: Option<PathBuf>,
    pub tls_key_file: Option<PathBuf>,
    pub session_hours: u32,
    /// Seconds for which the forge's word on a person's access stands.
    pub recheck: u64,
    /// Both have people's stable ids.
    pub operators: Vec<String>,
    pub auditors: Vec<String>,
    #[serde(rename = "sign_in")]
    pub sign_ins: Vec<SignIn>,
    #[serde(rename = "token")]
    pub tokens: Vec<ApiToken>,
}

/// An OAuth application on a forge or, with `issuer`, on an OpenID Connect provider.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[console.sign_in]] table")]
pub struct SignIn {
    /// The name of the forge that these people have accounts on, if it is not the default one.
    forge: Option<String>,
    pub issuer: Option<String>,
    /// The provider's claim that holds a person's login on that forge.
    pub login_claim: Option<String>,
    pub client_id: String,
    pub client_secret_file: Option<PathBuf>,
    pub ca_file: Option<PathBuf>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[console.token]] table")]
pub struct ApiToken {
    pub name: String,
    pub token_file: PathBuf,
    pub role: TokenRole,
    /// The repositories of a `reader` or a `writer`.
    #[serde(default)]
    pub repos: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TokenRole {
    Reader,
    Writer,
    Auditor,
    Operator,
}

impl Default for ConsoleConfig {
    fn default() -> Self {
        Self {
            listen: None,
            url: None,
            tls_cert_file: None,
            tls_key_file: None,
            session_hours: 8,
            recheck: MAX_RECHECK_SECS,
            operators: Vec::new(),
            auditors: Vec::new(),
            sign_ins: Vec::new(),
            tokens: Vec::new(),
        }
    }
}

impl ConsoleConfig {
    /// The address that people open, with no slash at its end. Absent if no console is served.
    pub fn url(&self) -> Option<String> {
        let scheme = self.tls_cert_file.as_ref().map_or("http", |_| "https");
        let own = format!("{scheme}://{}", self.listen?);
        let given = self.url.as_ref();
        Some(given.map_or(own, |url| url.trim_end_matches('/').to_owned()))
    }

    pub fn heal_url(&self, id: &str) -> Option<String> {
        Some(format!("{}/heals/{id}", self.url()?))
    }

    pub fn repo_url(&self, name: &str) -> Option<String> {
        Some(format!("{}/repos/{name}", self.url()?))
    }

    pub(crate) fn files(&mut self) -> impl Iterator<Item = NamedFile<'_>> {
        let own = [
            NamedFile::public("console.tls_cert_file", &mut self.tls_cert_file),
            NamedFile::secret("console.tls_key_file", &mut self.tls_key_file),
        ];
        let of_sign_ins = self.sign_ins.iter_mut().flat_map(|it| {
            [
                NamedFile::secret(SignIn::SECRET_KEY, &mut it.client_secret_file),
                NamedFile::public(SignIn::CA_KEY, &mut it.ca_file),
            ]
        });
        let of_tokens = self.tokens.iter_mut().map(|it| NamedFile {
            key: ApiToken::KEY,
            path: &mut it.token_file,
            is_secret: true,
        });
        (own.into_iter().chain(of_sign_ins).flatten()).chain(of_tokens)
    }

    /// Reads no file, because only the service is given its credentials.
    pub(crate) fn validate(&self, config: &Config) -> Result<(), String> {
        let hours = Some(self.session_hours.into());
        check_ranges(&[
            ("console.session_hours", hours, 1..=168),
            ("console.recheck", Some(self.recheck), 1..=MAX_RECHECK_SECS),
        ])?;
        let mut people = self.operators.iter().chain(&self.auditors);
        if let Some(name) = people.find(|id| !is_stable_id(id)) {
            return Err(format!(
                "console.operators and auditors take stable ids, such as \"github.com/id/1234\", \
                 and {name:?} is none; people see their own after they sign in"
            ));
        } else if let Some(id) = self.operators.iter().find(|id| self.auditors.contains(id)) {
            return Err(format!("{id:?} is in both console.operators and auditors"));
        }
        (self.sign_ins.iter()).try_for_each(|sign_in| sign_in.validate(config))?;
        let mut names = BTreeSet::new();
        for token in &self.tokens {
            token.validate(config)?;
            if !names.insert(&token.name) {
                return Err(format!("the token name {:?} is used twice", token.name));
            }
        }
        self.validate_address()
    }

    fn validate_address(&self) -> Result<(), String> {
        let is_plain = self.tls_cert_file.is_none();
        if is_plain != self.tls_key_file.is_none() {
            return Err("set both console.tls_cert_file and tls_key_file, or neither".into());
        }
        let (Some(listen), Some(url)) = (self.listen, self.url()) else {
            return Ok(());
        };
        if is_plain && !listen.ip().is_loopback() {
            return Err(format!(
                "console.listen {listen} is not on loopback, so it needs console.tls_cert_file"
            ));
        } else if self.url.is_none() && (listen.ip().is_unspecified() || listen.port() == 0) {
            return Err("set console.url to the address that people open".into());
        } else if !is_plain && !url.starts_with("https://") {
            return Err("with console.tls_cert_file, console.url must use https".into());
        } else if self.sign_ins.is_empty() && self.tokens.is_empty() {
            return Err(
                "console.listen needs a [[console.sign_in]] or a [[console.token]]; \
                        `healhost console` needs no set-up"
                    .into(),
            );
        }
        match secure_endpoint("console.url", &url)?.path.as_str() {
            "" => Ok(()),
            _ => Err("console.url must have no path".into()),
        }
    }
}

impl SignIn {
    pub const SECRET_KEY: &str = "console.sign_in.client_secret_file";
    pub const CA_KEY: &str = "console.sign_in.ca_file";

    /// The key in [`Config::forges`] of the forge whose accounts it stands for, if there is one.
    pub fn forge<'a>(&self, config: &'a Config) -> Option<&'a String> {
        let found = match &self.forge {
            _ if self.issuer.is_some() && self.login_claim.is_none() => None,
            Some(name) => config.forges.get_key_value(name),
            None => config.default_forge(),
        };
        found.map(|(name, _)| name)
    }

    fn validate(&self, config: &Config) -> Result<(), String> {
        if let Some(issuer) = &self.issuer {
            secure_endpoint("console.sign_in.issuer", issuer)?;
        }
        let has_claim = self.login_claim.is_some();
        let complaint = match self.issuer {
            _ if self.client_id.trim().is_empty() => "`client_id` is empty",
            None if has_claim => "`login_claim` needs `issuer`",
            Some(_) if !has_claim && self.forge.is_some() => "`forge` needs `login_claim`",
            Some(_) if !has_claim => return Ok(()),
            _ if self.forge(config).is_none() => "set `forge` to the name of one of `forges`",
            _ => return Ok(()),
        };
        Err(format!("in a [[console.sign_in]], {complaint}"))
    }
}

impl ApiToken {
    pub const KEY: &str = "console.token.token_file";

    fn validate(&self, config: &Config) -> Result<(), String> {
        let is_word = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
        let is_watched = |name: &String| config.watched().any(|repo| repo.name == *name);
        let needs_repos = matches!(self.role, TokenRole::Reader | TokenRole::Writer);
        let complaint = if self.name.is_empty() || !self.name.chars().all(is_word) {
            "`name` must be of letters, digits, - and _".to_owned()
        } else if needs_repos == self.repos.is_empty() {
            "a reader or a writer needs `repos`, and no other role takes it".to_owned()
        } else if let Some(name) = self.repos.iter().find(|name| !is_watched(name)) {
            format!("{name:?} is no watched repository")
        } else {
            return Ok(());
        };
        Err(format!("in the token {:?}, {complaint}", self.name))
    }
}

/// The stable id of the account `subject` on the forge or identity provider at `url`.
pub fn stable_id(url: &str, subject: impl std::fmt::Display) -> String {
    let (_, place) = url.split_once("://").unwrap_or(("", url));
    let place = place.trim_end_matches('/').to_lowercase();
    format!("{place}/id/{subject}")
}

fn is_stable_id(text: &str) -> bool {
    let parts = text
        .split_once("/id/")
        .filter(|_| !text.contains(char::is_whitespace));
    parts.is_some_and(|(place, subject)| !subject.is_empty() && stable_id(place, subject) == text)
}

fn secure_endpoint(key: &str, url: &str) -> Result<Endpoint, String> {
    let endpoint = Endpoint::parse(url).map_err(|why| format!("{key}: {why}"))?;
    if !endpoint.is_tls && !endpoint.is_loopback() {
        return Err(format!("{key} is not on loopback, so it must use https"));
    }
    Ok(endpoint)
}

#[cfg(test)]
mod tests {
    use crate::Config;

    const FORGE: &str = "[forge]\ntoken_file = 'a'\n[[repo]]\nname = 'acme/app'\n";
    const SIGN_IN: &str = "sign_in = [{client_id = 'c'}]\n";

    fn parse(console: &str) -> Result<Config, String> {
        Config::parse(&format!("{FORGE}[console]\n{console}"))
    }

    #[test]
    fn the_address_is_the_listeners_unless_one_is_given() {
        let url = |keys: &str| parse(&format!("{SIGN_IN}{keys}")).unwrap().console.url();
        assert_eq!(url("url = 'https://a.invalid'"), None);
        assert_eq!(url("listen = '[::1]:80'").unwrap(), "http://[::1]:80");
        let proxied = url("listen = '127.0.0.1:80'\nurl = 'https://a.invalid/'");
        assert_eq!(proxied.unwrap(), "https://a.invalid");
    }

    #[test]
    fn an_unsafe_or_useless_console_is_refused() {
        let served = |keys: &str| format!("{SIGN_IN}listen = '127.0.0.1:80'\n{keys}");
        let token = |keys: &str| format!("token = [{{name = 't', token_file = 'f', {keys}}}]");
        for (text, expected) in [
            (format!("{SIGN_IN}listen = '0.0.0.0:80'"), "tls_cert_file"),
            (served("url = 'http://a.invalid'"), "must use https"),
            (served("url = 'https://a.invalid/heal'"), "no path"),
            (
                served("auditors = ['https://a.invalid/id/1']"),
                "stable ids",
            ),
            (served("auditors = ['A.invalid/id/1']"), "stable ids"),
            (served("recheck = 300"), "from 1 to 240"),
            (served("operators = ['alice']"), "stable ids"),
            ("listen = '127.0.0.1:80'".into(), "needs a [[console"),
            (token("role = 'reader'"), "needs `repos`"),
            (token("role = 'operator', repos = ['acme/app']"), "no other"),
            (token("role = 'writer', repos = ['a/b']"), "no watched"),
            (
                "sign_in = [{client_id = 'c', issuer = 'http://a.invalid'}]".into(),
                "must use https",
            ),
            (
                "sign_in = [{client_id = 'c', forge = 'other'}]".into(),
                "one of `forges`",
            ),
        ] {
            let error = parse(&text).unwrap_err();
            assert!(error.contains(expected), "{text}: {error}");
        }
    }
}
