//! Serves one mirror to one VM, read-only, over git's smart HTTP.
//!
//! No part of a request becomes a path or an argument: it selects one of two fixed commands.

use crate::git::Git;
use bytes::Bytes;
use healhost_core::text::one_line;
use healhost_protocol::layout::GATEWAY;
use healhost_sandbox::{Doing, Result};
use http_body_util::channel::Channel;
use http_body_util::{BodyExt, Either, Full, Limited};
use hyper::body::Incoming;
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderValue};
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use std::convert::Infallible;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

pub const PORT: u16 = 8418;
const ADVERTISE: &str = "/repo.git/info/refs?service=git-upload-pack";
const UPLOAD: &str = "/repo.git/git-upload-pack";
const MAX_CONNECTIONS: usize = 4;
const MAX_REQUEST: usize = 8 << 20;
const MAX_REFUSALS_KEPT: usize = 32;

type Body = Either<Full<Bytes>, Channel<Bytes>>;
type Refusal = (StatusCode, &'static str);

/// The mirror's address, as every guest sees it.
pub fn url() -> String {
    format!("http://{GATEWAY}:{PORT}/repo.git")
}

/// Dropping it closes the listener and its connections, and kills their git processes.
pub struct Server {
    shared: Arc<Shared>,
    _listener: JoinSet<()>,
}

struct Shared {
    mirror: PathBuf,
    refused: Mutex<Vec<String>>,
}

impl Server {
    pub fn start(listener: std::net::TcpListener, mirror: &Path) -> Result<Self> {
        let listener = listener.set_nonblocking(true).map(|()| listener);
        let listener = listener
            .and_then(TcpListener::from_std)
            .doing("serve the mirror")?;
        let shared = Arc::new(Shared {
            mirror: mirror.to_owned(),
            refused: Mutex::default(),
        });
        let mut _listener = JoinSet::new();
        _listener.spawn(accept(listener, shared.clone()));
        Ok(Self { shared, _listener })
    }

    /// The first requests that were refused, each as its method and target.
    pub fn refused(&self) -> Vec<String> {
        self.shared
            .refused
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }
}

async fn accept(listener: TcpListener, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    loop {
        // A finished connection counts until it is joined, and then this does not wait.
        while connections.len() >= MAX_CONNECTIONS {
            connections.join_next().await;
        }
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
            continue;
        };
        let shared = shared.clone();
        connections.spawn(async move {
            // The connection owns its git processes, so that they end with it.
            let uploads = Mutex::new(JoinSet::new());
            let service = service_fn(|request| respond(request, &shared, &uploads));
            let mut http = hyper::server::conn::http1::Builder::new();
            http.timer(TokioTimer::new()).max_buf_size(64 << 10);
            let _ = http.serve_connection(TokioIo::new(stream), service).await;
        });
    }
}

async fn respond(
    request: Request<Incoming>,
    shared: &Shared,
    uploads: &Mutex<JoinSet<io::Result<()>>>,
) -> std::result::Result<Response<Body>, Infallible> {
    let summary = one_line(&format!("{} {}", request.method(), request.uri()), 200);
    let (status, kind, body) = match Upload::read(request).await {
        Ok(upload) => {
            let kind = match upload.input {
                None => "application/x-git-upload-pack-advertisement",
                Some(_) => "application/x-git-upload-pack-result",
            };
            let (sender, body) = Channel::new(4);
            let mut uploads = uploads.lock().unwrap_or_else(PoisonError::into_inner);
            *uploads = JoinSet::new();
            uploads.spawn(upload.stream(shared.mirror.clone(), sender));
            (StatusCode::OK, kind, Either::Right(body))
        }
        Err((status, why)) => {
            let mut refused = shared
                .refused
                .lock()
                .unwrap_or_else(PoisonError::into_inner);
            if refused.len() < MAX_REFUSALS_KEPT && !refused.contains(&summary) {
                refused.push(summary);
            }
            (status, "text/plain", Either::Left(Full::from(why)))
        }
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    Ok(response)
}

/// One run of `git upload-pack`.
struct Upload {
    is_version_2: bool,
    /// The client's wants. Without them, git advertises.
    input: Option<Vec<u8>>,
}

impl Upload {
    async fn read(request: Request<Incoming>) -> std::result::Result<Self, Refusal> {
        let (head, body) = request.into_parts();
        let header_is = |name: &str, value| head.headers.get(name).is_some_and(|v| v == value);
        let target = head
            .uri
            .path_and_query()
            .map_or("", |target| target.as_str());
        let input = match (&head.method, target) {
            (&Method::GET, ADVERTISE) => None,
            (&Method::POST, UPLOAD) => {
                let is_gzip = header_is(CONTENT_ENCODING.as_str(), "gzip");
                let refusal = (
                    StatusCode::BAD_REQUEST,
                    "the request is too large or damaged\n",
                );
                Some(read_body(body, is_gzip).await.ok_or(refusal)?)
            }
            _ if target.contains("git-receive-pack") => {
                return Err((StatusCode::FORBIDDEN, "this mirror is read-only\n"));
            }
            _ => return Err((StatusCode::NOT_FOUND, "this mirror serves repo.git alone\n")),
        };
        Ok(Self {
            is_version_2: header_is("git-protocol", "version=2"),
            input,
        })
    }

    async fn stream(
        self,
        mirror: PathBuf,
        mut body: http_body_util::channel::Sender<Bytes>,
    ) -> io::Result<()> {
        // A branch can move on while a heal of its old head is waiting.
        let settings = [
            "-c",
            "uploadpack.allowAnySHA1InWant=true",
            "-c",
            "pack.threads=1",
        ];
        let mut git = Git::nowhere()
            .args(settings)
            .args(["upload-pack", "--stateless-rpc"]);
        git.command.stderr(std::process::Stdio::null());
        if self.is_version_2 {
            git = git.env("GIT_PROTOCOL", "version=2");
        } else if self.input.is_none() {
            let banner = Bytes::from_static(b"001e# service=git-upload-pack\n0000");
            body.send_data(banner).await.map_err(io::Error::other)?;
        }
        let advertise = self.input.is_none().then_some("--advertise-refs");
        let mut git = git
            .args(advertise)
            .args([mirror])
            .spawn()
            .map_err(io::Error::other)?;
        let pipes = git.0.stdin.take().zip(git.0.stdout.take());
        let (mut stdin, mut stdout) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
        let feed = async move { stdin.write_all(&self.input.unwrap_or_default()).await };
        let forward = async {
            let mut buffer = vec![0; 64 << 10];
            while let length @ 1.. = stdout.read(&mut buffer).await? {
                let chunk = Bytes::copy_from_slice(&buffer[..length]);
                body.send_data(chunk).await.map_err(io::Error::other)?;
            }
            Ok(())
        };
        tokio::join!(feed, forward).1
    }
}

async fn read_body(body: Incoming, is_gzip: bool) -> Option<Vec<u8>> {
    let bytes = Limited::new(body, MAX_REQUEST)
        .collect()
        .await
        .ok()?
        .to_bytes();
    if !is_gzip {
        return Some(bytes.into());
    }
    let mut plain = Vec::new();
    let mut decoder = flate2::read::GzDecoder::new(&bytes[..]).take(MAX_REQUEST as u64 + 1);
    (decoder.read_to_end(&mut plain).ok()? <= MAX_REQUEST).then_some(plain)
}
