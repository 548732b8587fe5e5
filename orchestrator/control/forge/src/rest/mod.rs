//! What a client of any forge's REST API needs. Nothing here knows which forge it talks to.

mod cache;
mod call;
mod client;
pub mod log;
mod pages;
mod rate_limit;
mod sign_in;
mod transport;

pub use call::{Call, CallError, CallResult};
pub use client::{Client, Reply};
pub use pages::{Page, PageSize, Pages};
pub use sign_in::OAuth;
pub use transport::{BoxError, Transport};

use crate::config::ForgeConfig;
use crate::error::Result;
use crate::forge::Forge;
use async_trait::async_trait;
use healhost_net::Endpoint;
use reqwest::Response;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::result::Result as StdResult;

const MAX_ETAG_BYTES: usize = 256;
/// The longest list that is read through to find its end.
const MAX_PASSED_ITEMS: usize = 10_000;

/// What is known of a kind of forge before it is opened.
pub struct Profile {
    pub api_url: fn(&ForgeConfig) -> String,
    /// Checks the settings that are particular to it. The endpoint is `forge.url`.
    pub validate: fn(&ForgeConfig, &Endpoint) -> StdResult<(), &'static str>,
    pub oauth: OAuth,
    pub has_subgroups: bool,
    pub why_no_deployments: Option<&'static str>,
    pub open: fn(Client) -> StdResult<Box<dyn Forge>, String>,
}

/// The fields of a reply that healhost reads. Only these are cached, since a whole reply can hold
/// secrets, such as GitHub's clone tokens.
pub trait Fields: Serialize + DeserializeOwned + Send + Sync {}
impl<T: Serialize + DeserializeOwned + Send + Sync> Fields for T {}

#[derive(Serialize, Deserialize)]
struct Cached<T> {
    etag: String,
    value: T,
}

#[derive(Serialize, Deserialize)]
struct Identified {
    id: u64,
}

/// A forge says how a call is authorised, and gets conditional requests and lists from that.
#[async_trait]
pub trait Api: Sync {
    const PAGE_SIZE: PageSize;

    fn client(&self) -> &Client;

    /// Adds the forge's credentials, and passes the call to [`Client::send`].
    async fn send(&self, call: &Call<'_>, etag: Option<&str>) -> CallResult<Response>;

    /// Reads one page of a list.
    async fn page<T: Fields>(&self, call: &Call<'_>) -> CallResult<Page<T>> {
        self.fetch(call, |reply| async move { Page::parse(&reply) })
            .await
    }

    /// Makes a call without the cache.
    async fn call<T: DeserializeOwned>(&self, call: &Call<'_>) -> CallResult<T> {
        let response = self.send(call, None).await?;
        Ok(self.client().read(call, response).await?.json()?)
    }

    /// Makes a conditional request, and reads its reply as JSON.
    async fn get<T: Fields>(&self, call: &Call<'_>) -> CallResult<T> {
        self.fetch(call, |reply| async move { reply.json() }).await
    }

    /// Makes a conditional request. The cache is used only if the forge says that it is current.
    async fn fetch<T, P, F>(&self, call: &Call<'_>, parse: P) -> CallResult<T>
    where
        T: Fields,
        P: FnOnce(Reply) -> F + Send,
        F: Future<Output = Result<T>> + Send,
    {
        let client = self.client();
        let cached = client.recall::<Cached<T>>(&call.path);
        let etag = cached.as_ref().map(|cached| &*cached.etag);
        let reply = client.read(call, self.send(call, etag).await?).await?;
        if let Some(cached) = cached.filter(|_| reply.status == 304) {
            return Ok(cached.value);
        }
        let etag = reply.header::<String>("etag");
        let value = parse(reply).await?;
        let Some(etag) = etag.filter(|etag| etag.len() <= MAX_ETAG_BYTES) else {
            return Ok(value);
        };
        let cached = Cached { etag, value };
        client.remember(&call.path, &cached);
        Ok(cached.value)
    }

    /// The first `max` items of a list.
    async fn list<T: Fields>(&self, call: &Call<'_>, max: usize) -> CallResult<Vec<T>> {
        let mut pages = Pages::new(call, Self::PAGE_SIZE, max);
        while let Some(call) = pages.next_call() {
            pages.add(self.page(&call).await?);
        }
        Ok(pages.items)
    }

    /// The last `max` items of a list that the forge cannot reverse.
    async fn list_last<T: Fields>(&self, call: &Call<'_>, max: usize) -> CallResult<Vec<T>> {
        let mut pages = Pages::new(call, Self::PAGE_SIZE, MAX_PASSED_ITEMS);
        while let Some(call) = pages.next_call() {
            pages.add(self.page(&call).await?);
            pages.items.drain(..pages.items.len().saturating_sub(max));
        }
        if pages.is_full() {
            let why = format!("there are {MAX_PASSED_ITEMS} or more");
            return Err(call.refused(why).into());
        }
        Ok(pages.items)
    }

    /// The id of the token's account. A GitHub App has none.
    async fn own_id(&self, repo: &str) -> Result<u64> {
        let known = &self.client().own_id;
        if let Some(id) = known.get() {
            return Ok(*id);
        }
        let call = Call::new(repo, "/user".into(), "read the token's account")?;
        let own = self.get::<Identified>(&call).await;
        let own = own.map_err(|failed| failed.advise("`healhost doctor` names what it lacks"))?;
        Ok(*known.get_or_init(|| own.id))
    }

    /// Like [`Api::list`], for a reply whose shape the forge's own [`Api::page`] does not know.
    async fn list_by_number<T: Fields>(&self, call: &Call<'_>, max: usize) -> CallResult<Vec<T>> {
        let mut pages = Pages::new(call, Self::PAGE_SIZE, max);
        while let Some(call) = pages.next_call() {
            let page = self.fetch(&call, |reply| async move { Page::parse(&reply) });
            pages.add(page.await?);
        }
        Ok(pages.items)
    }
}
