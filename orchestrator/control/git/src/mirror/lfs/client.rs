//! Follows the links that an LFS server gives. A link may lead to the public internet or to the
//! repository's own kind of network, and nowhere else.
//!
//! Each hop's addresses are checked and then pinned, also through a proxy. reqwest's redirect policy
//! can neither resolve a name nor pin one, so redirects are followed here.

use crate::mirror::Source;
use crate::mirror::address::Server;
use healhost_net::address::is_public;
use healhost_net::transport::Transport;
use healhost_net::{Endpoint, Trust, process_variable};
use hyper::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HOST, LOCATION, USER_AGENT};
use hyper::{Method, Request, Uri};
use reqwest::Response;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

const MEDIA_TYPE: &str = "application/vnd.git-lfs+json";
const MAX_REDIRECTS: usize = 5;
const TIMEOUT: Duration = Duration::from_secs(300);

/// A URL, and the headers that authorise it. Both can be secret, so no error quotes them.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Link {
    pub href: String,
    pub header: Option<BTreeMap<String, String>>,
}

/// The kinds of network that a repository is served from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Zone {
    Public,
    Private,
    Loopback,
}

impl Zone {
    /// Absent for link-local and other special addresses.
    fn of(address: IpAddr) -> Option<Self> {
        match address {
            _ if is_public(address) => Some(Self::Public),
            _ if address.is_loopback() => Some(Self::Loopback),
            IpAddr::V4(address) => address.is_private().then_some(Self::Private),
            // AWS keeps its metadata service among the unique local addresses.
            IpAddr::V6(address) => (address.is_unique_local()
                && address.segments()[..2] != [0xfd00, 0xec2])
            .then_some(Self::Private),
        }
    }
}

pub struct Client<'a> {
    source: &'a Server,
    authorization: Option<&'a str>,
    /// Where the source is. Its links may lead there, or to the internet.
    home: Zone,
    trust: Trust,
}

impl<'a> Client<'a> {
    pub async fn new(source: &'a Server, repository: &'a Source) -> Result<Self, String> {
        // Behind a proxy, a name may not resolve here.
        let addresses = resolve(&source.host).await.unwrap_or_default();
        let home = addresses.into_iter().find_map(Zone::of);
        let ca_file = std::env::var_os("GIT_SSL_CAINFO").map(PathBuf::from);
        let ca_file = repository.ca_file().or(ca_file.as_deref());
        Ok(Self {
            source,
            authorization: repository.authorization(),
            home: home.unwrap_or(Zone::Public),
            trust: Trust::new(ca_file, "GIT_SSL_CAINFO", true)?,
        })
    }

    /// Posts `json`, or else gets, and returns the body of a success.
    pub async fn send(&self, mut link: Link, json: Option<String>) -> Result<Response, String> {
        for _ in 0..=MAX_REDIRECTS {
            let (origin, target) = split(&link.href).ok_or("the server gave a malformed link")?;
            let name = origin.host_and_port();
            let request = self.request(&origin, &target, &link, json.clone())?;
            let exchange = async {
                let connection = self.transport(&origin).await?.connect().await;
                let connection = connection.map_err(|cause| cause.to_string())?;
                let answer = connection.send(request).await;
                answer.map_err(|cause| cause.to_string())
            };
            let answer = with_timeout(exchange).await;
            let response = answer.map_err(|why| format!("cannot reach {name}: {why}"))?;
            tracing::debug!(server = name, status = %response.status(), "an LFS server answered");
            let location = response
                .headers()
                .get(LOCATION)
                .and_then(|to| to.to_str().ok());
            link.href = match (response.status().as_u16(), location) {
                (200, _) => return Ok(response),
                (301..=308, Some(path)) if path.starts_with('/') && !path.starts_with("//") => {
                    format!("{}://{name}{path}", origin.scheme)
                }
                (301..=308, Some(url)) => url.to_owned(),
                _ => return Err(format!("{name} answered {}", response.status())),
            };
            if split(&link.href).is_none_or(|(next, _)| next != origin) {
                link.header = None;
            }
        }
        Err("the server redirects without end".into())
    }

