//! Records every answer that a CI job gets, and serves the job what a hosted runner would have had.

mod as_of;
mod go_versions;
mod images;
mod releases;
mod services;
mod store;
mod toolchains;
mod yanks;

pub use releases::Release;
pub use store::Recordings;

use crate::fetcher::{Fetcher, Reply, refusal_reply};
use crate::refusal::Refusal;
use crate::request::DownloadRequest;
use bytes::Bytes;
use healhost_jobs::recording::{self, Exchange, Recording, SERVICES, VARYING};
use healhost_toolchains::Index;
use hyper::Method;
use hyper::http::request::Parts;
use jiff::Timestamp;
use std::io;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use tokio::sync::OnceCell;

/// What a request needs to be answered. With any other, the answer could be a part, a compressed
/// copy or "not modified", which would not serve the same request in another run.
const SENT: [&str; 4] = ["accept", "content-type", "git-protocol", "user-agent"];
/// The others would invite caching or partial requests.
const KEPT: [&str; 8] = [
    recording::NOT_ALLOWED,
    "content-disposition",
    "content-encoding",
    "content-type",
    "last-modified",
    "link",
    "location",
    "x-checksum-sha1",
];

/// One recording in the making. Several VMs may add to it, one after another.
pub struct Recorder {
    store: Recordings,
    as_of: Option<Timestamp>,
    recording: Mutex<Recording>,
    channel: OnceCell<Arc<Index>>,
    /// How many toolchains and images have been asked for.
    orders: AtomicUsize,
}

impl Recorder {
    /// Releases after `as_of` are hidden.
    pub fn new(store: Recordings, as_of: Option<Timestamp>) -> Self {
        let recording = Recording {
            as_of: as_of.map(|time| time.to_string()),
            ..Recording::default()
        };
        Self::extending(store, recording)
    }

    /// What `recording` holds keeps its answer, and other requests are added.
    pub fn extending(store: Recordings, recording: Recording) -> Self {
        Self {
            store,
            as_of: recording.as_of.as_ref().and_then(|time| time.parse().ok()),
            recording: Mutex::new(recording),
            channel: OnceCell::new(),
            orders: AtomicUsize::new(0),
        }
    }

    /// Stores what has been recorded, and returns its digest.
    pub fn finish(&self) -> healhost_base::Result<String> {
        self.store.save(&self.recording())
    }

    /// A request is sent on once. From then on it has that answer, as it will with no network.
    pub(crate) async fn answer(
        &self,
        head: &Parts,
        request: DownloadRequest,
        body: Bytes,
        fetcher: &mut Fetcher,
    ) -> Result<Reply, Refusal> {
        let varying = VARYING.map(|it| head.headers.get(it).map_or(&[][..], |it| it.as_bytes()));
        let key = recording::key(head.method.as_str(), &head.uri.to_string(), varying, &body);
        let known = self.recording().exchanges.get(&key).cloned();
        let exchange = match known {
            Some(exchange) => exchange,
            None => {
                fetcher.state.journal.reserve_answer()?;
                let new = self.ask(request, body, fetcher).await?;
                if recording::is_lasting(new.status) {
                    let exchanges = &mut self.recording().exchanges;
                    exchanges.entry(key).or_insert(new).clone()
                } else {
                    new
                }
            }
        };
        Ok(self.store.reply(&exchange).await?)
    }

    async fn ask(
        &self,
        mut request: DownloadRequest,
        body: Bytes,
        fetcher: &mut Fetcher,
    ) -> Result<Exchange, Refusal> {
        if request.origin.to_string() == SERVICES {
            return self.serve(&request, &fetcher.state).await;
        }
        let sent = SENT.iter().filter_map(|name| {
            let value = request.headers.get(*name)?.clone();
            Some((name.parse().ok()?, value))
        });
        request.headers = sent.collect();
        // With no time to hide anything after, an index is still wanted in the form that has dates.
        let filter = as_of::Filter::new(&mut request, self.as_of.unwrap_or(Timestamp::MAX));
        let reply = fetcher
            .fetch(&request, body)
            .await
            .unwrap_or_else(|refusal| {
                let described = format!("{} {}", request.method, request.url());
                fetcher.state.journal.refused(&described, &refusal);
                refusal_reply(&refusal)
            });
        let reply = match self.as_of {
            Some(time) if go_versions::is_list(&request, &reply) => {
                go_versions::list_as_of(time, &request, reply, fetcher).await?
            }
            _ if filter.may_apply(&reply) => {
                let _turn = fetcher.state.bodies.acquire().await;
                filter.apply(reply).await.map_err(Refusal::Failed)?
            }
            _ => reply,
        };
        self.keep(&request, reply).await
    }

    async fn keep(&self, request: &DownloadRequest, reply: Reply) -> Result<Exchange, Refusal> {
        let (head, body) = reply.into_parts();
        let length = (request.method == Method::HEAD).then_some("content-length");
        let headers = KEPT.into_iter().chain(length).filter_map(|name| {
            let value = head.headers.get(name)?.to_str().ok()?;
            Some((name.to_owned(), value.to_owned()))
        });
        Ok(Exchange {
            url: request.url(),
            status: head.status.as_u16(),
            headers: headers.collect(),
            body: self.store.add_body(body).await?,
        })
    }

    fn recording(&self) -> MutexGuard<'_, Recording> {
        (self.recording.lock()).unwrap_or_else(PoisonError::into_inner)
    }
}

async fn in_background<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, String> {
    let done = tokio::task::spawn_blocking(work)
        .await
        .map_err(io::Error::other);
    done.flatten().map_err(|why| why.to_string())
}
