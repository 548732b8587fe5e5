//! Hosts as an operator lists them, and as a guest asks for them.

use serde::Deserialize;
use std::fmt::{self, Display};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

/// What an entry with no port admits.
const WEB_PORTS: [u16; 2] = [80, 443];
const MAX_NAME: usize = 253;
const LOCALHOST: &str = "localhost";

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Host {
    /// In lower case, with no dot at its end.
    Name(String),
    Address(IpAddr),
}

impl Host {
    fn parse(text: &str) -> Result<Self, String> {
        if let Some(inner) = text.strip_prefix('[').and_then(|t| t.strip_suffix(']')) {
            let address = inner.parse().map(IpAddr::V6);
            return (address.map(Self::Address)).map_err(|_| "it is no IPv6 address".into());
        }
        let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
        if let Ok(address) = name.parse() {
            return Ok(Self::Address(IpAddr::V4(address)));
        }
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
        let is_label = |label: &str| {
            (1..=63).contains(&label.len())
                && !label.starts_with('-')
                && label.bytes().all(is_plain)
        };
        let last = name.rsplit('.').next().unwrap_or_default();
        if !name.is_ascii() {
            Err("write a name that is not ASCII in its xn-- form".into())
        } else if name.len() > MAX_NAME || !name.split('.').all(is_label) {
            Err("it is not one host name, such as example.com or *.example.com".into())
        } else if last.starts_with("0x") || last.bytes().all(|byte| byte.is_ascii_digit()) {
            // Resolvers read `127.1` and `0x7f000001` as addresses.
            Err("write an IPv4 address as four decimal numbers".into())
        } else {
            Ok(Self::Name(name))
        }
    }

    pub fn is_loopback(&self) -> bool {
        match self {
            Self::Name(name) => name == LOCALHOST,
            Self::Address(address) => address.is_loopback(),
        }
    }

    /// As resolvers and certificates name it: with no brackets.
    pub fn bare(&self) -> String {
        match self {
            Self::Name(name) => name.clone(),
            Self::Address(address) => address.to_string(),
        }
    }

    fn is_this_machine(&self) -> bool {
        *self == Self::Address(Ipv4Addr::LOCALHOST.into()) || self.bare() == LOCALHOST
    }
}

impl Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Address(IpAddr::V6(address)) => write!(f, "[{address}]"),
            other => f.write_str(&other.bare()),
        }
    }
}

fn split_port(text: &str) -> Result<(&str, Option<u16>), String> {
    match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
        None => Ok((text, None)),
        Some((host, port)) => match port.parse() {
            Ok(number @ 1..) if !port.starts_with('+') => Ok((host, Some(number))),
            _ => Err("its port must be a number from 1 to 65535".into()),
        },
    }
}

/// Where a request goes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Origin {
    pub is_tls: bool,
    pub host: Host,
    pub port: u16,
}

impl Origin {
    pub fn parse(is_tls: bool, authority: &str) -> Result<Self, String> {
        let (host, port) = split_port(authority)?;
        Ok(Self {
            is_tls,
            host: Host::parse(host)?,
            port: port.unwrap_or(WEB_PORTS[usize::from(is_tls)]),
        })
    }

    /// The narrowest entry that admits it, as a person would write it.
    pub fn entry(&self) -> String {
        if WEB_PORTS.contains(&self.port) {
            self.host.to_string()
        } else {
            self.socket()
        }
    }

    pub fn socket(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }

    /// The value of a `Host` header.
    pub fn authority(&self) -> String {
        if self.port == WEB_PORTS[usize::from(self.is_tls)] {
            self.host.to_string()
        } else {
            self.socket()
        }
    }
}

impl Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let scheme = if self.is_tls { "https" } else { "http" };
        write!(f, "{scheme}://{}", self.authority())
    }
}

/// One allowed host.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Entry {
    hosts: Hosts,
    port: Option<u16>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Hosts {
    One(Host),
    /// Every name with this ending, which starts with a dot.
    Below(String),
    All,
}

/// At which addresses an entry admits a host. If several entries match, the first variant wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grant {
    /// Wherever it resolves.
    Exact,
    /// At 127.0.0.1 alone: one of the entry and the request says that, and the other `localhost`.
    ThisMachine,
    /// At public addresses alone.
    Wildcard,
}

impl Entry {
    pub fn grant(&self, origin: &Origin) -> Option<Grant> {
        let is_web = WEB_PORTS.contains(&origin.port);
        if !self.port.map_or(is_web, |port| port == origin.port) {
            return None;
        }
        match (&self.hosts, &origin.host) {
            (Hosts::One(own), host) if own == host => Some(Grant::Exact),
            (Hosts::One(own), host) if own.is_this_machine() && host.is_this_machine() => {
                Some(Grant::ThisMachine)
            }
            (Hosts::Below(end), Host::Name(name)) if name.ends_with(end) => Some(Grant::Wildcard),
            (Hosts::All, _) => Some(Grant::Wildcard),
            _ => None,
        }
    }