    fn request(
        &self,
        origin: &Server,
        target: &str,
        link: &Link,
        json: Option<String>,
    ) -> Result<Request<bytes::Bytes>, String> {
        let mut request = Request::get(target).header(HOST, origin.host_and_port());
        // Some forges tell LFS requests from others by this prefix.
        request = request.header(USER_AGENT, "git-lfs/3 (healhost)");
        if json.is_some() {
            request = request.method(Method::POST).header(ACCEPT, MEDIA_TYPE);
            request = request.header(CONTENT_TYPE, MEDIA_TYPE);
        }
        let mut own = self.authorization.filter(|_| origin == self.source);
        for (name, value) in link.header.iter().flatten() {
            own = own.filter(|_| AUTHORIZATION != **name);
            request = request.header(name, value);
        }
        if let Some(own) = own {
            request = request.header(AUTHORIZATION, own);
        }
        let request = request.body(json.unwrap_or_default().into());
        request.map_err(|_| "the server gave a malformed header".into())
    }

    async fn transport(&self, origin: &Server) -> Result<Transport, String> {
        if origin.scheme == "http" && self.source.scheme == "https" {
            return Err("the link to it is not HTTPS, although the repository's is".into());
        }
        let mut addresses = None;
        if origin.host != self.source.host {
            let mut found = resolve(&origin.host).await?;
            let is_open = |zone| zone == Zone::Public || zone == self.home;
            found.retain(|address| Zone::of(*address).is_some_and(is_open));
            if found.is_empty() {
                return Err("it is neither public nor on the repository's kind of network".into());
            }
            // The name is not resolved again, so it cannot have moved by then.
            addresses = Some(found);
        }
        let endpoint = Endpoint::parse(&format!("{}://{}", origin.scheme, origin.host_and_port()))?;
        Transport::new(
            endpoint,
            addresses.as_deref(),
            self.trust.clone(),
            &process_variable,
        )
    }
}

/// An HTTP URL's origin, and the rest.
fn split(href: &str) -> Option<(Server, String)> {
    let uri: Uri = href.parse().ok()?;
    let origin = Server::parse(uri.scheme_str()?, uri.authority()?.as_str())?;
    let target = uri.path_and_query()?.to_string();
    origin.is_http().then_some((origin, target))
}

async fn resolve(host: &str) -> Result<Vec<IpAddr>, String> {
    let found = tokio::net::lookup_host((host.trim_matches(['[', ']']), 0)).await;
    let found = found.map_err(|cause| cause.to_string())?;
    Ok(found.map(|socket| socket.ip()).collect())
}

pub async fn with_timeout<T>(work: impl Future<Output = Result<T, String>>) -> Result<T, String> {
    let late = |_| format!("it was silent for {} s", TIMEOUT.as_secs());
    tokio::time::timeout(TIMEOUT, work).await.map_err(late)?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_metadata_address_is_in_no_zone() {
        let zone = |address: &str| Zone::of(address.parse().unwrap());
        for special in [
            "169.254.169.254",
            "fd00:ec2::254",
            "0.0.0.0",
            "::ffff:127.0.0.1",
        ] {
            assert_eq!(zone(special), None, "{special}");
        }
        assert_eq!(zone("10.0.0.1"), Some(Zone::Private));
    }

    #[tokio::test]
    async fn a_link_leads_neither_inwards_nor_out_of_tls() {
        let refusal = async |scheme, home, href| {
            let source = Server::parse(scheme, "git.test").unwrap();
            let client = Client {
                source: &source,
                authorization: None,
                home,
                trust: Trust::new(None, "", false).unwrap(),
            };
            client.transport(&split(href).unwrap().0).await.err()
        };
        let inward = "http://127.0.0.1:1/";
        assert_eq!(refusal("http", Zone::Loopback, inward).await, None);
        for home in [Zone::Public, Zone::Private] {
            let why = refusal("http", home, inward).await;
            assert!(why.unwrap().contains("neither public"));
        }
        let why = refusal("https", Zone::Loopback, inward).await;
        assert!(why.unwrap().contains("not HTTPS"));
    }
}
