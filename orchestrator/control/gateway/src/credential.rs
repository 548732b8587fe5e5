//! The host's credentials, each good under one URL prefix.

use super::config::CredentialConfig;
use super::hosts::Origin;
use super::path::Segments;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use healhost_net::Endpoint;
use hyper::header::{AUTHORIZATION, HeaderName, HeaderValue};

/// A shorter secret would turn up in packages by chance, and so could not be kept from a guest.
const MIN_SECRET_LEN: usize = 8;

pub struct Credential {
    origin: Origin,
    prefix: Segments,
    pub header: HeaderName,
    pub value: HeaderValue,
    /// The secret, in each spelling that a server could repeat.
    pub secrets: Vec<String>,
}

impl Credential {
    pub fn load(config: &CredentialConfig) -> Result<Self, String> {
        let endpoint = Endpoint::parse(&config.prefix)?;
        let origin = Origin::parse(endpoint.is_tls, &endpoint.authority)?;
        if !origin.is_tls && !origin.host.is_loopback() {
            return Err(format!("it would go to {origin} unencrypted; use https"));
        }
        let prefix = Segments::of(&endpoint.path).ok_or("its prefix must be a plain ASCII path")?;

        let file = &config.secret_file;
        let text = std::fs::read_to_string(file)
            .map_err(|cause| format!("cannot read its secret file {file:?}: {cause}"))?;
        let secret = text.trim_start_matches('\u{feff}').trim();
        if secret.len() < MIN_SECRET_LEN || !secret.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        {
            return Err(format!(
                "{file:?} must hold one line of at least {MIN_SECRET_LEN} ASCII characters"
            ));
        }
        let mut secrets = vec![secret.to_owned()];
        let (header, value) = match (&config.username, &config.header) {
            (None, None) => (AUTHORIZATION, format!("Bearer {secret}")),
            (Some(user), None) => {
                let pair = STANDARD.encode(format!("{user}:{secret}"));
                secrets.push(pair.trim_end_matches('=').to_owned());
                (AUTHORIZATION, format!("Basic {pair}"))
            }
            (None, Some(name)) => {
                // The file may start with a scheme, as in `token abc`.
                let token = secret.split_once(' ').map(|(_, token)| token.to_owned());
                secrets.extend(token.filter(|token| token.len() >= MIN_SECRET_LEN));
                let header = name
                    .parse()
                    .map_err(|_| format!("{name:?} is no header name"))?;
                (header, secret.to_owned())
            }
            (Some(_), Some(_)) => return Err("give `username` or `header`, not both".into()),
        };
        let mut value = HeaderValue::try_from(value).map_err(|cause| cause.to_string())?;
        value.set_sensitive(true);
        Ok(Self {
            origin,
            prefix,
            header,
            value,
            secrets,
        })
    }

    /// The one with the longest prefix that holds `path`.
    pub fn choose<'a>(all: &'a [Self], origin: &Origin, path: &str) -> Option<&'a Self> {
        let path = Segments::of(path)?;
        all.iter()
            .filter(|credential| credential.origin == *origin && path.is_under(&credential.prefix))
            .max_by_key(|credential| credential.prefix.depth())
    }
}
