//! Signed requests to heal, and to read a heal's state. Nothing is parsed before its signature is
//! verified.

use super::body::{BodyError, BodyReader, header};
use super::handler::{ApiError, IntakeHandler, last_segment};
use super::intake::{IntakeRequest, IntakeResponse};
use aws_lc_rs::hmac;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::routing::{get, post};
use axum::{Extension, Router};
use healhost_config::server::DISPATCH_KEY;
use healhost_domain::intake::Dispatch;
use healhost_net::server::Peer;
use healhost_net::server::method_not_allowed;
use percent_encoding::percent_decode_str;
use std::sync::Arc;

/// The caps admit about 730,000 characters, and an escaped one can take 12 bytes.
pub(super) const MAX_BODY: usize = 10 << 20;
const MAX_SHARED_MEMORY: usize = 32 << 20;
/// Of an `Idempotency-Key`, and of an id.
const MAX_ID_LEN: usize = 255;

struct Dispatches {
    /// Absent if dispatch is off.
    key: Option<hmac::Key>,
    bodies: BodyReader,
    intake: Arc<IntakeHandler>,
}

pub fn routes(secret: Option<&str>, intake: Arc<IntakeHandler>) -> Router {
    let dispatches = Dispatches {
        key: secret.map(|secret| hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes())),
        bodies: BodyReader::new(MAX_BODY, MAX_SHARED_MEMORY),
        intake,
    };
    let dispatch = post(dispatch).fallback(method_not_allowed("POST"));
    let state = get(heal_state)
        .head(method_not_allowed("GET"))
        .fallback(method_not_allowed("GET"));
    // A parameter never matches an empty segment, which must get the same JSON errors.
    Router::new()
        .route("/v1/dispatch/{run}", dispatch.clone())
        .route("/v1/dispatch/", dispatch)
        .route("/v1/heals/{id}", state.clone())
        .route("/v1/heals/", state)
        .with_state(Arc::new(dispatches))
}

async fn dispatch(
    State(dispatches): State<Arc<Dispatches>>,
    Extension(peer): Extension<Peer>,
    uri: Uri,
    headers: HeaderMap,
    body: Body,
) -> Result<IntakeResponse, ApiError> {
    let Dispatches { bodies, intake, .. } = &*dispatches;
    let (key, signature) = match dispatches.key_and_signature(&headers) {
        Ok(found) => found,
        Err(error) => {
            bodies.discard(body).await;
            return Err(error);
        }
    };
    let is_served = last_segment(&uri) == Dispatch::RUN;
    let body = bodies
        .read_signed(body, key, &signature, is_served, &peer)
        .await?;
    if !is_served {
        let message = format!("the only run is {}", Dispatch::RUN);
        return Err(ApiError::new(
            StatusCode::NOT_FOUND,
            "run_not_found",
            message,
        ));
    }
    let key = idempotency_key(&headers)?;
    let parse = |bytes: &[u8]| Dispatch::parse(bytes).map_err(ApiError::invalid);
    let (dispatch, _memory) = intake.parse(body, parse).await?;
    let dispatch = Box::new(dispatch);
    intake.call(IntakeRequest::Dispatch { dispatch, key }).await
}

/// Here the signature covers the path. A path is never valid JSON, so neither route's signature
/// can be replayed on the other.
async fn heal_state(
    State(dispatches): State<Arc<Dispatches>>,
    Extension(peer): Extension<Peer>,
    uri: Uri,
    headers: HeaderMap,
) -> Result<IntakeResponse, ApiError> {
    let (key, signature) = dispatches.key_and_signature(&headers)?;
    hmac::verify(key, uri.path().as_bytes(), &signature).map_err(|_| BodyError::Unsigned)?;
    peer.mark_authenticated();
    let id = percent_decode_str(last_segment(&uri)).decode_utf8_lossy();
    if !is_valid_id(&id) {
        return Ok(IntakeResponse::Unknown);
    }
    dispatches
        .intake
        .call(IntakeRequest::State(id.into_owned()))
        .await
}

impl Dispatches {
    /// The host's key, and the sender's signature, which is not yet verified.
    fn key_and_signature(&self, headers: &HeaderMap) -> Result<(&hmac::Key, Vec<u8>), ApiError> {
        let off =
            || ApiError::not_found(format!("dispatch is off: the host has no {DISPATCH_KEY}"));
        let key = self.key.as_ref().ok_or_else(off)?;
        let value = header(headers, "x-flaredispatch-signature");
        let signature = value.and_then(|value| hex::decode(value.strip_prefix("sha256=")?).ok());
        Ok((key, signature.ok_or(BodyError::Unsigned)?))
    }
}

/// A key that is too long is refused: if it were shortened, it could equal another request's.
fn idempotency_key(headers: &HeaderMap) -> Result<Option<String>, ApiError> {
    let key = headers.get("idempotency-key").filter(|key| !key.is_empty());
    match key.map(|key| key.to_str()) {
        None => Ok(None),
        Some(Ok(key)) if is_valid_id(key) => Ok(Some(key.to_owned())),
        Some(_) => Err(ApiError::new(
            StatusCode::BAD_REQUEST,
            "invalid_key",
            format!("Idempotency-Key must be at most {MAX_ID_LEN} printable ASCII characters"),
        )),
    }
}

pub(super) fn is_valid_id(text: &str) -> bool {
    (1..=MAX_ID_LEN).contains(&text.len()) && text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
}
