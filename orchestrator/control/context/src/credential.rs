//! A secret that the host adds to a query.

use super::header::header_name;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use healhost_base::secret_file;
use healhost_base::settings::NamedFile;
use hyper::header::{AUTHORIZATION, HeaderName, HeaderValue};
use serde::Deserialize;
use std::path::PathBuf;

const KEY: &str = "context.query.credential.secret_file";
/// A shorter one could not be removed from a reply without ruining it.
const MIN_SECRET_LEN: usize = 8;

#[derive(Debug, Clone, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a [[context.query.credential]] table"
)]
pub struct CredentialConfig {
    secret_file: PathBuf,
    username: Option<String>,
    header: Option<String>,
}

impl CredentialConfig {
    pub fn file(&mut self) -> NamedFile<'_> {
        NamedFile {
            key: KEY,
            path: &mut self.secret_file,
            is_secret: true,
        }
    }

    pub fn header(&self) -> Result<HeaderName, String> {
        match (&self.header, &self.username) {
            (Some(_), Some(_)) => Err("a credential takes `username` or `header`, not both".into()),
            (Some(name), None) => header_name(name),
            (None, _) => Ok(AUTHORIZATION),
        }
    }

    /// The header's value. Each form in which a service could echo it is added to `secrets`.
    pub fn load(&self, secrets: &mut Vec<String>) -> Result<HeaderValue, String> {
        let path = &self.secret_file;
        let line = secret_file::read(path, KEY)?;
        // The file may start with a scheme, as in `Token abc`.
        let secret = line.split_once(' ').map_or(&*line, |(_, rest)| rest.trim());
        if secret.len() < MIN_SECRET_LEN || !line.bytes().all(|byte| (b' '..=b'~').contains(&byte))
        {
            return Err(format!(
                "{KEY} {path:?} must hold one line of ASCII, with a secret of at least {MIN_SECRET_LEN} \
                 characters"
            ));
        }
        secrets.push(secret.to_owned());
        let value = match &self.username {
            Some(user) => {
                let pair = STANDARD.encode(format!("{user}:{line}"));
                secrets.push(pair.trim_end_matches('=').to_owned());
                format!("Basic {pair}")
            }
            None if self.header.is_none() && secret == line => format!("Bearer {line}"),
            None => line,
        };
        let mut value = HeaderValue::try_from(value).map_err(|cause| cause.to_string())?;
        value.set_sensitive(true);
        Ok(value)
    }
}
