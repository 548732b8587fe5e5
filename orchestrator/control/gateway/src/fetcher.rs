//! Gets the answer to a download, from its host or from a git mirror.

use crate::credential::Credential;
use crate::download::{Download, FetchRecorder};
use crate::git_mirrors::{self, Mirrored};
use crate::hosts::Origin;
use crate::python_index::ReleasePage;
use crate::refusal::Refusal;
use crate::registries::{Probe, Registries};
use crate::request::DownloadRequest;
use crate::state::State;
use crate::upstream::Upstream;
use bytes::Bytes;
use futures_util::TryStreamExt;
use healhost_jobs::recording::{NOT_ALLOWED, is_lasting};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, Limited, StreamBody};
use hyper::body::Frame;
use hyper::header::{CONTENT_TYPE, HeaderValue, LOCATION};
use hyper::{Response, StatusCode};
use std::collections::BTreeMap;
use std::future::ready;
use std::sync::Arc;
use url::Url;

const MAX_REDIRECTS: usize = 5;
const MAX_PROBE: usize = 8 << 20;
/// The largest index of a package that is held in memory.
pub const MAX_INDEX: usize = 128 << 20;

/// An error breaks the guest's connection, so a part is never taken for the whole.
pub type Body = UnsyncBoxBody<Bytes, String>;
pub type Reply = Response<Body>;

/// It keeps a connection to the host that it last asked.
pub struct Fetcher {
    pub state: Arc<State>,
    upstream: Option<Upstream>,
}

impl Fetcher {
    pub fn new(state: Arc<State>) -> Self {
        let upstream = None;
        Self { state, upstream }
    }

    /// A tunnel to the host of a mirrored repository is admitted, and each request in it judged.
    pub async fn admit_tunnel(&self, origin: &Origin) -> Result<(), Refusal> {
        if self.state.rules.config.git.mirrors_host(&origin.host) {
            return Ok(());
        }
        self.admit(origin).await.map(drop)
    }

    /// Answers a guest's request.
    pub async fn fetch(
        &mut self,
        request: &DownloadRequest,
        body: Bytes,
    ) -> Result<Reply, Refusal> {
        let answer = self.forward(request, body).await?;
        match ReleasePage::asked_for(request) {
            Some(page) if answer.status() == StatusCode::NOT_FOUND => {
                // The connection is free again only once its answer has been read.
                let _ = read(answer.into_body(), MAX_PROBE).await;
                self.make_release_page(&page).await
            }
            _ => Ok(answer),
        }
    }

    async fn make_release_page(&mut self, page: &ReleasePage) -> Result<Reply, Refusal> {
        let index = self.forward(&page.index, Bytes::new()).await?;
        if !is_lasting(index.status().as_u16()) {
            return Ok(index);
        }
        let _turn = self.state.bodies.acquire().await;
        let index = read(index.into_body(), MAX_INDEX).await;
        Ok(match page.render(&index.map_err(Refusal::Failed)?) {
            Some(page) => reply(StatusCode::OK, "application/json", page),
            None => reply(StatusCode::NOT_FOUND, "text/plain", "no such release\n"),
        })
    }

    async fn forward(&mut self, request: &DownloadRequest, body: Bytes) -> Result<Reply, Refusal> {
        let state = self.state.clone();
        match state.rules.config.git.mirror_of(request) {
            Some(Mirrored::Directory(directory, name)) => {
                state.journal.reserve()?;
                let reply = git_mirrors::serve(directory, &name, request, body)?;
                let state = state.clone();
                Ok(reply.map(|body| {
                    let count = move |piece: Bytes| {
                        ready(
                            state
                                .journal
                                .spend(piece.len() as u64)
                                .map(|()| Frame::data(piece)),
                        )
                    };
                    StreamBody::new(body.into_data_stream().and_then(count)).boxed_unsync()
                }))
            }
            Some(Mirrored::Server(request)) => {
                let mut upstream = Upstream::trusted(request.origin.clone());
                download(&state, &mut upstream, &request, body).await
            }
            None => {
                let upstream = match self.upstream.take() {
                    Some(last) if last.origin == request.origin => last,
                    _ => self.admit(&request.origin).await?,
                };
                download(&state, self.upstream.insert(upstream), request, body).await
            }
        }
    }

