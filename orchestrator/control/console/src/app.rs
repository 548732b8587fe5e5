//! What every route shares.

use crate::auth::Auth;
use crate::backend::{Backend, Calls, Client};
use crate::problem::{Problem, Result};
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use healhost_controller::api::{Api, RepoJobs};
use std::collections::HashMap;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};

/// Requests a minute: from one network that has not signed in, and from one person or token.
const ANONYMOUS_REQUESTS: NonZeroU32 = NonZeroU32::new(60).expect("it is not zero");
const READS: NonZeroU32 = NonZeroU32::new(600).expect("it is not zero");
const CHANGES: NonZeroU32 = NonZeroU32::new(60).expect("it is not zero");
/// A browser makes six at once.
const MAX_OPEN_REQUESTS: usize = 8;
const FAILURE_KEPT_FOR: Duration = Duration::from_secs(60);
const JOBS_KEPT_FOR: Duration = Duration::from_secs(600);

pub struct App {
    pub auth: Auth,
    pub calls: Arc<Calls>,
    /// The state directory.
    pub root: PathBuf,
    pub limits: Limits,
    /// An export keeps the ledger's log from being emptied, so there is one at a time.
    pub export_turn: Arc<Semaphore>,
    /// By repository. Listing them costs a fetch.
    jobs: Mutex<HashMap<String, Arc<Mutex<Option<KeptJobs>>>>>,
}

/// With the time until which it stands.
type KeptJobs = (Instant, Result<RepoJobs>);

pub struct Limits {
    pub anonymous: DefaultKeyedRateLimiter<String>,
    pub reads: DefaultKeyedRateLimiter<String>,
    pub changes: DefaultKeyedRateLimiter<String>,
    open_requests: Mutex<HashMap<String, Arc<Semaphore>>>,
}

/// Someone who has signed in, or has a token. A route that takes one is closed to anyone else.
#[derive(Clone)]
pub struct Visitor {
    pub api: Client,
    /// What their forms must send back. A token has none.
    pub csrf: Option<String>,
    /// The forge could not be asked about some repository.
    pub lacks_rights: bool,
}

impl App {
    pub fn new(auth: Auth, backend: Arc<dyn Backend>, root: PathBuf) -> Self {
        let limit = |count| RateLimiter::keyed(Quota::per_minute(count));
        Self {
            auth,
            calls: Calls::new(backend).into(),
            root,
            limits: Limits {
                anonymous: limit(ANONYMOUS_REQUESTS),
                reads: limit(READS),
                changes: limit(CHANGES),
                open_requests: Mutex::default(),
            },
            export_turn: Semaphore::new(1).into(),
            jobs: Mutex::default(),
        }
    }

    /// Those who ask at once share one fetch, and its failure too.
    pub async fn jobs(&self, api: &Client, repo: String) -> Result<RepoJobs> {
        let names = api.repo_names().await?;
        let name = names
            .into_iter()
            .find(|name| name.eq_ignore_ascii_case(&repo));
        let Some(name) = name else {
            return Ok(api.jobs(repo).await?);
        };
        let entry = self
            .jobs
            .lock()
            .await
            .entry(name.clone())
            .or_default()
            .clone();
        let mut last = entry.lock().await;
        let (_, jobs) = match last.take().filter(|(until, _)| Instant::now() < *until) {
            Some(fresh) => last.insert(fresh),
            None => {
                let jobs = api.jobs(name).await.map_err(Problem::from);
                let kept_for = if jobs.is_ok() {
                    JOBS_KEPT_FOR
                } else {
                    FAILURE_KEPT_FOR
                };
                last.insert((Instant::now() + kept_for, jobs))
            }
        };
        jobs.clone()
    }
}

impl Limits {
    /// Keeps one person from taking up every connection with slow requests.
    pub async fn begin_request(&self, who: &str) -> Option<OwnedSemaphorePermit> {
        let mut open = self.open_requests.lock().await;
        open.retain(|_, turns| turns.available_permits() < MAX_OPEN_REQUESTS);
        let turns = open.entry(who.to_owned());
        let turns = turns.or_insert_with(|| Semaphore::new(MAX_OPEN_REQUESTS).into());
        turns.clone().try_acquire_owned().ok()
    }
}

impl<S: Sync> FromRequestParts<S> for Visitor {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        (parts.extensions.get().cloned()).ok_or_else(Problem::not_signed_in)
    }
}
