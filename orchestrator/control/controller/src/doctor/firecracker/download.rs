//! Gets one public file, through the host's proxy and any redirects.

use bytes::Bytes;
use healhost_base::Error;
use healhost_net::{Endpoint, LOOPBACK, Trust, client, process_variable};
use reqwest::redirect::Policy;
use reqwest::{Client, StatusCode, Url};
use std::time::Duration;
use tokio::sync::watch;

const MAX_REDIRECTS: usize = 5;
const TIMEOUT: Duration = Duration::from_secs(600);

/// Errors name a server but never a URL, whose query may be a signature.
pub async fn fetch(url: &str, max_bytes: usize) -> Result<Bytes, Error> {
    let endpoint = Endpoint::parse(url.split(['?', '#']).next().unwrap_or_default())
        .map_err(|why| Error::InvalidInput(format!("cannot download Firecracker: {why}")))?;
    // The server that is being asked, which changes with each redirect.
    let (redirected, server) = watch::channel(endpoint.authority);
    let download = async {
        let client = redirecting_client(endpoint.is_tls, redirected)?;
        let response = client.get(url).send().await.map_err(client::describe)?;
        match response.status() {
            StatusCode::OK => client::read_at_most(response, max_bytes).await,
            status => Err(format!("it answered {status}")),
        }
    };
    let late = |_| Err(format!("it took over {} s", TIMEOUT.as_secs()));
    let fetched = tokio::time::timeout(TIMEOUT, download)
        .await
        .unwrap_or_else(late);
    fetched.map_err(|why| {
        Error::Internal(format!(
            "cannot download Firecracker: {}: {why}; set HTTPS_PROXY, or download it elsewhere \
             and give --archive",
            *server.borrow()
        ))
    })
}

fn redirecting_client(is_tls: bool, redirected: watch::Sender<String>) -> Result<Client, String> {
    // A plain URL needs no CA, unless it redirects to https.
    let trust = Trust::new(None, "SSL_CERT_FILE", true)
        .or_else(|_| Trust::new(None, "SSL_CERT_FILE", is_tls))?;
    // Loopback is reached directly, whatever NO_PROXY says.
    let env = |name: &str| match name {
        "NO_PROXY" => {
            let own = process_variable(name).or_else(|| process_variable("no_proxy"));
            Some(format!("{LOOPBACK},{}", own.unwrap_or_default()))
        }
        _ => process_variable(name),
    };
    let policy = Policy::custom(move |attempt| {
        if let Err(why) = check_redirect(attempt.previous(), attempt.url()) {
            return attempt.error(why);
        }
        let server = attempt.url().authority().rsplit('@').next();
        redirected.send_replace(server.unwrap_or_default().to_owned());
        attempt.follow()
    });
    let builder = client::builder(&trust, &env)?.redirect(policy);
    builder.build().map_err(client::describe)
}

fn check_redirect(previous: &[Url], next: &Url) -> Result<(), &'static str> {
    if previous.len() > MAX_REDIRECTS {
        Err("it redirects without end")
    } else if next.scheme() != "https" && previous.iter().any(|url| url.scheme() == "https") {
        Err("it redirects, but not to HTTPS")
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redirect_never_leaves_tls() {
        let from = ["https://a.test/".parse().unwrap()];
        let to = |url: &str| check_redirect(&from, &url.parse().unwrap());
        assert!(to("https://b.test/?c").is_ok());
        assert!(to("http://a.test/b").is_err() && to("file:///b").is_err());
    }
}
