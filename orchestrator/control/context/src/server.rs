//! The listener in a fix VM's namespace. Nothing else can reach it, so it asks for no token.

use super::Queries;
use super::handler::{Answer, Handler};
use super::journal::{Entry, Journal};
use super::reply::Cleaner;
use bytes::Bytes;
use healhost_jobs::context::ROUTE;
use healhost_net::listener;
use healhost_port::{Connection, Port};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::header::CONTENT_TYPE;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use std::sync::Arc;
use std::time::Duration;
use tokio::task::JoinSet;
use tokio::time::timeout;

const MAX_CONNECTIONS: usize = 4;
/// For a request's head, and again for its body.
const MAX_BYTES: usize = 16 << 10;
const READ_TIME: Duration = Duration::from_secs(30);

/// Dropping it ends the connections, and the call in flight.
pub struct Server {
    handler: Arc<Handler>,
    _listener: JoinSet<()>,
}

impl Server {
    /// `secrets` are all the host's own. Call this inside a Tokio runtime.
    pub fn start(port: Port, queries: Arc<Queries>, secrets: &[String]) -> Self {
        let handler = Arc::new(Handler {
            queries,
            cleaner: Cleaner::new(secrets),
            journal: Journal::default(),
        });
        let shared = handler.clone();
        let serve = move |socket| serve(socket, shared.clone());
        let _listener = listener::spawn(port, MAX_CONNECTIONS, serve);
        Self { handler, _listener }
    }

    /// Waits for new entries for the ledger.
    pub async fn take_new(&self) -> Vec<Entry> {
        self.handler.journal.take_new().await
    }

    /// Stops the server, and returns the entries that [`Server::take_new`] has not.
    pub fn close(self) -> Vec<Entry> {
        self.handler.journal.close()
    }
}

async fn serve(socket: Connection, handler: Arc<Handler>) {
    let service = service_fn(async |request| {
        let (status, text) = respond(request, &handler).await;
        let head = Response::builder().header(CONTENT_TYPE, "text/plain; charset=utf-8");
        head.status(status)
            .body(Full::new(Bytes::from(text + "\n")))
    });
    let mut http = hyper::server::conn::http1::Builder::new();
    http.keep_alive(false).max_buf_size(MAX_BYTES);
    http.timer(TokioTimer::new()).header_read_timeout(READ_TIME);
    // A guest that holds its connections open keeps out only itself.
    let _ = http.serve_connection(TokioIo::new(socket), service).await;
}

async fn respond(request: Request<Incoming>, handler: &Handler) -> Answer {
    let is_routed = request.method() == Method::POST && request.uri() == ROUTE;
    let body = Limited::new(request.into_body(), MAX_BYTES).collect();
    let (status, why) = match timeout(READ_TIME, body).await {
        _ if !is_routed => (
            StatusCode::NOT_FOUND,
            format!("the only route is POST {ROUTE}"),
        ),
        Ok(Ok(body)) => return handler.answer(&body.to_bytes()).await,
        _ => (
            StatusCode::BAD_REQUEST,
            "its body was too long, too slow or cut".into(),
        ),
    };
    handler.refuse(status, "a request", &why)
}
