//! The HTTP client that outbound calls share: reqwest, with healhost's trust and limits.

use crate::proxy::{self, Environment, HostProxy};
use crate::trust::Trust;
use bytes::Bytes;
use reqwest::header::{HeaderMap, HeaderValue, RETRY_AFTER};
use reqwest::{ClientBuilder, NoProxy, Proxy, Response, redirect, retry};
use std::error::Error;

const USER_AGENT: &str = concat!("healhost/", env!("CARGO_PKG_VERSION"));

/// Starts a client that uses the host's proxy, and neither follows a redirect nor repeats a
/// request. It has no time-out: each caller sets its own.
pub fn builder(trust: &Trust, env: Environment) -> Result<ClientBuilder, String> {
    let mut builder = ClientBuilder::new()
        .tls_backend_preconfigured((*trust.tls).clone())
        .user_agent(USER_AGENT)
        .redirect(redirect::Policy::none())
        .referer(false)
        .retry(retry::never())
        .tcp_user_timeout(None)
        .no_proxy();
    if trust.has_roots
        && let Some(proxy) = proxy_for(true, env)?
    {
        builder = builder.proxy(proxy);
    }
    match proxy_for(false, env) {
        Ok(Some(proxy)) => Ok(builder.proxy(proxy)),
        Ok(None) => Ok(builder),
        // A SOCKS `ALL_PROXY` beside a usable `HTTPS_PROXY` must not stop https. Plain requests
        // are then refused, since they would bypass the proxy.
        Err(_) if trust.has_roots => Ok(builder.https_only(true)),
        Err(unusable) => Err(unusable),
    }
}

fn proxy_for(is_tls: bool, env: Environment) -> Result<Option<Proxy>, String> {
    let Some(host_proxy) = HostProxy::for_scheme(is_tls, env)? else {
        return Ok(None);
    };
    let url = host_proxy.endpoint.origin();
    let proxy = if is_tls {
        Proxy::https(url)
    } else {
        Proxy::http(url)
    };
    let mut proxy = proxy.map_err(describe)?;
    if let Some(Ok(authorization)) = host_proxy.authorization.map(HeaderValue::try_from) {
        proxy = proxy.custom_http_auth(authorization);
    }
    Ok(Some(
        proxy.no_proxy(NoProxy::from_string(&proxy::exemptions(env))),
    ))
}

/// Words an error by its causes. It leaves out the URL, which may hold a secret.
pub fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    // The wrappers say only "error sending request" and "client error (Connect)".
    let causes: Vec<String> = std::iter::successors(error.source(), |&cause| cause.source())
        .filter(|cause| !cause.is::<reqwest::Error>())
        .filter(|cause| !cause.is::<hyper_util::client::legacy::Error>())
        .map(ToString::to_string)
        .collect();
    if causes.is_empty() {
        return error.to_string();
    }
    causes.join(": ")
}

/// The next part of a response's body, or `None` at its end.
pub async fn next_chunk(response: &mut Response) -> Result<Option<Bytes>, String> {
    let chunk = response.chunk().await;
    chunk.map_err(|error| format!("its answer was cut: {}", describe(error)))
}

/// Reads a whole body, and fails as soon as it is longer than `max` bytes.
pub async fn read_at_most(mut response: Response, max: usize) -> Result<Bytes, String> {
    let mut body = Vec::new();
    while let Some(chunk) = next_chunk(&mut response).await? {
        if body.len() + chunk.len() > max {
            return Err(format!("its answer is longer than {max} bytes"));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body.into())
}

/// The seconds that `Retry-After` asks for, whether it gives a number or a date.
pub fn retry_after(headers: &HeaderMap) -> Option<u64> {
    let value = headers.get(RETRY_AFTER)?.to_str().ok()?;
    value.trim().parse().ok().or_else(|| {
        let parser = jiff::fmt::rfc2822::DateTimeParser::new();
        let then = parser.parse_timestamp(value).ok()?;
        let seconds = then.as_second() - jiff::Timestamp::now().as_second();
        Some(seconds.try_into().unwrap_or(0))
    })
}
