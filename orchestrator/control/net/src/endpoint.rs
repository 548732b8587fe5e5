//! A server's base URL, as the configuration gives it.

use hyper::Uri;
use std::net::IpAddr;

pub struct Endpoint {
    pub is_tls: bool,
    /// In lower case, and without an IPv6 address's brackets.
    pub host: String,
    pub(crate) port: u16,
    pub authority: String,
    /// With no slash at its end.
    pub path: String,
}

impl Endpoint {
    /// Errors do not quote the URL, which may hold a secret.
    pub fn parse(url: &str) -> Result<Self, String> {
        let uri: Uri = url
            .parse()
            .map_err(|cause| format!("its URL is malformed: {cause}"))?;
        let (Some(scheme @ ("http" | "https")), Some(authority)) =
            (uri.scheme_str(), uri.authority())
        else {
            return Err("its URL must start with https:// or http://".into());
        };
        if authority.as_str().contains('@') || url.contains(['?', '#']) {
            return Err("its URL must hold no password, query or fragment".into());
        } else if authority.host().is_empty()
            || (uri.port().is_none() && authority.as_str() != authority.host())
        {
            return Err("its URL has a malformed host or port".into());
        }
        let is_tls = scheme == "https";
        Ok(Self {
            is_tls,
            host: authority
                .host()
                .trim_matches(['[', ']'])
                .to_ascii_lowercase(),
            port: uri.port_u16().unwrap_or(if is_tls { 443 } else { 80 }),
            authority: authority.to_string(),
            path: uri.path().trim_end_matches('/').to_owned(),
        })
    }

    /// The scheme and the authority, to which a path can be appended.
    pub fn origin(&self) -> String {
        let scheme = if self.is_tls { "https" } else { "http" };
        format!("{scheme}://{}", self.authority)
    }

    pub fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }

    pub fn has_origin_of(&self, other: &Self) -> bool {
        (self.is_tls, &self.host, self.port) == (other.is_tls, &other.host, other.port)
    }

    pub(crate) fn host_and_port(&self) -> String {
        if self.host.contains(':') {
            format!("[{}]:{}", self.host, self.port)
        } else {
            format!("{}:{}", self.host, self.port)
        }
    }
}
