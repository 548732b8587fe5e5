//! Serves a heal's mirrors to one VM, read-only: git's smart HTTP, and LFS objects.
//!
//! A request selects a mirror by number, then one of two fixed commands or an object by digest.

use super::lfs::Cache;
use crate::upload::{ADVERTISE, UPLOAD, Upload, forward};
use bytes::Bytes;
use healhost_base::text::one_line;
use healhost_gate::lfs_pointer::Pointer;
use healhost_net::listener;
use healhost_port::{Connection, Port};
use healhost_protocol::layout::GATEWAY;
use http_body_util::channel::Channel;
use http_body_util::{BodyExt, Either, Full, Limited};
use hyper::body::Incoming;
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderValue};
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use std::convert::Infallible;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use tokio::task::JoinSet;

pub const PORT: u16 = 8418;
const MAX_CONNECTIONS: usize = 4;
const MAX_REQUEST: usize = 8 << 20;
const MAX_REFUSALS_KEPT: usize = 32;

type Body = Either<Full<Bytes>, Channel<Bytes>>;
type Refusal = (StatusCode, &'static str);

const NOT_SERVED: Refusal = (
    StatusCode::NOT_FOUND,
    "this mirror serves repo.git and its submodules alone\n",
);

/// A mirror's address, as every guest sees it. The repository is number 0, and submodules follow.
pub fn url(number: usize) -> String {
    format!("http://{GATEWAY}:{PORT}{}", directory(number))
}

fn directory(number: usize) -> String {
    match number {
        0 => "/repo.git".to_owned(),
        _ => format!("/submodule-{number}.git"),
    }
}

/// Dropping it closes the listener and its connections, and kills their git processes.
pub struct Server {
    shared: Arc<Shared>,
    _listener: JoinSet<()>,
}

struct Shared {
    served: Vec<Arc<Cache>>,
    refused: Mutex<Vec<String>>,
}

impl Server {
    pub fn start(port: Port, served: &[Arc<Cache>]) -> Self {
        let shared = Arc::new(Shared {
            served: served.to_vec(),
            refused: Mutex::default(),
        });
        let for_connections = shared.clone();
        let serve = move |socket| serve(socket, for_connections.clone());
        let _listener = listener::spawn(port, MAX_CONNECTIONS, serve);
        Self { shared, _listener }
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

async fn serve(socket: Connection, shared: Arc<Shared>) {
    // The connection owns its git processes, so that they end with it.
    let uploads = Mutex::new(JoinSet::new());
    let service = service_fn(|request| respond(request, &shared, &uploads));
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new()).max_buf_size(64 << 10);
    let _ = http.serve_connection(TokioIo::new(socket), service).await;
}

async fn respond(
    request: Request<Incoming>,
    shared: &Shared,
    uploads: &Mutex<JoinSet<io::Result<()>>>,
) -> std::result::Result<Response<Body>, Infallible> {
    let summary = one_line(&format!("{} {}", request.method(), request.uri()), 200);
    let (status, kind, body) = match Answer::to(request, &shared.served).await {
        Ok(answer) => {
            let kind = match &answer {
                Answer::Git(upload, _) => upload.content_type(),
                Answer::Object(_) => "application/octet-stream",
            };
            let (sender, body) = Channel::new(4);
            let mut uploads = uploads.lock().unwrap_or_else(PoisonError::into_inner);
            *uploads = JoinSet::new();
            uploads.spawn(async move {
                match answer {
                    Answer::Git(upload, mirror) => upload.stream(mirror, sender).await,
                    Answer::Object(file) => forward(file, sender).await,
                }
            });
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

enum Answer {
    Git(Upload, PathBuf),
    Object(tokio::fs::File),
}

impl Answer {
    async fn to(
        request: Request<Incoming>,
        served: &[Arc<Cache>],
    ) -> std::result::Result<Self, Refusal> {
        let target = request.uri().path_and_query().map(ToString::to_string);
        let target = target.unwrap_or_default();
        if target.contains("git-receive-pack") {
            return Err((StatusCode::FORBIDDEN, "this mirror is read-only\n"));
        }
        let mut numbered = served.iter().enumerate();
        let found = numbered.find_map(|(number, cache)| {
            Some((
                cache,
                target.strip_prefix(&directory(number))?.strip_prefix('/')?,
            ))
        });
        let (cache, rest) = found.ok_or(NOT_SERVED)?;
        match rest
            .strip_prefix("lfs/")
            .filter(|_| request.method() == Method::GET)
        {
            None => Ok(Self::Git(
                read_upload(request, rest).await?,
                cache.mirror.clone(),
            )),
            Some(name) => (open_object(cache, name).await.map(Self::Object)).ok_or((
                StatusCode::NOT_FOUND,
                "this repository has no such object\n",
            )),
        }
    }
}

/// Opens `OID/SIZE`. The source is asked only about pointers in the history, so a guest can
/// neither send it a message nor get what it keeps for other repositories.
async fn open_object(cache: &Cache, name: &str) -> Option<tokio::fs::File> {
    let (oid, size) = name.split_once('/')?;
    let pointer = Pointer::new(oid, size.parse().ok()?)?;
    if !cache.holds(&pointer) && cache.knows(&pointer).await.ok()? {
        cache.fetch([&pointer]).await.ok()?;
    }
    tokio::fs::File::open(cache.path(&pointer)).await.ok()
}

async fn read_upload(
    request: Request<Incoming>,
    target: &str,
) -> std::result::Result<Upload, Refusal> {
    let (head, body) = request.into_parts();
    let header_is = |name: &str, value| head.headers.get(name).is_some_and(|v| v == value);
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
        _ => return Err(NOT_SERVED),
    };
    Ok(Upload {
        is_version_2: header_is("git-protocol", "version=2"),
        input,
    })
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
