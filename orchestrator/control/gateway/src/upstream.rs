//! Checks a registry against the allowlist, and keeps one connection to it for each of the guest's.

use super::credential::Credential;
use super::hosts::{Grant, Origin};
use super::refusal::Refusal;
use super::request::DownloadRequest;
use super::rules::Rules;
use bytes::Bytes;
use healhost_net::Endpoint;
use healhost_net::address::is_public;
use healhost_net::transport::{ConnectError, Connection, Transport};
use hyper::body::Incoming;
use hyper::header::{ACCEPT_ENCODING, HOST};
use hyper::{Request, Response};
use std::net::{IpAddr, Ipv4Addr};
use tokio::net::lookup_host;
use tokio::time::timeout;

/// Nothing is sent to a host that was neither judged nor named by the operator.
pub struct Upstream {
    pub origin: Origin,
    /// The addresses that were judged. With none, the host may be anywhere.
    addresses: Option<Vec<IpAddr>>,
    connection: Option<Connection>,
}

impl Upstream {
    pub async fn admit(origin: Origin, rules: &Rules) -> Result<Self, Refusal> {
        // A name is not even resolved unless it is listed, because a DNS lookup can leak data too.
        let addresses = match rules.grant(&origin) {
            None => return Err(Refusal::Unlisted(origin)),
            Some(Grant::Exact) => None,
            Some(Grant::ThisMachine) => Some(vec![Ipv4Addr::LOCALHOST.into()]),
            Some(Grant::Wildcard) => Some(public_addresses(&origin, rules).await?),
        };
        Ok(Self {
            origin,
            addresses,
            connection: None,
        })
    }

    /// A host that the operator's own settings lead to. A guest's request must never choose it.
    pub fn trusted(origin: Origin) -> Self {
        Self {
            origin,
            addresses: None,
            connection: None,
        }
    }

    /// Returns once the answer's head has come.
    pub async fn send(
        &mut self,
        request: &DownloadRequest,
        body: Bytes,
        credential: Option<&Credential>,
        rules: &Rules,
    ) -> Result<Response<Incoming>, String> {
        let request = self.request(request, body, credential)?;
        let exchange = async {
            // The registry may have closed an idle connection, and a download can be repeated.
            if let Some(connection) = &mut self.connection
                && let Ok(response) = connection.request(request.clone()).await
            {
                return Ok(response);
            }
            let connection = self.transport(rules)?.connect().await;
            let connection = connection.map_err(|cause| self.explain(&cause))?;
            let response = self.connection.insert(connection).request(request).await;
            response.map_err(|cause| format!("it gave no answer: {cause}"))
        };
        let response = timeout(rules.timeout(), exchange).await;
        response.unwrap_or_else(|_| {
            self.connection = None;
            Err(timed_out(rules))
        })
    }

    fn request(
        &self,
        checked: &DownloadRequest,
        body: Bytes,
        credential: Option<&Credential>,
    ) -> Result<Request<Bytes>, String> {
        let request = Request::builder()
            .method(&checked.method)
            .uri(checked.target());
        let request = request.header(HOST, self.origin.authority()).body(body);
        let mut request = request.map_err(|cause| format!("it is malformed: {cause}"))?;
        let headers = request.headers_mut();
        headers.extend(checked.headers.clone());
        if let Some(credential) = credential {
            // A compressed answer could not be searched for the secret.
            headers.remove(ACCEPT_ENCODING);
            headers.insert(&credential.header, credential.value.clone());
        }
        Ok(request)
    }

    fn transport(&self, rules: &Rules) -> Result<Transport, String> {
        // A proxy's loopback is not the one that the operator meant.
        let is_local = self.origin.host.is_loopback();
        let env = |name: &str| rules.proxies.get(name).filter(|_| !is_local).cloned();
        let endpoint = Endpoint::parse(&self.origin.to_string())?;
        Transport::new(
            endpoint,
            self.addresses.as_deref(),
            rules.trust.clone(),
            &env,
        )
    }

    fn explain(&self, cause: &ConnectError) -> String {
        let advice = if cause.is_unknown_issuer() {
            "; put its CA in gateway.ca_file"
        } else if matches!(cause, ConnectError::Proxy { .. }) && self.addresses.is_some() {
            "; a wildcard's host is asked for by address, so try its exact name"
        } else {
            ""
        };
        format!("cannot connect: {cause}{advice}")
    }
}

pub fn timed_out(rules: &Rules) -> String {
    let seconds = rules.config.timeout;
    format!("it was silent for {seconds} s (gateway.timeout)")
}

async fn public_addresses(origin: &Origin, rules: &Rules) -> Result<Vec<IpAddr>, Refusal> {
    let lookup = lookup_host((origin.host.bare(), origin.port));
    let found = timeout(rules.timeout(), lookup).await;
    let found = found.unwrap_or_else(|late| Err(late.into()));
    let found = found.map_err(|cause| {
        Refusal::Failed(format!(
            "cannot resolve it to check its address, as a wildcard requires: {cause}"
        ))
    })?;
    let addresses = found.map(|socket| socket.ip());
    let public: Vec<_> = addresses.filter(|address| is_public(*address)).collect();
    if public.is_empty() {
        Err(Refusal::NotPublic(origin.clone()))
    } else {
        Ok(public)
    }
}