    /// The port, if the entry names one.
    pub fn port(&self) -> Option<u16> {
        self.port
    }

    pub fn is_this_machine(&self) -> bool {
        matches!(&self.hosts, Hosts::One(host) if host.is_this_machine())
    }

    fn parse(text: &str) -> Result<Self, String> {
        if let Ok(address) = text.parse::<Ipv6Addr>() {
            return Self::parse(&format!("[{address}]"));
        }
        let (host, port) = split_port(text)?;
        let hosts = match host.strip_prefix("*.").map(Host::parse).transpose()? {
            Some(Host::Name(name)) => Hosts::Below(format!(".{name}")),
            None if host == "*" => Hosts::All,
            _ => Hosts::One(Host::parse(host)?),
        };
        Ok(Self { hosts, port })
    }
}

impl FromStr for Entry {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if !text.contains(['/', '@', '?', '#']) {
            return Self::parse(text)
                .map_err(|why| format!("cannot allow the host {text:?}: {why}"));
        }
        // The rest of a pasted URL is not quoted, because it may hold a password.
        let rest = text.split_once("://").map_or(text, |(_, rest)| rest);
        let rest = rest.rsplit('@').next().unwrap_or_default();
        let host = rest.split(['/', '?', '#']).next().unwrap_or_default();
        let example = Self::parse(host).map_or("example.com".into(), |entry| entry.to_string());
        Err(format!(
            "cannot allow a URL, a path or a range; give the host alone, as in {example}"
        ))
    }
}

impl TryFrom<String> for Entry {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.hosts {
            Hosts::One(host) => host.fmt(f),
            Hosts::Below(end) => write!(f, "*{end}"),
            Hosts::All => f.write_str("*"),
        }?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn an_entry_admits_what_it_names_and_no_more() {
        use Grant::*;
        for (entry, asked, expected) in [
            (" Example.COM. ", "example.com", Some(Exact)),
            ("example.com", "EXAMPLE.com.:80", Some(Exact)),
            ("example.com", "example.com:22", None),
            ("example.com", "a.example.com", None),
            ("example.com:8443", "example.com:8443", Some(Exact)),
            ("example.com:8443", "example.com", None),
            ("*.example.com", "a.b.example.com", Some(Wildcard)),
            ("*.example.com", "example.com", None),
            ("*.example.com", "badexample.com", None),
            ("*.example.com", "a.example.com.test", None),
            ("*", "example.com:8443", None),
            ("*:8443", "[::1]:8443", Some(Wildcard)),
            ("0:0::1", "[::1]", Some(Exact)),
            ("127.0.0.1:81", "localhost:81", Some(ThisMachine)),
            ("localhost:81", "127.0.0.1:81", Some(ThisMachine)),
            ("localhost:81", "127.0.0.2:81", None),
        ] {
            let origin = Origin::parse(true, asked).unwrap();
            let grant = entry.parse::<Entry>().unwrap().grant(&origin);
            assert_eq!(grant, expected, "{entry} and {asked}");
        }
    }

    #[test]
    fn a_mistaken_entry_is_explained_without_its_password() {
        for (entry, expected) in [
            (
                "https://me:hun/ter2@Example.com:81/x",
                "as in example.com:81",
            ),
            ("example.com/simple", "as in example.com"),
            ("10.0.0.0/8", "a range"),
            ("", "not one host name"),
            ("a.example,b.example", "not one host name"),
            ("*example.com", "not one host name"),
            ("*.10.0.0.1", "not one host name"),
            ("example.com:0", "its port"),
            ("example.com:", "its port"),
            ("127.1", "four decimal numbers"),
            ("0x7f000001", "four decimal numbers"),
            ("bücher.example", "xn--"),
        ] {
            let error = entry.parse::<Entry>().unwrap_err();
            assert!(
                error.contains(expected) && !error.contains("hun"),
                "{error}"
            );
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_entry_reads_back_as_itself(text in r"(\*\.?)?[aB1.:\[\]é/@-]{0,6}(:[0-9]{1,5})?") {
            if let Ok(entry) = text.parse::<Entry>() {
                prop_assert_eq!(entry.to_string().parse(), Ok(entry));
            }
        }

        #[test]
        fn the_advised_entry_is_harmless_and_admits_the_host(
            text in r"([aB1_$;' *-]{1,2}\.?|[a-c]{1,3}\.?|\[::1\]){1,2}(:(80|443|[0-9]{1,5}))?",
        ) {
            if let Ok(origin) = Origin::parse(true, &text) {
                let advice = origin.entry();
                prop_assert!(!advice.contains(['$', ';', '\'', ' ', '*']) && !advice.starts_with('-'));
                prop_assert_eq!(advice.parse::<Entry>().unwrap().grant(&origin), Some(Grant::Exact));
            }
        }
    }
}
