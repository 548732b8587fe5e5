//! One attempt: a heal's use of one worker, from the controller's end.
//!
//! Everything that the worker sends for it, a guest's calls to the model included, arrives on the
//! attempt's own subject. Once the link has ended nothing reads that subject, so a late message has
//! no effect.

mod daemon;
mod image;
mod seal;

use crate::message::Request;
use crate::pipe::{Chunk, Pipe};
use crate::streams::{self, JOB};
use crate::tunnel::{self, Stream, Tunnel};
use async_nats::{Client, jetstream};
use aws_lc_rs::hmac;
use daemon::WorkerDaemon;
use futures_util::StreamExt;
use healhost_base::text::one_line;
use healhost_base::{Context, Error, Result, random_id};
use healhost_sandbox::{Machine, Sandbox};
use serde::de::DeserializeOwned;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio_util::sync::{CancellationToken, DropGuard};

const MAX_REASON: usize = 500;

/// Dropping it ends the attempt, and with that its VMs.
pub struct Link {
    channel: Channel,
    serial: String,
    account: jetstream::Context,
    seal_key: hmac::Key,
    lease: Duration,
    _open: DropGuard,
}

/// Room for one VM at a time on a worker, until it is dropped.
pub struct Reservation {
    _stream: Stream,
}

/// The means to make requests.
#[derive(Debug, Clone)]
struct Channel {
    worker: String,
    tunnel: Tunnel,
    /// Why the attempt ended.
    ending: Arc<OnceLock<String>>,
}

impl Link {
    pub(crate) async fn open(
        client: Client,
        (worker, serial): (String, String),
        attempt: i64,
        lease: Duration,
        seal_key: hmac::Key,
    ) -> Result<Self> {
        let mut account = jetstream::new(client);
        account.set_timeout(lease);
        // A restored ledger, or a benchmark's own, gives a number again.
        let attempt = format!("{attempt}-{}", random_id()?);
        streams::provide(&account).await?;
        let results = streams::results_of(&account, &attempt)
            .await?
            .messages()
            .await;
        let results = results.context("read a worker's results")?;
        let pipe = Pipe {
            account: account.clone(),
            subject: format!("{JOB}.{attempt}").into(),
            lease,
        };
        let (ours, theirs) = tunnel::socket();
        let (closed, ending) = (CancellationToken::new(), Arc::new(OnceLock::new()));
        let link = Self {
            channel: Channel {
                worker,
                tunnel: Tunnel::open(ours, lease).await?,
                ending: ending.clone(),
            },
            serial,
            account,
            seal_key,
            lease,
            _open: closed.clone().drop_guard(),
        };
        tokio::spawn(async move {
            // Only the lease says that the worker is gone: most of these errors pass.
            let chunks = results.filter_map(|it| async { Some(Chunk::take(&it.ok()?).await) });
            let mut socket = theirs;
            let why = closed
                .run_until_cancelled(pipe.carry(&mut socket, chunks))
                .await;
            ending.get_or_init(|| why.unwrap_or("its attempt is over".to_owned()));
            drop(socket);
            pipe.hang_up().await;
        });
        Ok(link)
    }

    pub fn worker(&self) -> &str {
        &self.channel.worker
    }

    pub(crate) fn serial(&self) -> &str {
        &self.serial
    }

    /// Why the attempt has ended, if it has.
    pub fn ending(&self) -> Option<&str> {
        self.channel.ending.get().map(String::as_str)
    }

    /// Absent if the worker has no room after all.
    pub async fn reserve(&self, machine: Machine, baseline: &str) -> Result<Option<Reservation>> {
        let baseline = baseline.to_owned();
        let request = Request::Reserve { machine, baseline };
        let (has_room, _stream) = self.channel.ask::<bool>(&request, self.lease).await?;
        Ok(has_room.then_some(Reservation { _stream }))
    }

    /// A session with the worker's sandbox daemon.
    pub async fn sandbox(&self, machine: Machine) -> Result<Sandbox> {
        let daemon = WorkerDaemon::new(self.channel.clone(), self.seal_key.clone());
        Sandbox::remote(Arc::new(daemon), machine).await
    }
}

impl Channel {
    /// A worker that keeps its link alive must still not be able to hold a heal for ever.
    async fn ask<T: DeserializeOwned>(
        &self,
        request: &Request,
        limit: Duration,
    ) -> Result<(T, Stream)> {
        let worker = &self.worker;
        let answer = tokio::time::timeout(limit, self.tunnel.ask::<Result<T>>(request)).await;
        match answer {
            Ok(Ok((Ok(reply), stream))) => Ok((reply, stream)),
            // The kind of error is not kept, so that a worker cannot choose a heal's outcome.
            Ok(Ok((Err(fault), _))) => {
                Err(Error::Internal(one_line(&fault.to_string(), MAX_REASON)))
            }
            Ok(Err(cause)) => {
                let why = self.ending.get().cloned().unwrap_or(cause.to_string());
                Err(Error::Internal(format!(
                    "{worker} was lost: {}",
                    one_line(&why, MAX_REASON)
                )))
            }
            Err(_) => Err(Error::TimedOut(format!(
                "{worker} did not answer in {} s",
                limit.as_secs()
            ))),
        }
    }
}
