//! The HTTP client that outbound calls share: reqwest, with healhost's trust and limits.

use crate::endpoint::Endpoint;
use crate::proxy::{self, Environment, HostProxy};
use crate::trust::Trust;
use bytes::Bytes;
use reqwest::header::{HeaderMap, HeaderValue, RETRY_AFTER};
use reqwest::{Client, ClientBuilder, NoProxy, Proxy, Response, redirect, retry};
use std::error::Error;

pub const USER_AGENT: &str = concat!("healhost/", env!("CARGO_PKG_VERSION"));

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

/// A client for occasional requests. It keeps no idle connection, which the server could close
/// just as the next request is sent.
pub fn unpooled(trust: &Trust, env: Environment) -> Result<Client, String> {
    let builder = builder(trust, env)?.pool_max_idle_per_host(0);
    builder.build().map_err(describe)
}

/// The credential of the proxy that `target` is reached through, which no log may hold.
pub fn proxy_secret(target: &Endpoint, env: Environment) -> Result<Option<String>, String> {
    Ok(HostProxy::towards(target, env)?.and_then(|proxy| proxy.secret()))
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

#[cfg(test)]
mod tests {
    use super::*;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    const TIMEOUT: std::time::Duration = std::time::Duration::from_secs(10);

    async fn listen() -> (TcpListener, String) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        (listener, address)
    }

    /// Answers one request with `response`, and returns the request's head.
    async fn answer(listener: &TcpListener, response: &str) -> String {
        let accepted = tokio::time::timeout(TIMEOUT, listener.accept()).await;
        let (mut socket, _) = accepted.unwrap().unwrap();
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            head.push(socket.read_u8().await.unwrap());
        }
        let response = format!("HTTP/1.1 {response}");
        socket.write_all(response.as_bytes()).await.unwrap();
        String::from_utf8(head).unwrap()
    }

    fn client(has_roots: bool, variables: &[(&str, &str)]) -> Result<Client, String> {
        let mut trust = Trust::new(None, "", false).unwrap();
        trust.has_roots = has_roots;
        let env = |name: &str| Some(variables.iter().find(|it| it.0 == name)?.1.to_owned());
        let builder = builder(&trust, &env)?.timeout(TIMEOUT);
        builder.build().map_err(describe)
    }

    #[tokio::test]
    async fn the_hosts_proxy_is_used_with_its_password_and_by_default_not_for_loopback() {
        let (proxy, proxy_address) = listen().await;
        let (server, address) = listen().await;
        let url = format!("http://user:p%40ss@{proxy_address}");
        let proxied = client(true, &[("all_proxy", &url), ("NO_PROXY", "other.test")]).unwrap();
        for (scheme, expected) in [("http", "GET http://"), ("https", "CONNECT ")] {
            let request = proxied.get(format!("{scheme}://{address}/")).send();
            let (head, _) = tokio::join!(answer(&proxy, "407 No\r\n\r\n"), request);
            assert!(head.starts_with(&format!("{expected}{address}")), "{head}");
            assert!(head.contains("Basic dXNlcjpwQHNz"), "{head}");
        }
        let direct = client(true, &[("all_proxy", &url)]).unwrap();
        let request = direct.get(format!("http://{address}/")).send();
        let (head, _) = tokio::join!(answer(&server, "200 OK\r\n\r\n"), request);
        assert!(head.starts_with("GET / "), "{head}");
    }

    #[tokio::test]
    async fn an_unusable_proxy_is_never_bypassed() {
        let (_server, address) = listen().await;
        let socks = format!("socks5://{address}");
        for (has_roots, name) in [(true, "HTTPS_PROXY"), (false, "HTTP_PROXY")] {
            let error = client(has_roots, &[(name, &socks)]).unwrap_err();
            assert!(error.starts_with(name), "{error}");
        }
        let tls_only = client(true, &[("HTTP_PROXY", &socks)]).unwrap();
        let sent = tls_only.get(format!("http://{address}/")).send().await;
        assert!(sent.unwrap_err().is_builder());
    }

    #[tokio::test]
    async fn a_redirect_is_returned_a_long_body_is_refused_and_no_error_quotes_the_url() {
        let (server, address) = listen().await;
        let client = client(false, &[]).unwrap();
        let get = || client.get(format!("http://{address}/hush")).send();
        for (max, is_read) in [(4, true), (3, false)] {
            let moved = "302 Found\r\nlocation: /next\r\n\r\nbody";
            let response = tokio::join!(answer(&server, moved), get()).1.unwrap();
            assert_eq!(response.status(), 302);
            assert_eq!(read_at_most(response, max).await.is_ok(), is_read);
        }
        let missing = tokio::join!(answer(&server, "404 No\r\n\r\n"), get()).1;
        let why = describe(missing.unwrap().error_for_status().unwrap_err());
        assert!(why.contains("404") && !why.contains("hush"), "{why}");
        let why = describe(tokio::join!(answer(&server, ""), get()).1.unwrap_err());
        assert!(why.contains("closed") && !why.contains("hush"), "{why}");
    }
}
