//! Judges a guest's request, and builds the one that is sent from its harmless parts.

use super::hosts::Origin;
use super::refusal::Refusal;
use super::{path, upload_pack};
use hyper::body::{Body, Incoming};
use hyper::header::{CONTENT_TYPE, HOST, HeaderValue, UPGRADE};
use hyper::http::request::Parts;
use hyper::{HeaderMap, Method, Uri};
use percent_encoding::percent_decode_str;

/// The headers that go on. Credentials, cookies and method overrides are not among them.
const FORWARDED: [&str; 10] = [
    "accept",
    "accept-encoding",
    "cache-control",
    "git-protocol",
    "if-modified-since",
    "if-none-match",
    "if-range",
    "pragma",
    "range",
    "user-agent",
];
const MAX_TARGET: usize = 8 << 10;

/// A request that only downloads. Its host has not been judged.
#[derive(Clone)]
pub struct DownloadRequest {
    pub method: Method,
    pub origin: Origin,
    pub path: String,
    pub query: Option<String>,
    pub headers: HeaderMap,
}

impl DownloadRequest {
    /// `tunnel` is where the connection's CONNECT led, if it had one.
    pub fn judge(head: &Parts, body: &Incoming, tunnel: Option<&Origin>) -> Result<Self, Refusal> {
        let origin = origin(head, tunnel).map_err(Refusal::Malformed)?;
        let path = path::normalise(head.uri.path());
        let query = head.uri.query();
        if path.len() + query.map_or(0, str::len) > MAX_TARGET {
            return Err(Refusal::forbidden("its URL is over 8 KiB"));
        } else if head.headers.contains_key(UPGRADE) {
            return Err(Refusal::forbidden("it asks for another protocol"));
        }
        let mut headers = HeaderMap::new();
        for name in FORWARDED {
            for value in head.headers.get_all(name) {
                headers.append(name, value.clone());
            }
        }
        let git_fetch = HeaderValue::from_static(upload_pack::CONTENT_TYPE);
        let is_git_fetch = path.ends_with("/git-upload-pack")
            && query.is_none()
            && head.headers.get(CONTENT_TYPE) == Some(&git_fetch);
        let is_git_push = percent_decode_str(query.unwrap_or_default())
            .decode_utf8_lossy()
            .contains("service=git-receive-pack");
        match head.method {
            Method::GET | Method::HEAD if !body.is_end_stream() => {
                return Err(Refusal::forbidden("a download has no body"));
            }
            Method::GET | Method::HEAD if !is_git_push => {}
            Method::POST if is_git_fetch => drop(headers.insert(CONTENT_TYPE, git_fetch)),
            _ => return Err(Refusal::forbidden("only downloads are forwarded")),
        }
        Ok(Self {
            method: head.method.clone(),
            query: query.map(str::to_owned),
            origin,
            path,
            headers,
        })
    }

    /// A request of the gateway's own. An error does not quote the URL, which may hold a password.
    pub fn get(url: &str) -> Result<Self, String> {
        let uri: Uri = url.parse().map_err(|_| "it is not a URL")?;
        let authority = uri.authority().map_or("", |it| it.as_str());
        let is_tls = match uri.scheme_str() {
            _ if authority.contains('@') => {
                return Err("it holds a user; give that in a [[gateway.credential]]".into());
            }
            Some(scheme @ ("http" | "https")) => scheme == "https",
            _ => return Err("it is not an http or https URL".into()),
        };
        Ok(Self {
            method: Method::GET,
            origin: Origin::parse(is_tls, authority)?,
            path: path::normalise(uri.path()),
            query: uri.query().map(str::to_owned),
            headers: HeaderMap::new(),
        })
    }

    /// Its path and query.
    pub fn target(&self) -> String {
        match &self.query {
            Some(query) => format!("{}?{query}", self.path),
            None => self.path.clone(),
        }
    }

    /// With no query, because that is where signed URLs keep their secrets.
    pub fn url(&self) -> String {
        format!("{}{}", self.origin, self.path)
    }
}

/// A request's method and target, with no user, password or query.
pub fn describe(head: &Parts, tunnel: Option<&Origin>) -> String {
    let method = &head.method;
    let path = head.uri.path();
    match (tunnel, head.uri.scheme_str()) {
        (Some(origin), _) => format!("{method} {origin}{path}"),
        (None, Some(scheme)) => format!("{method} {scheme}://{}{path}", authority(head)),
        (None, None) => format!("{method} {}{path}", authority(head)),
    }
}

/// The host and port in a request's first line.
pub fn authority(head: &Parts) -> &str {
    let authority = head.uri.authority().map_or("", |all| all.as_str());
    authority.rsplit('@').next().unwrap_or_default()
}

fn origin(head: &Parts, tunnel: Option<&Origin>) -> Result<Origin, String> {
    let named = match head.uri.scheme_str() {
        Some(scheme @ ("http" | "https")) => {
            Some(Origin::parse(scheme == "https", authority(head))?)
        }
        Some(_) => return Err("only http and https are forwarded".into()),
        None => None,
    };
    let Some(tunnel) = tunnel else {
        return named.ok_or_else(|| "this is a proxy, which needs a whole URL".into());
    };
    // A server that hosts many sites chooses among them by this header.
    let is_tunnels = |value: &HeaderValue| {
        let host = value.to_str().unwrap_or_default();
        let own = Ok(tunnel);
        Origin::parse(tunnel.is_tls, host).as_ref() == own
    };
    if head.headers.get_all(HOST).iter().all(is_tunnels) && named.is_none_or(|n| n == *tunnel) {
        Ok(tunnel.clone())
    } else {
        Err("its Host is not that of its tunnel".into())
    }
}
