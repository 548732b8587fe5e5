//! One request and its answer, in bounded time and memory, for a listener that anyone may reach.

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue};
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use std::convert::Infallible;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{Instant, timeout_at};

const MAX_BUFFER: usize = 64 << 10;
/// For the handshake, the head and the body together.
pub const READ_TIME: Duration = Duration::from_secs(4);
/// GitHub and Prometheus both give up after ten seconds.
const LIFE: Duration = Duration::from_millis(9500);

pub const NO_ROUTE: Answer = (StatusCode::NOT_FOUND, "there is no such route");

/// A status, and a line for whoever asked. A forge shows it beside the delivery.
pub type Answer = (StatusCode, &'static str);
pub type Reply = Response<Full<Bytes>>;

/// Serves one request, so that no idle connection holds a place. The client connected at `start`.
pub async fn serve<F: Future<Output = Reply>>(
    socket: impl AsyncRead + AsyncWrite + Unpin,
    start: Instant,
    respond: impl Fn(Request<Incoming>) -> F,
) {
    let service = service_fn(|request| {
        let reply = respond(request);
        async { Ok::<_, Infallible>(reply.await) }
    });
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new());
    http.header_read_timeout(READ_TIME.saturating_sub(start.elapsed()));
    http.keep_alive(false).max_buf_size(MAX_BUFFER);
    let connection = http.serve_connection(TokioIo::new(socket), service);
    let _ = timeout_at(start + LIFE, connection).await;
}

pub fn reply((status, text): Answer) -> Reply {
    let mut reply = document("text/plain; charset=utf-8", format!("{text}\n").into());
    *reply.status_mut() = status;
    reply
}

pub fn document(kind: &'static str, body: Bytes) -> Reply {
    let mut reply = Response::new(Full::new(body));
    (reply.headers_mut()).insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    reply
}

pub fn only(methods: &'static str) -> Reply {
    let mut reply = reply((StatusCode::METHOD_NOT_ALLOWED, "that method is not served"));
    let methods = HeaderValue::from_static(methods);
    reply.headers_mut().insert(ALLOW, methods);
    reply
}
