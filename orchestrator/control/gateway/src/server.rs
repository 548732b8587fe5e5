//! Serves one VM as an HTTP proxy. A tunnel ends here too: no byte is relayed unread.

use super::credential::Credential;
use super::download::{Download, FetchRecorder};
use super::hosts::Origin;
use super::refusal::Refusal;
use super::request::{self, DownloadRequest};
use super::state::State;
use super::upload_pack;
use super::upstream::Upstream;
use bytes::Bytes;
use http_body_util::{BodyExt, Either, Full};
use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, EXPECT, HeaderValue};
use hyper::http::request::Parts;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response};
use hyper_util::rt::{TokioIo, TokioTimer};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Mutex;
use tokio::time::timeout;

/// uv, the most eager client, opens 50. Any more wait their turn.
const MAX_CONNECTIONS: usize = 128;
const MAX_BUFFER: usize = 64 << 10;
/// For a handshake, a request's head or its body. It also ends an idle connection.
const READ_TIME: Duration = Duration::from_secs(60);
const DRAIN_TIME: Duration = Duration::from_secs(5);
const TLS_HANDSHAKE: u8 = 0x16;

type Reply = Response<Either<Full<Bytes>, Download>>;

/// One connection of the guest's.
struct Session {
    state: Arc<State>,
    tunnel: Option<Origin>,
    /// Where its last request went.
    upstream: Option<Upstream>,
    /// Set by a CONNECT that was admitted.
    upgrade: Option<OnUpgrade>,
}

pub async fn accept(listener: TcpListener, state: Arc<State>) {
    let serve = |socket| serve(socket, state.clone());
    healhost_net::listener::accept(listener, MAX_CONNECTIONS, state.closing.notified(), serve)
        .await;
}

async fn serve(socket: TcpStream, state: Arc<State>) -> Option<()> {
    let _ = socket.set_nodelay(true);
    let session = Session {
        state: state.clone(),
        tunnel: None,
        upstream: None,
        upgrade: None,
    };
    let mut session = session.serve(socket).await;
    let upgraded = session.upgrade.take()?.await.ok()?;
    let mut socket = BufReader::new(TokioIo::new(upgraded));
    // Node sends plain HTTP through a tunnel too.
    let first = *timeout(READ_TIME, socket.fill_buf())
        .await
        .ok()?
        .ok()?
        .first()?;
    let origin = &mut session.upstream.as_mut()?.origin;
    origin.is_tls = first == TLS_HANDSHAKE;
    let origin = session.tunnel.insert(origin.clone()).clone();
    if !origin.is_tls {
        session.serve(socket).await;
        return Some(());
    }
    let handshake = async {
        let acceptor = state.authority.acceptor(&origin.host);
        let accepting = acceptor.map_err(|why| why.to_string())?.accept(socket);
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
        self.upstream = Some(Upstream::admit(origin, &self.state.rules).await?);
        self.upgrade = head.extensions.remove();
        Ok(Response::new(Either::Left(Full::default())))
    }

    async fn forward(&mut self, head: &Parts, body: &mut Incoming) -> Result<Reply, Refusal> {
        let state = &self.state;
        let rules = &self.state.rules;
        let checked = DownloadRequest::judge(head, body, self.tunnel.as_ref())?;
        let upstream = match self.upstream.take() {
            Some(last) if last.origin == checked.origin => last,
            _ => Upstream::admit(checked.origin.clone(), rules).await?,
        };
        let upstream = self.upstream.insert(upstream);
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

        let mut recorder = FetchRecorder::start(&checked, state)?;
        let credential = Credential::choose(&rules.credentials, &checked.origin, &checked.path);
        let secrets = credential.map_or_else(Vec::new, |credential| credential.secrets.clone());
        // From here on, the fetch's own entry tells what went wrong.
        let download = match upstream.send(&checked, body, credential, rules).await {
            Ok(response) => Download::begin(response, recorder, secrets),
            Err(why) => {
                recorder.end(Err(&why));
                Err(Refusal::Failed(why))
            }
        };
        Ok(match download {
            Ok(download) => download.map(Either::Right),
            Err(refusal) => refusal_reply(&refusal),
        })
    }
}

fn refusal_reply(refusal: &Refusal) -> Reply {
    let text = format!("healhost's package gateway did not serve this: {refusal}\n");
    let mut reply = Response::new(Either::Left(Full::from(text)));
    *reply.status_mut() = refusal.status();
    let kind = HeaderValue::from_static("text/plain; charset=utf-8");
    reply.headers_mut().insert(CONTENT_TYPE, kind);
    reply
}
