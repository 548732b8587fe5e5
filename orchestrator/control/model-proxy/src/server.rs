//! Serves one VM: a few routes, behind the step's token.

use super::call::{self, Answer};
use super::failure::Failure;
use super::json::Json;
use super::request::{CheckedRequest, estimate_tokens};
use super::step::Step;
use super::{Dialect, flare, retry};
use aws_lc_rs::constant_time::verify_slices_are_equal;
use bytes::Bytes;
use healhost_ledger::db::spend::Headroom;
use healhost_port::{Connection, Port};
use http_body_util::channel::Channel;
use http_body_util::{BodyExt, Either, Full};
use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue, RETRY_AFTER};
use hyper::http::request::Parts;
use hyper::service::service_fn;
use hyper::{HeaderMap, Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use serde_json::json;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tokio::time::timeout;

const MAX_CONNECTIONS: usize = 16;
const MAX_HEAD: usize = 32 << 10;
/// For a request's head, and again for its body.
const READ_TIME: Duration = Duration::from_secs(60);

type Reply = Response<Either<Full<Bytes>, Channel<Bytes>>>;

enum Route {
    /// Clients check that the base URL answers.
    Probe,
    Models,
    Model,
    CountTokens,
    Call(Dialect),
    Flare,
    Unknown,
}

impl Route {
    fn of(head: &Parts, heal: &str) -> Self {
        match (&head.method, head.uri.path()) {
            (&Method::HEAD | &Method::GET, "/" | "/v1" | "/api/hello") => Self::Probe,
            (&Method::GET, "/v1/models") => Self::Models,
            (&Method::GET, path) if path.starts_with("/v1/models/") => Self::Model,
            (&Method::POST, "/v1/messages/count_tokens") => Self::CountTokens,
            (&Method::POST, path) if path == flare::path(heal) => Self::Flare,
            (&Method::POST, path) => Dialect::ALL
                .into_iter()
                .find(|dialect| dialect.path() == path)
                .map_or(Self::Unknown, Self::Call),
            _ => Self::Unknown,
        }
    }
}

pub fn spawn(port: Port, step: Arc<Step>) -> JoinSet<()> {
    healhost_net::listener::spawn(port, MAX_CONNECTIONS, move |socket| {
        serve(socket, step.clone())
    })
}

/// Serves one request, so that idle clients use up no slots.
async fn serve(socket: Connection, step: Arc<Step>) {
    // The connection owns its relay, so that the provider's stream ends with it.
    let relay = Mutex::new(JoinSet::new());
    let service = service_fn(|request| respond(request, &step, &relay));
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(READ_TIME);
    http.keep_alive(false).max_buf_size(MAX_HEAD);
    // Every attempt may wait for the budget and then for the provider.
    let life = (READ_TIME + step.backend.timeout()) * 2 * (step.backend.config.retries + 2)
        + retry::longest_wait(&step.backend.config);
    let _ = timeout(life, http.serve_connection(TokioIo::new(socket), service)).await;
}

async fn respond(
    request: Request<Incoming>,
    step: &Arc<Step>,
    relay: &Mutex<JoinSet<()>>,
) -> Result<Reply, Infallible> {
    let (head, body) = request.into_parts();
    let route = Route::of(&head, &step.heal);
    let failure = match answer(&route, &head, body, step, relay).await {
        Ok(reply) => return Ok(reply),
        Err(failure) => failure,
    };
    if let Failure::Refused(_, why) = &failure {
        let summary = format!("{} {:.100}: {why}", head.method, head.uri.path());
        step.report
            .refused(&summary.replace(&step.token, "[token]"));
    } else {
        step.report.call_ended(Some(failure.cause()));
    }
    let body = match route {
        Route::Flare => failure.flare_body(),
        Route::Call(dialect) => failure.body(dialect),
        _ => failure.body(step.backend.dialect()),
    };
    let mut reply = json_reply(body.to_string());
    *reply.status_mut() = failure.status();
    let should_retry = if failure.should_retry() {
        "true"
    } else {
        "false"
    };
    let headers = reply.headers_mut();
    headers.insert("x-should-retry", HeaderValue::from_static(should_retry));
    headers.extend(
        failure
            .retry_after_secs()
            .map(|secs| (RETRY_AFTER, secs.into())),
    );
    // opencode retries every 429 a few times, but obeys this, and so gives up at once.
    if failure.status() == StatusCode::TOO_MANY_REQUESTS && !failure.should_retry() {
        headers.insert("retry-after-ms", 1.into());
    }
    Ok(reply)
}

async fn answer(
    route: &Route,
    head: &Parts,
    body: Incoming,
    step: &Arc<Step>,
    relay: &Mutex<JoinSet<()>>,
) -> Result<Reply, Failure> {
    let backend = &step.backend;
    let is_authorised = has_token(&head.headers, step);
    let max_bytes = backend.budget.body_kib as usize * 1024;
    let body = read_body(body, if is_authorised { max_bytes } else { 0 }).await;
    let parsed = async {
        let body = body?;
        step.throttle.admit(body.len()).await;
        Json::parse(&body).map_err(Failure::invalid)
    };
    let model = json!({
        "id": backend.model(), "display_name": backend.model(), "object": "model", "type": "model",
        "owned_by": "healhost", "created": 0, "created_at": "1970-01-01T00:00:00Z",
    });
    let not_found = |why: String| Err(Failure::Refused(StatusCode::NOT_FOUND, why));
    let checked = match route {
        Route::Probe => return Ok(json_reply("{}")),
        _ if !is_authorised => {
            return Err(Failure::Refused(
                StatusCode::UNAUTHORIZED,
                "it lacks this step's token".into(),
            ));
        }
        Route::Unknown => return not_found("the proxy has no such route".into()),
        Route::Models => {
            return Ok(json_reply(
                json!({"object": "list", "data": [model], "has_more": false}).to_string(),
            ));
        }
        Route::Model => return Ok(json_reply(model.to_string())),
        // An estimate, so that nothing reaches the provider without a row in the ledger.
        Route::CountTokens => {
            let tokens = estimate_tokens(parsed.await?, backend);
            return Ok(json_reply(json!({"input_tokens": tokens}).to_string()));
        }
        Route::Call(dialect) if *dialect != backend.dialect() => {
            let own = backend.dialect();
            return not_found(format!(
                "the model speaks {}, at {}",
                own.name(),
                own.path()
            ));
        }
        Route::Call(_) => CheckedRequest::new(parsed.await?, &head.headers, backend),
        Route::Flare => flare::request(parsed.await?, backend.dialect())
            .and_then(|body| CheckedRequest::new(body, &HeaderMap::new(), backend)),
    };
    let checked = checked.map_err(Failure::invalid)?;
    match call::make(step, &checked).await? {
        Answer::Complete(whole) if matches!(route, Route::Flare) => Ok(json_reply(
            flare::answer(&whole, backend.dialect()).to_string(),
        )),
        Answer::Complete(whole) => Ok(with_headroom(json_reply(whole.text), whole.headroom)),
        Answer::Streaming(begun) => {
            let (stream, first, reservation) = *begun;
            let (guest, body) = Channel::new(4);
            let events = reply("text/event-stream", Either::Right(body));
            let events = with_headroom(events, reservation.headroom);
            relay.lock().await.spawn(stream.relay(
                first,
                reservation,
                checked.prompt,
                step.clone(),
                guest,
            ));
            Ok(events)
        }
    }
}

/// Lets a fixer finish before its budget does.
fn with_headroom(mut reply: Reply, headroom: Headroom) -> Reply {
    let headers = reply.headers_mut();
    headers.insert("healhost-tokens-left", headroom.tokens.into());
    headers.insert("healhost-requests-left", headroom.requests.into());
    reply
}

fn has_token(headers: &HeaderMap, step: &Step) -> bool {
    let bearer = headers.get(AUTHORIZATION).and_then(|value| {
        let (scheme, token) = value.as_bytes().split_at_checked("Bearer ".len())?;
        scheme.eq_ignore_ascii_case(b"Bearer ").then_some(token)
    });
    let offered = [bearer, headers.get("x-api-key").map(HeaderValue::as_bytes)];
    let is_right = |token| verify_slices_are_equal(token, step.token.as_bytes()).is_ok();
    step.is_live() && offered.into_iter().flatten().any(is_right)
}

/// Reads on past the limit without keeping anything: a client that is cut off while it writes
/// sees a reset instead of the answer, and retries.
async fn read_body(mut body: Incoming, max_bytes: usize) -> Result<Vec<u8>, Failure> {
    let mut kept = Some(Vec::new());
    let read = async {
        while let Some(frame) = body.frame().await {
            let chunk = frame?.into_data().unwrap_or_default();
            match &mut kept {
                Some(bytes) if bytes.len() + chunk.len() <= max_bytes => {
                    bytes.extend_from_slice(&chunk)
                }
                _ => kept = None,
            }
        }
        hyper::Result::Ok(())
    };
    let is_whole = matches!(timeout(READ_TIME, read).await, Ok(Ok(())));
    match kept {
        Some(bytes) if is_whole => Ok(bytes),
        Some(_) => Err(Failure::invalid("its body was cut or too slow")),
        None => Err(Failure::Limit(format!(
            "a model request was over {max_bytes} bytes (budget.body_kib)"
        ))),
    }
}

fn json_reply(body: impl Into<Bytes>) -> Reply {
    reply("application/json", Either::Left(Full::new(body.into())))
}

fn reply<B>(kind: &'static str, body: B) -> Response<B> {
    let mut reply = Response::new(body);
    reply
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    reply
}
