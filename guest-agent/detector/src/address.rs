//! Where the server answers. It runs in the same guest, so only loopback will do.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use healhost_fixer::http::{self, Response};

#[derive(Debug)]
pub struct Address {
    pub authority: String,
    /// The path and the query.
    pub target: String,
    sockets: Vec<SocketAddr>,
}

#[derive(Default)]
pub struct Request<'a> {
    /// GET if absent, or POST if there is a body.
    pub method: Option<&'a str>,
    pub target: &'a str,
    pub headers: BTreeMap<String, String>,
    pub body: Option<&'a str>,
}

impl Address {
    pub fn parse(url: &str) -> Result<Self, String> {
        Self::loopback(url).ok_or_else(|| {
            format!("`url` must be like http://127.0.0.1:8000/path, on loopback, not {url:?}")
        })
    }

    fn loopback(url: &str) -> Option<Self> {
        let rest = url.strip_prefix("http://")?.split('#').next()?;
        let (authority, target) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let (host, port) = match authority.rsplit_once(':') {
            Some((host, port)) if !authority.ends_with(']') => (host, port.parse().ok()?),
            _ => (authority, 80),
        };
        let (four, six) = (Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into());
        let hosts: Vec<IpAddr> = match host {
            "localhost" => vec![four, six],
            "127.0.0.1" => vec![four],
            "[::1]" => vec![six],
            _ => return None,
        };
        (port != 0 && url.bytes().all(|byte| byte.is_ascii_graphic())).then(|| Self {
            authority: authority.to_owned(),
            target: format!("/{}", target.strip_prefix('/').unwrap_or(target)),
            sockets: hosts.into_iter().map(|ip| (ip, port).into()).collect(),
        })
    }

    pub fn connect(&self) -> io::Result<TcpStream> {
        let connect = |socket| TcpStream::connect_timeout(socket, Duration::from_secs(5));
        let refused = Err(io::ErrorKind::ConnectionRefused.into());
        let sockets = self.sockets.iter();
        sockets.fold(refused, |stream, socket| {
            stream.or_else(|_| connect(socket))
        })
    }

    pub fn send(&self, request: &Request, deadline: Instant) -> io::Result<Response> {
        let mut headers = BTreeMap::from([("host".to_owned(), self.authority.clone())]);
        if request.body.is_some() {
            headers.insert("content-type".into(), "application/json".into());
        }
        let given = request.headers.iter();
        headers.extend(given.map(|(name, value)| (name.to_ascii_lowercase(), value.clone())));
        let body = request.body.unwrap_or_default();
        if request.body.is_some() || request.method() != "GET" {
            headers.insert("content-length".into(), body.len().to_string());
        }
        headers.insert("connection".into(), "close".into());

        let mut text = format!("{} {} HTTP/1.1\r\n", request.method(), request.target);
        for (name, value) in headers {
            text += &format!("{name}: {value}\r\n");
        }
        http::exchange(self.connect()?, &format!("{text}\r\n{body}"), deadline)
    }
}

impl<'a> Request<'a> {
    pub fn get(target: &'a str) -> Self {
        Self {
            target,
            ..Self::default()
        }
    }

    pub fn method(&self) -> String {
        let usual = if self.body.is_some() { "POST" } else { "GET" };
        self.method.unwrap_or(usual).to_ascii_uppercase()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn a_target_keeps_its_query_and_last_slash_but_no_fragment() {
        for (url, target) in [
            ("http://localhost", "/"),
            ("http://[::1]:8/a/#b", "/a/"),
            ("http://127.0.0.1:8?a=/b", "/?a=/b"),
        ] {
            assert_eq!(Address::parse(url).unwrap().target, target);
        }
    }

    proptest! {
        #![proptest_config(crate::quick())]

        #[test]
        fn only_loopback_is_ever_taken(
            rest in "(localhost|127\\.0\\.0\\.1|192\\.0\\.2\\.9|\\[::1\\]|:80|[@/:#a \r]){1,4}",
        ) {
            if let Ok(address) = Address::parse(&format!("http://{rest}")) {
                let host = address.authority.trim_end_matches(":80");
                prop_assert!(["localhost", "127.0.0.1", "[::1]"].contains(&host));
                prop_assert!(!address.target.contains([' ', '\r']));
            }
        }
    }
}
