//! The host's HTTP proxy, as its environment variables name it.

use crate::endpoint::Endpoint;
use hyper::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};

/// Each is also read in lower case.
pub const PROXY_VARIABLES: [&str; 4] = ["HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY"];

/// Reads an environment variable. Tests pass their own.
pub type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

pub(crate) struct HostProxy {
    pub endpoint: Endpoint,
    /// The value of `Proxy-Authorization`.
    pub authorization: Option<String>,
}

impl HostProxy {
    /// The proxy for https or for plain http, whatever `NO_PROXY` says.
    pub fn for_scheme(is_tls: bool, env: Environment) -> Result<Option<Self>, String> {
        let name = if is_tls { "HTTPS_PROXY" } else { "HTTP_PROXY" };
        let Some(url) = variable(name, env).or_else(|| variable("ALL_PROXY", env)) else {
            return Ok(None);
        };
        let unusable = || format!("{name} must be an http:// or https:// URL");
        let any_host = Uri::from_static("https://host.invalid");
        let proxy = intercept(&url, "", &any_host).ok_or_else(unusable)?;
        let authorization = proxy.basic_auth().and_then(|value| value.to_str().ok());
        Ok(Some(Self {
            endpoint: Endpoint::parse(&proxy.uri().to_string()).map_err(|_| unusable())?,
            authorization: authorization.map(str::to_owned),
        }))
    }

    /// The proxy for `target`, unless `NO_PROXY` exempts it.
    pub fn towards(target: &Endpoint, env: Environment) -> Result<Option<Self>, String> {
        let destination: Uri = format!("https://{}", target.authority)
            .parse()
            .map_err(|cause| format!("its URL is malformed: {cause}"))?;
        if intercept("proxy.invalid", &exemptions(env), &destination).is_none() {
            return Ok(None);
        }
        Self::for_scheme(target.is_tls, env)
    }
}

/// The hosts that are reached without the proxy.
pub(crate) fn exemptions(env: Environment) -> String {
    variable("NO_PROXY", env).unwrap_or_else(|| "localhost,127.0.0.0/8,::1".into())
}

fn variable(name: &str, env: Environment) -> Option<String> {
    env(name).or_else(|| env(&name.to_ascii_lowercase()))
}

/// hyper-util parses a proxy's URL and the exemptions only as part of a match.
fn intercept(proxy: &str, exemptions: &str, destination: &Uri) -> Option<Intercept> {
    let matcher = Matcher::builder().all(proxy).no(exemptions).build();
    matcher.intercept(destination)
}
