//! Answers HTTP and HTTPS as whichever host a client asks for.

use super::source::{Connection, Reply, Source, text_reply};
use crate::services::ADDRESS;
use bytes::Bytes;
use flate2::read::GzDecoder;
use healhost_authority::Authority;
use healhost_jobs::recording::SERVICES;
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::header::{CONTENT_ENCODING, HOST};
use hyper::service::service_fn;
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::TokioIo;
use std::convert::Infallible;
use std::io::Read;
use std::sync::Arc;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Mutex;
use tokio_rustls::LazyConfigAcceptor;
use tokio_rustls::rustls::server::Acceptor;

const TLS_HANDSHAKE: u8 = 0x16;
/// As much as the gateway takes.
const MAX_GIT_REQUEST: usize = 4 << 20;

pub async fn accept(listener: TcpListener, authority: Arc<Authority>, source: Arc<Source>) {
    while let Ok((socket, _)) = listener.accept().await {
        tokio::spawn(greet(socket, authority.clone(), source.clone()));
    }
}

async fn greet(socket: TcpStream, authority: Arc<Authority>, source: Arc<Source>) -> Option<()> {
    socket.set_nodelay(true).ok()?;
    let mut first = [0];
    socket.peek(&mut first).await.ok()?;
    if first != [TLS_HANDSHAKE] {
        return serve(socket, "http", &source).await;
    }
    let own = socket.local_addr().ok()?.ip().to_string();
    let start = (LazyConfigAcceptor::new(Acceptor::default(), socket).await).ok()?;
    let config = authority.server(start.client_hello().server_name().unwrap_or(&own));
    let socket = start.into_stream(config.ok()?).await.ok()?;
    serve(socket, "https", &source).await
}

async fn serve(
    socket: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    scheme: &str,
    source: &Source,
) -> Option<()> {
    let connection = Mutex::new(Connection::default());
    let service = service_fn(|request| async {
        let connection = &mut *connection.lock().await;
        let reply = respond(request, scheme, source, connection).await;
        Ok::<_, Infallible>(reply.unwrap_or_else(|| {
            let why = "healhost serves a job only downloads";
            text_reply(StatusCode::FORBIDDEN, why)
        }))
    });
    let http = hyper::server::conn::http1::Builder::new();
    (http.serve_connection(TokioIo::new(socket), service).await).ok()
}

async fn respond(
    request: Request<Incoming>,
    scheme: &str,
    source: &Source,
    connection: &mut Connection,
) -> Option<Reply> {
    let (mut head, body) = request.into_parts();
    let body = Limited::new(body, MAX_GIT_REQUEST).collect().await;
    let mut body = body.ok()?.to_bytes();
    let is_git_fetch = head.method == Method::POST && head.uri.path().ends_with("/git-upload-pack");
    if !is_git_fetch && ![Method::GET, Method::HEAD].contains(&head.method) {
        return None;
    } else if head.headers.remove(CONTENT_ENCODING).is_some() {
        let mut inflated = Vec::new();
        GzDecoder::new(&*body).read_to_end(&mut inflated).ok()?;
        body = Bytes::from(inflated);
    }
    let origin = match head.headers.get(HOST)?.to_str().ok()? {
        host if host == ADDRESS.to_string() => SERVICES.to_owned(),
        host => source.origin(scheme, host),
    };
    let url = format!("{origin}{}", head.uri.path_and_query()?);
    head.uri = url.parse().ok()?;
    Some(source.answer(head, body, connection).await)
}
