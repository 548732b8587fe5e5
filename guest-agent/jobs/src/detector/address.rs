//! The URL of a detector's server. The server runs in the same guest, so only loopback is allowed.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

#[derive(Debug)]
pub struct Address {
    pub authority: String,
    /// The path and the query.
    pub target: String,
    /// The addresses to try, in order. No name is ever looked up.
    pub sockets: Vec<SocketAddr>,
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
        let ipv4 = Ipv4Addr::LOCALHOST.into();
        let ipv6 = Ipv6Addr::LOCALHOST.into();
        let hosts: Vec<IpAddr> = match host {
            "localhost" => vec![ipv4, ipv6],
            "127.0.0.1" => vec![ipv4],
            "[::1]" => vec![ipv6],
            _ => return None,
        };
        (port != 0 && url.bytes().all(|byte| byte.is_ascii_graphic())).then(|| Self {
            authority: authority.to_owned(),
            target: format!("/{}", target.strip_prefix('/').unwrap_or(target)),
            sockets: hosts.into_iter().map(|ip| (ip, port).into()).collect(),
        })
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
        #![proptest_config(crate::seeded())]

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
