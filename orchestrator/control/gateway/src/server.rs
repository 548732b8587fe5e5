//! Serves one VM as an HTTP proxy. A tunnel ends here too: no byte is relayed unread.

use super::fetcher::{Fetcher, Reply, refusal_reply, reply};
use super::hosts::Origin;
use super::recording::Recorder;
use super::refusal::Refusal;
use super::request::{self, DownloadRequest};
use super::state::State;
use super::upload_pack;
use bytes::Bytes;
use healhost_port::{Connection, Port};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::header::EXPECT;
use hyper::http::request::Parts;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, BufReader};
use tokio::sync::Mutex;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

/// uv, the most eager client, opens 50. Any more wait their turn.
const MAX_CONNECTIONS: usize = 128;
const MAX_BUFFER: usize = 64 << 10;
/// For a handshake, a request's head or its body. It also ends an idle connection.
const READ_TIME: Duration = Duration::from_secs(60);
const DRAIN_TIME: Duration = Duration::from_secs(5);
const TLS_HANDSHAKE: u8 = 0x16;

/// One connection of the guest's.
struct Session {
    state: Arc<State>,
    tunnel: Option<Origin>,
    fetcher: Fetcher,
    recorder: Option<Arc<Recorder>>,
    /// Set by a CONNECT that was admitted.
    upgrade: Option<(OnUpgrade, Origin)>,
}

pub async fn accept(port: Port, state: Arc<State>, recorder: Option<Arc<Recorder>>) {
    let serve = |socket| serve(socket, state.clone(), recorder.clone());
    healhost_net::listener::accept(port, MAX_CONNECTIONS, state.closing.notified(), serve).await;
}

async fn serve(
    socket: Connection,
    state: Arc<State>,
    recorder: Option<Arc<Recorder>>,
) -> Option<()> {
    let session = Session {
        state: state.clone(),
        tunnel: None,
        fetcher: Fetcher::new(state.clone()),
        recorder,
        upgrade: None,
    };
    let mut session = session.serve(socket).await;
    let (upgrade, mut origin) = session.upgrade.take()?;
    let upgraded = upgrade.await.ok()?;
    let mut socket = BufReader::new(TokioIo::new(upgraded));
    // Node sends plain HTTP through a tunnel too.
    let first = *timeout(READ_TIME, socket.fill_buf())
        .await
        .ok()?
        .ok()?
        .first()?;
    origin.is_tls = first == TLS_HANDSHAKE;
    session.tunnel = Some(origin.clone());
    if !origin.is_tls {
        session.serve(socket).await;
        return Some(());
    }
    let handshake = async {
        let config = state.authority.server(&origin.host.bare());
        let accepting = TlsAcceptor::from(config.map_err(|why| why.to_string())?).accept(socket);
        let socket = timeout(READ_TIME, accepting).await;
        let socket = socket.unwrap_or_else(|late| Err(late.into()));
        socket
            .map_err(|cause| format!("TLS failed ({cause}); the client must trust $SSL_CERT_FILE"))
    };
    match handshake.await {
        Ok(socket) => drop(session.serve(socket).await),
        Err(why) => {
            let request = format!("CONNECT {}", origin.socket());
            state.journal.refused(&request, &Refusal::Malformed(why));
        }
    }
    Some(())
}

impl Session {
    /// Answers requests until the connection ends or becomes a tunnel.
    async fn serve(self, socket: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) -> Self {
        let session = Mutex::new(self);
        let service = service_fn(|request| async {
            Ok::<_, Infallible>(session.lock().await.respond(request).await)
        });
        let mut http = hyper::server::conn::http1::Builder::new();
        http.timer(TokioTimer::new()).header_read_timeout(READ_TIME);
        http.max_buf_size(MAX_BUFFER);
        let connection = http.serve_connection(TokioIo::new(socket), service);
        let _ = connection.with_upgrades().await;
        session.into_inner()
    }

    async fn respond(&mut self, request: Request<Incoming>) -> Reply {
        let (mut head, mut body) = request.into_parts();
        let answer = if head.method == Method::CONNECT && self.tunnel.is_none() {
            self.connect(&mut head).await
        } else {
            self.forward(&head, &mut body).await
        };
        let refusal = match answer {
            Ok(reply) => return reply,
            Err(refusal) => refusal,
        };
        let request = request::describe(&head, self.tunnel.as_ref());
        self.state.journal.refused(&request, &refusal);
        // A client that is cut off while it writes sees a reset instead of the answer, and retries.
        if !head.headers.contains_key(EXPECT) {
            let drain = async { while let Some(Ok(_)) = body.frame().await {} };
            let _ = timeout(DRAIN_TIME, drain).await;
        }
        refusal_reply(&refusal)
    }

    /// The refusal goes to the CONNECT itself, where no client can mistake it for the file.
    async fn connect(&mut self, head: &mut Parts) -> Result<Reply, Refusal> {
        let origin = Origin::parse(true, request::authority(head)).map_err(Refusal::Malformed)?;
        self.fetcher.admit_tunnel(&origin).await?;
        self.upgrade = head.extensions.remove().map(|upgrade| (upgrade, origin));
        Ok(reply(StatusCode::OK, "text/plain", ""))
    }

    async fn forward(&mut self, head: &Parts, body: &mut Incoming) -> Result<Reply, Refusal> {
        let state = &self.state;
        let checked = DownloadRequest::judge(head, body, self.tunnel.as_ref())?;
        let (_permit, body) = if checked.method == Method::POST {
            let permit = state.bodies.acquire().await.ok();
            let body = timeout(READ_TIME, upload_pack::read(&head.headers, body)).await;
            (
                permit,
                body.map_err(|_| Refusal::forbidden("its body is too slow"))??,
            )
        } else {
            (None, Bytes::new())
        };
        match &self.recorder {
            None => self.fetcher.fetch(&checked, body).await,
            Some(recorder) => {
                recorder
                    .answer(head, checked, body, &mut self.fetcher)
                    .await
            }
        }
    }
}
