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
use tokio::sync::{Mutex, Semaphore};

/// Requests a minute: from one network that has not signed in, and from one person or token.
const ANONYMOUS_REQUESTS: NonZeroU32 = NonZeroU32::new(60).expect("it is not zero");
const READS: NonZeroU32 = NonZeroU32::new(600).expect("it is not zero");
const CHANGES: NonZeroU32 = NonZeroU32::new(60).expect("it is not zero");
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
    jobs: Mutex<HashMap<String, (Instant, RepoJobs)>>,
}

pub struct Limits {
    pub anonymous: DefaultKeyedRateLimiter<String>,
    pub reads: DefaultKeyedRateLimiter<String>,
    pub changes: DefaultKeyedRateLimiter<String>,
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
            },
            export_turn: Semaphore::new(1).into(),
            jobs: Mutex::default(),
        }
    }

    pub async fn jobs(&self, api: &Client, repo: String) -> Result<RepoJobs> {
        if api.caller.may_read(&repo)
            && let Some((listed_at, jobs)) = self.jobs.lock().await.get(&repo)
            && listed_at.elapsed() < JOBS_KEPT_FOR
        {
            return Ok(jobs.clone());
        }
        let jobs = api.jobs(repo).await?;
        let listed = (Instant::now(), jobs.clone());
        self.jobs.lock().await.insert(jobs.repo.clone(), listed);
        Ok(jobs)
    }
}

impl<S: Sync> FromRequestParts<S> for Visitor {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        (parts.extensions.get().cloned()).ok_or_else(Problem::not_signed_in)
    }
}
