//! A repository's URL or path, as text. Nothing here touches a file or the network.

use std::fmt;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Address {
    /// Absent for a path on this host.
    pub server: Option<Server>,
    /// With no `.`, `..` or empty part.
    parts: Vec<String>,
    /// False only for `host:path`, which starts from the user's home.
    is_rooted: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Server {
    pub scheme: String,
    /// Never kept for HTTP, where it is often a token.
    pub user: Option<String>,
    pub host: String,
    /// Absent if it is the scheme's own.
    pub port: Option<u16>,
}

impl Server {
    pub fn is_http(&self) -> bool {
        self.scheme.starts_with("http")
    }

    pub fn host_and_port(&self) -> String {
        let port = self.port.map(|port| format!(":{port}"));
        format!("{}{}", self.host, port.unwrap_or_default())
    }

    pub fn parse(scheme: &str, authority: &str) -> Option<Self> {
        let (scheme, usual_port) = match scheme {
            "https" => (scheme, 443),
            "http" => (scheme, 80),
            "git" => (scheme, 9418),
            "ssh" | "git+ssh" | "ssh+git" => ("ssh", 22),
            _ => return None,
        };
        let (user, place) = authority.rsplit_once('@').unwrap_or(("", authority));
        let user = user.split(':').next().filter(|user| !user.is_empty());
        let (host, port) = match place.rsplit_once(':').filter(|_| !place.ends_with(']')) {
            Some((host, port)) => (host, Some(port.parse().ok()?)),
            None => (place, None),
        };
        let is_plain = |name: &str, also: &str| {
            let fits = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c) || also.contains(c);
            !name.is_empty() && !name.starts_with('-') && name.chars().all(fits)
        };
        let user = user.filter(|_| scheme == "ssh");
        (is_plain(host, "[]:") && user.is_none_or(|user| is_plain(user, "@+"))).then(|| Self {
            scheme: scheme.to_owned(),
            user: user.map(str::to_owned),
            host: host.to_ascii_lowercase(),
            port: port.filter(|port| *port != usual_port),
        })
    }
}

impl Address {
    /// Reads an absolute path, a URL or `host:path`.
    pub fn parse(text: &str) -> Option<Self> {
        let (server, path) = match text.split_once("://") {
            _ if text.starts_with('/') => (None, text),
            Some((scheme, rest)) => {
                let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
                match &*scheme.to_ascii_lowercase() {
                    "file" => (None, path),
                    scheme => (Some(Server::parse(scheme, authority)?), path),
                }
            }
            None => {
                // Two colons would name a remote helper.
                let (host, path) = text.split_once(':').filter(|_| !text.contains("::"))?;
                (Some(Server::parse("ssh", host)?), path)
            }
        };
        let root = Self {
            server,
            parts: Vec::new(),
            is_rooted: path.starts_with('/') || text.contains("://"),
        };
        root.join(path)
    }

    /// What the URL of one of this repository's submodules means.
    pub fn resolve(&self, url: &str) -> Option<Self> {
        if url.starts_with("./") || url.starts_with("../") {
            self.clone().join(url)
        } else {
            Self::parse(url)
        }
    }

    pub fn join(mut self, path: &str) -> Option<Self> {
        for part in path.split('/') {
            match part {
                "" | "." => {}
                ".." => drop(self.parts.pop()?),
                _ if part.contains(char::is_control) => return None,
                _ => self.parts.push(part.to_owned()),
            }
        }
        Some(self)
    }

    pub fn path(&self) -> String {
        let root = if self.is_rooted { "/" } else { "" };
        format!("{root}{}", self.parts.join("/"))
    }

    /// Whether both are spellings of one repository.
    pub fn is_same_repository(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|address| address.parts.join("/"));
        let [ours, theirs] = [&ours, &theirs].map(|path| {
            let path = path.strip_suffix(".git").unwrap_or(path);
            path.trim_end_matches('/')
        });
        match (&self.server, &other.server) {
            (None, None) => ours == theirs,
            (Some(a), Some(b)) => {
                let is_port_alike = a.scheme != b.scheme || a.port == b.port;
                a.host == b.host && is_port_alike && ours.eq_ignore_ascii_case(theirs)
            }
            _ => false,
        }
    }

    pub fn has_origin_of(&self, other: &Self) -> bool {
        self.server.is_some() && self.server == other.server
    }

    /// Spelt so that it is reached as `parent` is, if it is on the same host by another scheme.
    pub fn reached_like(mut self, parent: &Self) -> Self {
        if let (Some(ours), Some(theirs)) = (&self.server, &parent.server)
            && ours.host == theirs.host
            && ours.scheme != theirs.scheme
        {
            (self.server, self.is_rooted) = (parent.server.clone(), parent.is_rooted);
        }
        self
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(server) = &self.server {
            let user = server.user.as_ref().map(|user| format!("{user}@"));
            let place = user.unwrap_or_default() + &server.host_and_port();
            if self.is_rooted {
                write!(f, "{}://{place}", server.scheme)?
            } else {
                write!(f, "{place}:")?
            }
        }
        f.write_str(&self.path())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn address(text: &str) -> Address {
        Address::parse(text).unwrap()
    }

    #[test]
    fn one_repository_is_known_in_each_spelling_and_no_other_is() {
        let lib = address("https://git.test/acme/lib");
        for (url, is_same) in [
            ("git@git.test:acme/lib.git", true),
            ("ssh://git@Git.Test:2222/Acme/lib.git/", true),
            ("https://bot:key@git.test:443/acme//x/../lib", true),
            ("https://git.test:8443/acme/lib", false),
            ("https://git.test/acme/lib/../secret", false),
            ("https://git.test/acme/lib2", false),
            ("https://git.test@other.test/acme/lib", false),
            ("file://git.test/acme/lib", false),
        ] {
            assert_eq!(lib.is_same_repository(&address(url)), is_same, "{url}");
        }
    }

    #[test]
    fn a_relative_url_starts_from_the_parent_and_stays_on_its_server() {
        for (parent, url, resolved) in [
            (
                "https://a.test/o/p.git",
                "../l.git",
                Some("https://a.test/o/l.git"),
            ),
            ("git@a.test:o/p.git", "../../q/l", Some("git@a.test:q/l")),
            ("/srv/p", "./l", Some("/srv/p/l")),
            ("https://a.test/o/p", "../../../b.test/l", None),
            ("/srv/p", "l", None),
            ("/srv/p", "ext::sh -c x", None),
            ("/srv/p", "ssh://-oProxyCommand/l", None),
        ] {
            let found = address(parent).resolve(url).map(|found| found.to_string());
            assert_eq!(found.as_deref(), resolved, "{url}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(4),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn the_spelling_that_is_advised_grants_the_repository_and_holds_no_password(
            url in r"(https://|ssh://|file://|)(u@|u:pw@|)[ab.]{1,3}(:22|:8|:|)(/|a|\.\.|\.git){0,6}",
        ) {
            if let Some(wanted) = Address::parse(&url).filter(|_| !url.starts_with("u:pw")) {
                let advised = wanted.clone().reached_like(&address("https://a/p")).to_string();
                prop_assert!(address(&advised).is_same_repository(&wanted), "{advised}");
                prop_assert!(!advised.contains("pw"));
            }
        }
    }
}