    async fn admit(&self, origin: &Origin) -> Result<Upstream, Refusal> {
        registries(&self.state).await;
        Upstream::admit(origin.clone(), &self.state.rules).await
    }
}

/// Downloads from a source that the operator named, and follows where it leads. Returns the body,
/// and every URL that was asked.
pub async fn follow(state: &Arc<State>, url: &str) -> Result<(Body, Vec<Url>), String> {
    let mut url = Url::parse(url).map_err(|why| why.to_string())?;
    let mut asked = Vec::new();
    for _ in 0..=MAX_REDIRECTS {
        let request = DownloadRequest::get(url.as_str())?;
        let mut upstream = Upstream::trusted(request.origin.clone());
        let reply = download(state, &mut upstream, &request, Bytes::new()).await;
        let (head, body) = reply.map_err(|why| why.to_string())?.into_parts();
        asked.push(url.clone());
        let location = head.headers.get(LOCATION).and_then(|it| it.to_str().ok());
        match location.filter(|_| head.status.is_redirection()) {
            Some(location) => url = url.join(location).map_err(|why| why.to_string())?,
            // The connection must last as long as the body.
            None if head.status.is_success() => {
                let body = body.map_frame(move |frame| {
                    let _ = &upstream;
                    frame
                });
                return Ok((body.boxed_unsync(), asked));
            }
            None => return Err(format!("{} answered {}", request.url(), head.status)),
        }
    }
    Err("it redirects too often".to_owned())
}

/// The host's own registries. There are none unless the operator allows them.
pub async fn registries(state: &Arc<State>) -> &Registries {
    let find = async || match state.rules.config.allow_registries {
        true => Registries::find(state).await,
        false => Registries::default(),
    };
    state.rules.registries.get_or_init(find).await
}

/// The variables that name registries for a guest. The operator's own win.
pub async fn variables(state: &Arc<State>) -> BTreeMap<String, String> {
    let mut variables = registries(state).await.variables.clone();
    variables.extend(state.rules.config.env.clone());
    variables
}

impl Probe for Arc<State> {
    async fn get(&self, url: &str) -> Option<(String, Vec<Url>)> {
        let (body, asked) = follow(self, url).await.ok()?;
        let body = read(body, MAX_PROBE).await.ok()?;
        Some((String::from_utf8_lossy(&body).into(), asked))
    }
}

async fn download(
    state: &Arc<State>,
    upstream: &mut Upstream,
    request: &DownloadRequest,
    body: Bytes,
) -> Result<Reply, Refusal> {
    let rules = &state.rules;
    let mut recorder = FetchRecorder::start(request, state)?;
    let credential = Credential::choose(&rules.credentials, &request.origin, &request.path);
    let secrets = credential.map_or_else(Vec::new, |credential| credential.secrets.clone());
    // From here on, the fetch's own entry tells what went wrong.
    let download = match upstream.send(request, body, credential, rules).await {
        Ok(response) => Download::begin(response, recorder, secrets),
        Err(why) => {
            recorder.end(Err(&why));
            Err(Refusal::Failed(why))
        }
    };
    Ok(match download {
        Ok(download) => download.map(BodyExt::boxed_unsync),
        Err(refusal) => refusal_reply(&refusal),
    })
}

pub async fn read(body: Body, max: usize) -> Result<Bytes, String> {
    let body = Limited::new(body, max).collect().await;
    Ok(body.map_err(|why| why.to_string())?.to_bytes())
}

pub fn reply(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Reply {
    let body = Full::new(body.into()).map_err(|never| match never {});
    let mut reply = Response::new(body.boxed_unsync());
    *reply.status_mut() = status;
    let content_type = HeaderValue::from_static(content_type);
    reply.headers_mut().insert(CONTENT_TYPE, content_type);
    reply
}

pub fn refusal_reply(refusal: &Refusal) -> Reply {
    let text = format!("healhost's package gateway did not serve this: {refusal}\n");
    let mut reply = reply(refusal.status(), "text/plain; charset=utf-8", text);
    if matches!(refusal, Refusal::Unlisted(_)) {
        (reply.headers_mut()).insert(NOT_ALLOWED, HeaderValue::from_static("1"));
    }
    reply
}
