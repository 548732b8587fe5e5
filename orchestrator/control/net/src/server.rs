//! Serves an axum router in bounded time and memory, for a listener that anyone may reach.

pub use crate::connection_limit::{Peer, READ_TIME};

use crate::{connection_limit, listener};
use axum::http::header::ALLOW;
use axum::http::{Request, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Router};
use healhost_base::text::one_line;
use hyper::body::Incoming;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use std::net::SocketAddr;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};
use tokio_rustls::TlsAcceptor;

const MAX_BUFFER: usize = 64 << 10;
/// GitHub and Prometheus both give up after ten seconds.
pub const MAX_SENDER_TIME: Duration = Duration::from_millis(9500);
pub const MAX_CONNECTIONS: usize = 128;

pub const NO_ROUTE: TextResponse = TextResponse(StatusCode::NOT_FOUND, "there is no such route");

/// Dropping it closes the socket and its connections.
pub struct Listener {
    pub address: SocketAddr,
    _task: JoinSet<()>,
}

impl Listener {
    /// Each request gets its [`Peer`] as an extension, and `max_time` to be answered in.
    pub async fn open(
        address: SocketAddr,
        tls: Option<TlsAcceptor>,
        router: Router,
        max_time: Duration,
    ) -> healhost_base::Result<Self> {
        let (socket, address) = listener::bind(address).await?;
        let serve = move |socket, peer| serve(socket, peer, tls.clone(), router.clone(), max_time);
        let mut _task = JoinSet::new();
        _task.spawn(connection_limit::admit(socket, MAX_CONNECTIONS, serve));
        Ok(Self { address, _task })
    }
}

async fn serve(
    socket: TcpStream,
    peer: Peer,
    tls: Option<TlsAcceptor>,
    router: Router,
    max_time: Duration,
) {
    let _ = socket.set_nodelay(true);
    let router = router.layer(Extension(peer.clone()));
    let Some(tls) = tls else {
        return serve_one(socket, peer.connected_at, router, max_time).await;
    };
    if let Ok(Ok(socket)) = timeout_at(peer.read_deadline(), tls.accept(socket)).await {
        serve_one(socket, peer.connected_at, router, max_time).await;
    }
}

/// Serves one request and closes the connection, so that idle clients use up no slots.
pub async fn serve_one(
    socket: impl AsyncRead + AsyncWrite + Unpin,
    connected_at: Instant,
    router: Router,
    max_time: Duration,
) {
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new());
    http.header_read_timeout(READ_TIME.saturating_sub(connected_at.elapsed()));
    http.keep_alive(false).max_buf_size(MAX_BUFFER);
    let router = TowerToHyperService::new(router);
    let service = service_fn(|request: Request<Incoming>| {
        let method = request.method().clone();
        let path = one_line(request.uri().path(), 200);
        let response = router.call(request);
        async move {
            response.await.inspect(|response| {
                tracing::debug!(%method, path, status = response.status().as_u16(), "served");
            })
        }
    });
    let connection = http.serve_connection(TokioIo::new(socket), service);
    let _ = timeout_at(connected_at + max_time, connection).await;
}

/// A status and one line of text. A forge shows the line beside the delivery.
#[derive(Clone, Copy)]
pub struct TextResponse(pub StatusCode, pub &'static str);

impl IntoResponse for TextResponse {
    fn into_response(self) -> Response {
        (self.0, format!("{}\n", self.1)).into_response()
    }
}

/// The 405 of a route that serves only the `allowed` methods.
pub fn method_not_allowed(allowed: &'static str) -> impl IntoResponse + Clone + Send + Sync {
    let text = TextResponse(StatusCode::METHOD_NOT_ALLOWED, "that method is not served");
    ([(ALLOW, allowed)], text)
}
