//! Gets one public file, through the host's proxy and any redirects.

use bytes::Bytes;
use healhost_base::{Error, Result};
use healhost_net::transport::{Endpoint, Transport, Trust};
use hyper::Request;
use hyper::header::{HOST, LOCATION, USER_AGENT};
use std::time::Duration;

const MAX_REDIRECTS: usize = 5;
const TIMEOUT: Duration = Duration::from_secs(600);

enum Step {
    Done(Vec<u8>),
    Moved(String),
}

/// Errors name a server but never a URL, whose query may be a signature.
pub async fn fetch(url: &str, max_bytes: usize) -> Result<Vec<u8>> {
    let unusable = |why| Error::InvalidInput(format!("cannot download Firecracker: {why}"));
    let mut link = split(url).map_err(unusable)?;
    let follow = async {
        for _ in 0..=MAX_REDIRECTS {
            let (server, was_tls) = (link.0.authority.clone(), link.0.is_tls);
            link = match get(link, max_bytes)
                .await
                .map_err(|why| format!("{server}: {why}"))?
            {
                Step::Done(bytes) => return Ok(bytes),
                Step::Moved(to) => redirect(&server, was_tls, &to)
                    .map_err(|why| format!("{server} redirects, but {why}"))?,
            };
        }
        Err("the server redirects without end".to_owned())
    };
    let late = |_| Err(format!("it took over {} s", TIMEOUT.as_secs()));
    let fetched = tokio::time::timeout(TIMEOUT, follow)
        .await
        .unwrap_or_else(late);
    fetched.map_err(|why| {
        Error::Internal(format!(
            "cannot download Firecracker: {why}; set HTTPS_PROXY, or download it elsewhere and \
             give --archive"
        ))
    })
}

/// A URL's server, and what to ask of it.
fn split(url: &str) -> std::result::Result<(Endpoint, String), String> {
    let url = url.split_once('#').map_or(url, |(url, _)| url);
    let (base, query) = url.split_at(url.find('?').unwrap_or(url.len()));
    let endpoint = Endpoint::parse(base)?;
    let slash = if endpoint.path.is_empty() || base.ends_with('/') {
        "/"
    } else {
        ""
    };
    let target = format!("{}{slash}{query}", endpoint.path);
    Ok((endpoint, target))
}

fn redirect(
    server: &str,
    was_tls: bool,
    to: &str,
) -> std::result::Result<(Endpoint, String), String> {
    let scheme = if was_tls { "https" } else { "http" };
    let link = split(&match to.as_bytes() {
        [b'/', b'/', ..] => format!("{scheme}:{to}"),
        [b'/', ..] => format!("{scheme}://{server}{to}"),
        _ => to.to_owned(),
    })?;
    match was_tls && !link.0.is_tls {
        true => Err("not to HTTPS".into()),
        false => Ok(link),
    }
}

async fn get(
    (endpoint, target): (Endpoint, String),
    max_bytes: usize,
) -> std::result::Result<Step, String> {
    let request = Request::get(target)
        .header(HOST, &endpoint.authority)
        .header(USER_AGENT, concat!("healhost/", env!("CARGO_PKG_VERSION")))
        .body(Bytes::new())
        .map_err(|why| format!("its URL is malformed: {why}"))?;
    let trust = Trust::new(None, "SSL_CERT_FILE", endpoint.is_tls)?;
    let is_near = endpoint.is_loopback();
    let env = |name: &str| {
        std::env::var(name)
            .ok()
            .filter(|value| !is_near && !value.is_empty())
    };
    let connection = Transport::new(endpoint, None, trust, &env)?.connect().await;
    let answer = connection
        .map_err(|why| why.to_string())?
        .send(request)
        .await;
    let (head, body) = answer.map_err(|why| why.to_string())?;
    let location = head.headers.get(LOCATION).and_then(|to| to.to_str().ok());
    match (head.status.as_u16(), location) {
        (200, _) => body.whole(max_bytes).await.map(Step::Done),
        (301..=308, Some(to)) => Ok(Step::Moved(to.to_owned())),
        _ => Err(format!("it answered {}", head.status)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redirect_keeps_its_query_and_never_leaves_tls() {
        let to = |url| redirect("a.test", true, url).map(|(at, target)| at.authority + &target);
        assert_eq!(to("/b/?c=d#e").unwrap(), "a.test/b/?c=d");
        assert_eq!(to("//b.test?c").unwrap(), "b.test/?c");
        assert!(to("http://a.test/b").is_err() && to("file:///b").is_err());
    }
}
