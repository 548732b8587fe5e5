//! A vendor's alerts. Nothing of a body is kept until its source's token has been shown.

use super::body::{Bodies, header};
use super::connection_limit::Visit;
use super::dispatch::is_name;
use super::handler::{Desk, Refusal, tell};
use super::intake::{Ask, Told};
use aws_lc_rs::constant_time::verify_slices_are_equal;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use healhost_base::{Error, Result};
use healhost_config::SignalSource;
use healhost_domain::intake::json;
use healhost_domain::intake::mapping::{Mapped, Mapping};
use healhost_net::exchange::Reply;
use hyper::body::Incoming;
use hyper::header::{HeaderValue, WWW_AUTHENTICATE};
use hyper::{HeaderMap, Request, StatusCode};
use sha2::{Digest, Sha256};
use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

pub(super) const MAX_BODY: usize = 2 << 20;
const MAX_MEMORY: usize = 16 << 20;
const DELIVERY_HEADERS: [&str; 3] = ["x-delivery-id", "x-request-id", "x-message-id"];

pub struct Alerts {
    sources: HashMap<String, Arc<Source>>,
    bodies: Bodies,
}

struct Source {
    door: String,
    /// Digests are of one length, so comparing them does not tell the token's.
    token_sha256: [u8; 32],
    mapping: Mapping,
}

impl Alerts {
    /// `read` gives the secret in a file, which the configuration calls by that key.
    pub fn new(
        configured: &[SignalSource],
        mut read: impl FnMut(&Path, &str) -> Result<String>,
    ) -> Result<Self> {
        let mut sources = HashMap::new();
        for source in configured {
            if let Some(path) = &source.token_file {
                let opened = Source {
                    door: source.door(),
                    token_sha256: Sha256::digest(read(path, "source.token_file")?).into(),
                    mapping: source.full_mapping().map_err(Error::InvalidInput)?,
                };
                sources.insert(source.name.clone(), Arc::new(opened));
            }
        }
        let bodies = Bodies::new(MAX_BODY, MAX_MEMORY);
        Ok(Self { sources, bodies })
    }

    pub async fn receive(
        &self,
        name: &str,
        request: Request<Incoming>,
        visit: &Visit,
        desk: &Desk,
    ) -> std::result::Result<Reply, Refusal> {
        let (head, body) = request.into_parts();
        let source = match self.source(name) {
            Ok(source) if source.admits(&head.headers) => source,
            refused => {
                self.bodies.discard(body).await;
                return refused.map(|_| challenge());
            }
        };
        let body = self.bodies.read(body, visit).await?;
        let delivery = delivery(&head.headers, &body.bytes);
        let (mapped, _share) = desk.parse(body, move |bytes| source.map(bytes)).await?;
        let ask = Ask::Signals {
            source: name.to_owned(),
            delivery,
            signals: mapped.signals,
        };
        let mut told = desk.ask(ask).await?;
        if let (Told::Taken(taken), Ok(more @ 1..)) = (&mut told, u32::try_from(mapped.dropped)) {
            *taken.dropped.get_or_insert(0) += more;
        }
        Ok(tell(told))
    }

    fn source(&self, name: &str) -> std::result::Result<Arc<Source>, Refusal> {
        if self.sources.is_empty() && SignalSource::is_name(name) {
            return Err(Refusal::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "ingress_not_configured",
                "alerts are off: the host has no [[source]] with a `token_file`",
            ));
        }
        let source = self.sources.get(name).cloned();
        source.ok_or_else(|| Refusal::not_found("no webhook source has this name"))
    }
}

impl Source {
    fn admits(&self, headers: &HeaderMap) -> bool {
        let shown = token(headers).map(Sha256::digest);
        shown.is_some_and(|shown| verify_slices_are_equal(&shown, &self.token_sha256).is_ok())
    }

    fn map(&self, body: &[u8]) -> std::result::Result<Mapped, Refusal> {
        let payload = json::parse(body);
        let payload = payload.map_err(|why| Refusal::invalid(format!("not JSON: {why}")))?;
        let status = StatusCode::UNPROCESSABLE_ENTITY;
        (self.mapping.apply(&self.door, &payload))
            .map_err(|why| Refusal::new(status, "unmappable_payload", why))
    }
}

/// A bearer token, or the password of a vendor that takes credentials only in a URL.
fn token(headers: &HeaderMap) -> Option<Vec<u8>> {
    let (scheme, value) = header(headers, ["authorization"])?.split_once(' ')?;
    match &*scheme.to_ascii_lowercase() {
        "bearer" => Some(value.trim().into()),
        "basic" => {
            let pair = STANDARD.decode(value.trim()).ok()?;
            pair.splitn(2, |byte| *byte == b':').nth(1).map(Vec::from)
        }
        _ => None,
    }
}

/// Some clients send the password of a URL only when they are asked for it.
fn challenge() -> Reply {
    let message = "the source's token is missing or wrong";
    let mut reply = Refusal::new(StatusCode::UNAUTHORIZED, "unauthorized", message).reply();
    for scheme in ["Bearer", "Basic realm=\"healhost\""] {
        (reply.headers_mut()).append(WWW_AUTHENTICATE, HeaderValue::from_static(scheme));
    }
    reply
}

/// An id that is too long, or not text, is replaced by its digest.
fn delivery(headers: &HeaderMap, body: &[u8]) -> String {
    let mut ids = DELIVERY_HEADERS
        .iter()
        .filter_map(|name| headers.get(*name));
    let id = ids.find(|id| !id.is_empty());
    match id.and_then(|id| id.to_str().ok()).filter(|id| is_name(id)) {
        Some(id) => id.to_owned(),
        None => hex::encode(Sha256::digest(id.map_or(body, HeaderValue::as_bytes))),
    }
}
