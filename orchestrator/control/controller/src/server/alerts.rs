//! The route for monitoring vendors' alerts. No body is kept before its source's token is verified.

use super::body::{BodyReader, header};
use super::dispatch::is_valid_id;
use super::handler::{ApiError, IntakeHandler, last_segment};
use super::intake::{IntakeRequest, IntakeResponse};
use aws_lc_rs::constant_time::verify_slices_are_equal;
use axum::body::Body;
use axum::extract::State;
use axum::http::header::WWW_AUTHENTICATE;
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri};
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::routing::post;
use axum::{Extension, Router};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use healhost_base::Error;
use healhost_config::SignalSource;
use healhost_domain::intake::json;
use healhost_domain::intake::mapping::{Mapped, Mapping};
use healhost_net::server::Peer;
use healhost_net::server::method_not_allowed;
use sha2::{Digest, Sha256};
use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

pub(super) const MAX_BODY: usize = 2 << 20;
const MAX_SHARED_MEMORY: usize = 16 << 20;
const DELIVERY_HEADERS: [&str; 3] = ["x-delivery-id", "x-request-id", "x-message-id"];

struct Alerts {
    sources: HashMap<String, Arc<Source>>,
    bodies: BodyReader,
    intake: Arc<IntakeHandler>,
}

struct Source {
    /// What its signals give as their source.
    id: String,
    /// Digests all have one length, so comparing them does not reveal the token's.
    token_sha256: [u8; 32],
    mapping: Mapping,
}

/// `read_secret` takes a file, and its key in the configuration.
pub fn routes(
    configured: &[SignalSource],
    mut read_secret: impl FnMut(&Path, &str) -> Result<String, Error>,
    intake: Arc<IntakeHandler>,
) -> Result<Router, Error> {
    let mut sources = HashMap::new();
    for source in configured {
        if let Some(path) = &source.token_file {
            let loaded = Source {
                id: source.source_id(),
                token_sha256: Sha256::digest(read_secret(path, "source.token_file")?).into(),
                mapping: source.full_mapping().map_err(Error::InvalidInput)?,
            };
            sources.insert(source.name.clone(), Arc::new(loaded));
        }
    }
    let alerts = Alerts {
        sources,
        bodies: BodyReader::new(MAX_BODY, MAX_SHARED_MEMORY),
        intake,
    };
    let receive = post(receive).fallback(method_not_allowed("POST"));
    Ok(Router::new()
        .route("/v1/webhooks/signals/{name}", receive.clone())
        .route("/v1/webhooks/signals/", receive)
        .with_state(Arc::new(alerts)))
}

async fn receive(
    State(alerts): State<Arc<Alerts>>,
    Extension(peer): Extension<Peer>,
    uri: Uri,
    headers: HeaderMap,
    body: Body,
) -> Result<Response, ApiError> {
    let name = last_segment(&uri);
    let source = match alerts.source(name) {
        Ok(source) if source.admits(&headers) => source,
        refused => {
            alerts.bodies.discard(body).await;
            return refused.map(|_| challenge());
        }
    };
    let body = alerts.bodies.read(body, &peer).await?;
    let delivery = delivery_id(&headers, &body.bytes);
    let (mapped, _memory) = alerts
        .intake
        .parse(body, move |bytes| source.map(bytes))
        .await?;
    let request = IntakeRequest::Signals {
        source: name.to_owned(),
        delivery,
        signals: mapped.signals,
    };
    let mut response = alerts.intake.call(request).await?;
    if let IntakeResponse::Accepted(accepted) = &mut response
        && let Ok(more @ 1..) = u32::try_from(mapped.dropped)
    {
        *accepted.dropped.get_or_insert(0) += more;
    }
    Ok(response.into_response())
}

impl Alerts {
    fn source(&self, name: &str) -> Result<Arc<Source>, ApiError> {
        if self.sources.is_empty() && SignalSource::is_name(name) {
            return Err(ApiError::new(
                StatusCode::SERVICE_UNAVAILABLE,
                "ingress_not_configured",
                "alerts are off: the host has no [[source]] with a `token_file`",
            ));
        }
        let source = self.sources.get(name).cloned();
        source.ok_or_else(|| ApiError::not_found("no webhook source has this name"))
    }
}

impl Source {
    fn admits(&self, headers: &HeaderMap) -> bool {
        let shown = token(headers).map(Sha256::digest);
        shown.is_some_and(|shown| verify_slices_are_equal(&shown, &self.token_sha256).is_ok())
    }

    fn map(&self, body: &[u8]) -> Result<Mapped, ApiError> {
        let payload = json::parse(body);
        let payload = payload.map_err(|why| ApiError::invalid(format!("not JSON: {why}")))?;
        let status = StatusCode::UNPROCESSABLE_ENTITY;
        (self.mapping.apply(&self.id, &payload))
            .map_err(|why| ApiError::new(status, "unmappable_payload", why))
    }
}

/// A bearer token, or the password of a vendor that takes credentials only in a URL.
fn token(headers: &HeaderMap) -> Option<Vec<u8>> {
    let (scheme, value) = header(headers, "authorization")?.split_once(' ')?;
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
fn challenge() -> Response {
    let message = "the source's token is missing or wrong";
    let error = ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized", message);
    let schemes = ["Bearer", "Basic realm=\"healhost\""].map(|scheme| (WWW_AUTHENTICATE, scheme));
    (AppendHeaders(schemes), error).into_response()
}

/// The sender's id for the delivery, or else the body's digest. An id that is too long, or not
/// text, is replaced by its own digest.
fn delivery_id(headers: &HeaderMap, body: &[u8]) -> String {
    let mut ids = DELIVERY_HEADERS
        .iter()
        .filter_map(|name| headers.get(*name));
    let id = ids.find(|id| !id.is_empty());
    match id
        .and_then(|id| id.to_str().ok())
        .filter(|id| is_valid_id(id))
    {
        Some(id) => id.to_owned(),
        None => hex::encode(Sha256::digest(id.map_or(body, HeaderValue::as_bytes))),
    }
}
