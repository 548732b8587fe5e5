//! Signed requests to heal, and to read what came of one. Nothing is parsed until its signature holds.

use super::body::{Bodies, Unread, header};
use super::connection_limit::Visit;
use super::handler::{Desk, Refusal, tell};
use super::intake::{Ask, Told};
use aws_lc_rs::hmac;
use healhost_config::server::DISPATCH_KEY;
use healhost_domain::intake::Dispatch;
use healhost_net::exchange::Reply;
use hyper::body::Incoming;
use hyper::{HeaderMap, Request, StatusCode};
use percent_encoding::percent_decode_str;

/// The caps admit about 730,000 characters, and an escaped one can take 12 bytes.
pub(super) const MAX_BODY: usize = 10 << 20;
const MAX_MEMORY: usize = 32 << 20;
/// Of an `Idempotency-Key`, and of an id.
const MAX_NAME: usize = 255;

pub struct Dispatches {
    key: Option<hmac::Key>,
    bodies: Bodies,
}

impl Dispatches {
    pub fn new(secret: Option<&str>) -> Self {
        Self {
            key: secret.map(|secret| hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes())),
            bodies: Bodies::new(MAX_BODY, MAX_MEMORY),
        }
    }

    pub async fn receive(
        &self,
        run: &str,
        request: Request<Incoming>,
        visit: &Visit,
        desk: &Desk,
    ) -> Result<Reply, Refusal> {
        let (head, body) = request.into_parts();
        let (key, claimed) = match self.claim(&head.headers) {
            Ok(claim) => claim,
            Err(refusal) => {
                self.bodies.discard(body).await;
                return Err(refusal);
            }
        };
        let (signed, is_served) = ((key, Some(claimed)), run == Dispatch::RUN);
        let body = self.bodies.read_signed(body, signed, is_served, visit);
        let body = body.await?;
        if !is_served {
            let (status, message) = (
                StatusCode::NOT_FOUND,
                format!("the only run is {}", Dispatch::RUN),
            );
            return Err(Refusal::new(status, "run_not_found", message));
        }
        let key = idempotency_key(&head.headers)?;
        let parse = |bytes: &[u8]| Dispatch::parse(bytes).map_err(Refusal::invalid);
        let (dispatch, _share) = desk.parse(body, parse).await?;
        let dispatch = Box::new(dispatch);
        desk.ask(Ask::Dispatch { dispatch, key }).await.map(tell)
    }

    /// The signature is of the path. No path is JSON, so neither route's serves for the other.
    pub async fn state(
        &self,
        id: &str,
        request: Request<Incoming>,
        visit: &Visit,
        desk: &Desk,
    ) -> Result<Reply, Refusal> {
        let (key, claimed) = self.claim(request.headers())?;
        let path = request.uri().path().as_bytes();
        hmac::verify(key, path, &claimed).map_err(|_| Unread::Unsigned)?;
        visit.believe();
        let id = percent_decode_str(id).decode_utf8_lossy();
        match is_name(&id) {
            true => desk.ask(Ask::State(id.into_owned())).await.map(tell),
            false => Ok(tell(Told::Unknown)),
        }
    }

    /// The key, and the signature that the sender says it gives.
    fn claim(&self, headers: &HeaderMap) -> Result<(&hmac::Key, Vec<u8>), Refusal> {
        let off = || Refusal::not_found(format!("dispatch is off: the host has no {DISPATCH_KEY}"));
        let key = self.key.as_ref().ok_or_else(off)?;
        let value = header(headers, ["x-flaredispatch-signature"]);
        let claimed = value.and_then(|value| hex::decode(value.strip_prefix("sha256=")?).ok());
        Ok((key, claimed.ok_or(Unread::Unsigned)?))
    }
}

/// An overlong one is refused, since cut short it could become another's.
fn idempotency_key(headers: &HeaderMap) -> Result<Option<String>, Refusal> {
    let key = headers.get("idempotency-key").filter(|key| !key.is_empty());
    match key.map(|key| key.to_str()) {
        None => Ok(None),
        Some(Ok(key)) if is_name(key) => Ok(Some(key.to_owned())),
        Some(_) => Err(Refusal::new(
            StatusCode::BAD_REQUEST,
            "invalid_key",
            format!("Idempotency-Key must be at most {MAX_NAME} printable ASCII characters"),
        )),
    }
}

pub(super) fn is_name(text: &str) -> bool {
    (1..=MAX_NAME).contains(&text.len()) && text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
}
