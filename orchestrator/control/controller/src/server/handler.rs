//! What the routes for dispatches and alerts share: parsing in bounded memory, asking the watcher,
//! and responses in JSON.

use super::body::{BodyError, BufferedBody};
use super::intake::{IntakeMessage, IntakeRequest, IntakeResponse};
use axum::Json;
use axum::http::header::RETRY_AFTER;
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use healhost_net::server::TextResponse;
use serde::Serialize;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::time::timeout;

const WATCHER_TIMEOUT: Duration = Duration::from_secs(5);
/// A JSON value of two bytes can take 640 once it is parsed, so values are counted first. The
/// largest valid dispatch has about 1,400.
pub(super) const MAX_VALUES: usize = 50_000;

pub struct IntakeHandler {
    watcher: mpsc::Sender<IntakeMessage>,
    /// One body is parsed at a time.
    parser: Arc<Semaphore>,
}

/// A refusal, as `docs/reference/openapi.json` describes it.
#[derive(Serialize)]
pub struct ApiError {
    #[serde(skip)]
    status: StatusCode,
    error: &'static str,
    message: String,
}

impl ApiError {
    pub fn new(status: StatusCode, error: &'static str, message: impl Into<String>) -> Self {
        Self {
            status,
            error,
            message: message.into(),
        }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "invalid_body", message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", message)
    }

    fn too_large(message: String) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", message)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let retry = (self.error == "busy").then_some([(RETRY_AFTER, "5")]);
        (self.status, retry, Json(self)).into_response()
    }
}

impl From<BodyError> for ApiError {
    fn from(cause: BodyError) -> Self {
        let TextResponse(status, message) = cause.text_response();
        let error = match cause {
            BodyError::TooLarge(max) => {
                return Self::too_large(format!("the body is over {} MiB", max >> 20));
            }
            BodyError::TooSlow => "too_slow",
            BodyError::Cut => "invalid_body",
            BodyError::Busy => "busy",
            BodyError::Unsigned => "unauthorized",
        };
        Self::new(status, error, message)
    }
}

impl IntakeHandler {
    pub fn new(watcher: mpsc::Sender<IntakeMessage>) -> Self {
        let parser = Arc::new(Semaphore::new(1));
        Self { watcher, parser }
    }

    /// Parses a body. The caller keeps the body's memory permits for as long as it keeps the result.
    pub async fn parse<T: Send + 'static>(
        &self,
        BufferedBody { bytes, memory }: BufferedBody,
        parse: impl FnOnce(&[u8]) -> Result<T, ApiError> + Send + 'static,
    ) -> Result<(T, OwnedSemaphorePermit), ApiError> {
        let parser = self.parser.clone().acquire_owned().await;
        // The thread holds the permit, because it runs on if the sender hangs up.
        let parsed = tokio::task::spawn_blocking(move || {
            let _parser = parser;
            if max_values(&bytes) > MAX_VALUES {
                let message = format!("the body holds over {MAX_VALUES} values");
                return Err(ApiError::too_large(message));
            }
            Ok((parse(&bytes)?, memory))
        });
        parsed.await.map_err(|_| BodyError::Busy)?
    }

    pub async fn call(&self, request: IntakeRequest) -> Result<IntakeResponse, ApiError> {
        let message = |respond_to| IntakeMessage {
            request,
            respond_to,
        };
        let response = call_watcher(&self.watcher, message).await;
        Ok(response.ok_or(BodyError::Busy)?)
    }
}

impl IntoResponse for IntakeResponse {
    fn into_response(self) -> Response {
        match self {
            Self::Accepted(accepted) => (StatusCode::ACCEPTED, Json(accepted)).into_response(),
            Self::State(status) => Json(status).into_response(),
            Self::Unknown => {
                ApiError::not_found("no execution, incident or heal has this id").into_response()
            }
            Self::Refused(why) => {
                ApiError::new(StatusCode::BAD_REQUEST, "invalid_target", why).into_response()
            }
        }
    }
}

/// Sends the watcher a message, and returns its response unless it is too busy to give one in time.
pub async fn call_watcher<M, R>(
    watcher: &mpsc::Sender<M>,
    message: impl FnOnce(oneshot::Sender<R>) -> M,
) -> Option<R> {
    let (respond_to, response) = oneshot::channel();
    let call = async {
        watcher.send(message(respond_to)).await.ok()?;
        response.await.ok()
    };
    timeout(WATCHER_TIMEOUT, call).await.ok().flatten()
}

/// A route's parameter, as it was sent. axum's `Path` would refuse some values itself, before the
/// sender is authenticated and in a format that the API does not describe.
pub fn last_segment(uri: &Uri) -> &str {
    uri.path().rsplit('/').next().unwrap_or_default()
}

/// An upper bound on the values in JSON text: each but the first follows a comma or a bracket.
pub(super) fn max_values(text: &[u8]) -> usize {
    let mut count = 1;
    let mut is_in_string = false;
    let mut bytes = text.iter();
    while let Some(byte) = bytes.next() {
        match (byte, is_in_string) {
            (b'"', _) => is_in_string = !is_in_string,
            (b'\\', true) => _ = bytes.next(),
            (b',' | b'[' | b'{', false) => count += 1,
            _ => {}
        }
    }
    count
}
