//! How the console reaches the controller's API.

use futures_util::future::BoxFuture;
use healhost_base::{Context, Result};
use healhost_controller::api::{Api, Caller, Request, Response};
use healhost_controller::serve::Served;
use healhost_controller::subprocess::Call;
use std::sync::Arc;
use tokio::sync::Semaphore;

/// Each call is a process, on a host whose cores are meant for VMs.
const MAX_CALLS: usize = 4;
/// Those that fetch a repository have their own turns, so that they hold up no page.
const MAX_FETCHES: usize = 2;

pub trait Backend: Send + Sync {
    fn call(&self, call: Call) -> BoxFuture<'_, Result<Response>>;

    /// Someone has decided something in `repo`, which should now be acted on.
    fn follow_up(&self, repo: String) -> BoxFuture<'_, ()>;
}

impl Backend for Served {
    fn call(&self, call: Call) -> BoxFuture<'_, Result<Response>> {
        Box::pin(self.config_source.call(&self.root, call))
    }

    fn follow_up(&self, repo: String) -> BoxFuture<'_, ()> {
        // If the queue is full, the next poll does it.
        Box::pin(async { drop(self.changes.try_send(repo)) })
    }
}

/// A backend, with a limit on the calls that it gets at once.
pub struct Calls {
    backend: Arc<dyn Backend>,
    turns: Arc<Semaphore>,
    fetch_turns: Arc<Semaphore>,
}

/// Makes calls as one person.
#[derive(Clone)]
pub struct Client {
    pub caller: Caller,
    calls: Arc<Calls>,
}

impl Calls {
    pub fn new(backend: Arc<dyn Backend>) -> Self {
        Self {
            backend,
            turns: Semaphore::new(MAX_CALLS).into(),
            fetch_turns: Semaphore::new(MAX_FETCHES).into(),
        }
    }
}

impl Client {
    pub fn new(caller: Caller, calls: Arc<Calls>) -> Self {
        Self { caller, calls }
    }
}

impl Api for Client {
    /// Once it has begun, a call is carried out whole even if the browser leaves.
    async fn call(&self, request: Request) -> Result<Response> {
        let turns = match request {
            Request::Jobs { .. } => &self.calls.fetch_turns,
            _ => &self.calls.turns,
        };
        let turn = turns.clone().acquire_owned().await;
        let (backend, caller) = (self.calls.backend.clone(), self.caller.clone());
        let answer = tokio::spawn(async move {
            let response = backend.call(Call { caller, request }).await;
            drop(turn);
            if let Ok(Response::Decide(steered) | Response::Retry(steered)) = &response
                && let Some(repo) = steered.repo.clone()
            {
                tokio::spawn(async move { backend.follow_up(repo).await });
            }
            response
        });
        answer.await.context("finish the call")?
    }
}
