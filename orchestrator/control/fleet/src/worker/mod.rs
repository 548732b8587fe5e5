//! A worker: it reports to the controller, and lends its sandbox daemon to each attempt.
//!
//! It keeps nothing but the daemon's caches. Every VM belongs to an attempt, and ends with it.

mod attempt;
mod capacity;
mod image;

use crate::broker;
use crate::credentials::Credentials;
use crate::pipe::{Chunk, Pipe};
use crate::streams::{JOBS, MAX_LEASE, REPORT, REPORT_INTERVAL, RESULT, WORKER};
use async_nats::connection::State;
use async_nats::jetstream::consumer::PullConsumer;
use async_nats::{Client, Event, ServerError, jetstream};
use capacity::Capacity;
use futures_util::{FutureExt, StreamExt};
use healhost_base::interrupt::Interrupt;
use healhost_base::{Context, Error, Result, systemd};
use healhost_domain::fleet::Room;
use healhost_sandbox::{Relay, Sandbox};
use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{Notify, mpsc};
use tokio::task::JoinSet;

/// Few, since the broker's answers to this worker wait behind them.
const BATCH: usize = 32;
const RETRY_DELAY: Duration = Duration::from_millis(500);

pub struct Worker {
    client: Client,
    /// Told of each new connection to the broker, which may have lost its data meanwhile.
    reconnected: Arc<Notify>,
    capacity: Capacity,
    relay: Relay,
}

/// The attempts that are under way.
#[derive(Default)]
struct Attempts {
    inboxes: HashMap<String, mpsc::UnboundedSender<Chunk>>,
    tasks: JoinSet<Result<()>>,
}

impl Worker {
    /// Returns once the broker has let it in. `size` is what it offers for VMs.
    pub async fn join(credentials: &Credentials, sandbox: Sandbox, size: Room) -> Result<Self> {
        let capacity = Capacity::new(size, sandbox.driver().vmm());
        let relay = sandbox.into_relay()?;
        let reconnected = Arc::new(Notify::new());
        let mut last_fault = String::new();
        let client = loop {
            let reconnected = reconnected.clone();
            let options = broker::options(credentials)?.event_callback(move |event| {
                follow(&event, &reconnected);
                std::future::ready(())
            });
            match broker::connect_with(options, credentials).await {
                Ok(client) => break client,
                Err(Error::Forbidden(why)) => {
                    return Err(Error::Forbidden(format!(
                        "{why}: it was revoked, or the broker has not read its configuration since \
                         it was enrolled"
                    )));
                }
                Err(fault) if fault.to_string() == last_fault => {}
                Err(fault) => {
                    last_fault = fault.to_string();
                    tracing::warn!("{fault}; trying again");
                }
            }
            tokio::time::sleep(REPORT_INTERVAL).await;
        };
        Ok(Self {
            client,
            reconnected,
            capacity,
            relay,
        })
    }

    /// Works until a signal comes, or its sandbox daemon is gone. After SIGTERM, its jobs get up to
    /// `drain` to finish.
    pub async fn run(&self, interrupt: &mut Interrupt, drain: Duration) -> Result<()> {
        let mut attempts = Attempts::default();
        let stop = async {
            let signal = interrupt.next().await;
            tracing::info!("stopping: interrupted by {signal}");
            let drain = if signal == "SIGTERM" {
                drain
            } else {
                Duration::ZERO
            };
            systemd::stopping("waiting for its jobs", drain + MAX_LEASE);
            let idle = self.capacity.close();
            let _ = tokio::time::timeout(drain, interrupt.guard(idle)).await;
        };
        let ended = tokio::select! {
            () = stop => Ok(()),
            Err(fault) = self.take_jobs(&mut attempts) => Err(fault),
            never = self.report() => match never {},
        };
        // Each attempt ends when its inbox does, and tells the controller.
        attempts.inboxes.clear();
        let farewell = async {
            drop(self.capacity.close());
            self.publish_report().await;
            attempts.tasks.join_all().await;
            self.client.flush().await
        };
        let _ = tokio::time::timeout(REPORT_INTERVAL, farewell).await;
        ended
    }

    async fn report(&self) -> Infallible {
        let mut changes = self.capacity.changes();
        loop {
            self.publish_report().await;
            let _ = tokio::time::timeout(REPORT_INTERVAL, changes.changed()).await;
        }
    }

    async fn publish_report(&self) {
        // Reports that waited for a connection would all be stale.
        if self.client.connection_state() == State::Connected
            && let Ok(json) = serde_json::to_vec(&self.capacity.report())
        {
            let _ = self.client.publish(REPORT, json.into()).await;
        }
    }

    async fn take_jobs(&self, attempts: &mut Attempts) -> Result<Infallible> {
        let account = jetstream::new(self.client.clone());
        loop {
            // Reading again for no reason could lose a message on its way.
            self.reconnected.notified().now_or_never();
            // There is no consumer until the controller first has a job for this worker.
            let jobs = async {
                let consumer: PullConsumer =
                    account.get_consumer_from_stream(WORKER, JOBS).await.ok()?;
                consumer
                    .stream()
                    .max_messages_per_batch(BATCH)
                    .messages()
                    .await
                    .ok()
            };
            let Some(mut jobs) = jobs.await else {
                tokio::time::sleep(RETRY_DELAY).await;
                continue;
            };
            loop {
                tokio::select! {
                    biased;
                    () = self.reconnected.notified() => break,
                    Some(ended) = attempts.tasks.join_next() => {
                        ended.context("serve an attempt")??;
                        attempts.inboxes.retain(|_, inbox| !inbox.is_closed());
                    }
                    message = jobs.next() => match message {
                        Some(Ok(message)) => self.deliver(&message, attempts).await,
                        _ => break,
                    },
                }
            }
        }
    }

    async fn deliver(&self, message: &jetstream::Message, attempts: &mut Attempts) {
        let chunk = Chunk::take(message).await;
        let (_, attempt) = message.subject.split_once('.').unwrap_or_default();
        if let Some(inbox) = attempts.inboxes.get(attempt) {
            let _ = inbox.send(chunk);
            return;
        }
        let mut pipe = Pipe {
            account: message.context.clone(),
            subject: format!("{RESULT}.{attempt}").into(),
            lease: chunk.lease.unwrap_or_default().min(MAX_LEASE),
        };
        if chunk.number == Some(0) {
            pipe.account.set_timeout(pipe.lease);
            let (inbox, chunks) = mpsc::unbounded_channel();
            let _ = inbox.send(chunk);
            attempts.inboxes.insert(attempt.to_owned(), inbox);
            let (capacity, relay) = (self.capacity.clone(), self.relay.clone());
            attempts
                .tasks
                .spawn(attempt::serve(pipe, chunks, capacity, relay));
        } else if !chunk.bytes.is_empty() {
            // It began before this process did, or has ended here.
            pipe.hang_up().await;
        }
    }
}

fn follow(event: &Event, reconnected: &Notify) {
    match event {
        Event::Connected => {
            tracing::debug!("connected to the broker");
            reconnected.notify_one();
        }
        Event::Disconnected => tracing::warn!("lost the broker; trying again"),
        Event::ServerError(ServerError::AuthorizationViolation) => {
            tracing::error!("the broker refuses this worker: it has been revoked");
        }
        other => tracing::debug!("the broker: {other}"),
    }
}
