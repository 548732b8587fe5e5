//! `serve`: polls the forge, and starts a worker for each repository that has work.
//!
//! The queue is the dockets, so it outlives this process. A worker is a process of its own, so
//! that a heal which fails badly takes no other with it.

use super::Watcher;
use crate::interrupt::Interrupt;
use crate::server::{Delivery, Receipt, Server};
use healhost_core::text::one_line;
use healhost_sandbox::{Doing, Error, Result};
use rustix::process::{Pid, Signal, kill_process};
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::convert::Infallible;
use std::time::Duration;
use tokio::process::{Child, Command};
use tokio::sync::{Notify, mpsc};
use tokio::time::Instant;

const REAP_EVERY: Duration = Duration::from_millis(200);

/// What the three loops share. They run on one task, so none sees another half way.
#[derive(Default)]
struct Shared<'a> {
    /// The repositories that a webhook has named, to be looked at ahead of their turn.
    hinted: RefCell<BTreeSet<&'a str>>,
    hint: Notify,
    /// Those that may have work, in turn.
    due: RefCell<VecDeque<&'a str>>,
    workers: RefCell<BTreeMap<&'a str, Child>>,
}

impl<'a> Shared<'a> {
    fn queue(&self, repo: &'a str) {
        let mut due = self.due.borrow_mut();
        if !due.contains(&repo) {
            due.push_back(repo);
        }
    }
}

impl<'a> Watcher<'a> {
    /// Runs until a signal comes. `worker` makes the command that works on one repository.
    pub async fn serve(&self, worker: impl Fn(&str) -> Command) -> Result<()> {
        self.require_readiness()?;
        let busy = || Error::Unusable("another `healhost serve` uses this state directory".into());
        let _only = self.state.store.try_claim("serve")?.ok_or_else(busy)?;
        let mut interrupt = Interrupt::listen()?;
        let (sender, deliveries) = mpsc::channel(64);
        let server = Server::start(&self.config.server, sender).await?;
        let listening = server
            .as_ref()
            .map(|server| format!(", and listening on {}", server.address()));
        self.progress.say(&format!(
            "watching {} repositories every {} s{}",
            self.watched().count(),
            self.config.watch.interval,
            listening.unwrap_or_default()
        ));

        let shared = Shared::default();
        let loops = async {
            tokio::join!(
                self.poll(&shared),
                self.listen(&shared, deliveries),
                self.dispatch(&shared, worker)
            )
        };
        let Err(signal) = interrupt.guard(loops).await;
        self.progress.say(&format!("stopping: {signal}"));
        let mut workers = shared.workers.take();
        for child in workers.values() {
            // Until it is reaped, no other process can have its id.
            let id = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
            id.map(|id| kill_process(id, Signal::TERM));
        }
        for child in workers.values_mut() {
            child.wait().await.doing("wait for a worker")?;
        }
        Ok(())
    }

    async fn poll(&self, shared: &Shared<'a>) -> Infallible {
        let (mut turns, mut next_round) = (VecDeque::new(), Instant::now());
        loop {
            if turns.is_empty() && Instant::now() >= next_round {
                turns.extend(self.watched().map(|repo| &*repo.name));
                next_round = Instant::now() + Duration::from_secs(self.config.watch.interval);
            }
            // One of each, so that a flood of webhooks starves no other repository.
            let hinted = shared.hinted.borrow_mut().pop_first();
            let names = [hinted, turns.pop_front()];
            for name in names.into_iter().flatten() {
                let looked = async { self.look_at(self.watched_named(name)?).await };
                match looked.await {
                    Ok(()) => shared.queue(name),
                    Err(error) => self.complain(name, &error),
                }
            }
            self.events.take();
            if names == [None, None] {
                drop(tokio::time::timeout_at(next_round, shared.hint.notified()).await);
            }
            tokio::task::yield_now().await;
        }
    }

    /// A delivery is only a hint. What is healed comes from the forge's own answers.
    async fn listen(
        &self,
        shared: &Shared<'a>,
        mut deliveries: mpsc::Receiver<Delivery>,
    ) -> Infallible {
        while let Some(delivery) = deliveries.recv().await {
            match self.receive(shared, &delivery) {
                // The sender may have stopped waiting.
                Ok(receipt) => delivery.answer.send(receipt).unwrap_or(()),
                Err(error) => self.complain(&delivery.repo, &error),
            }
        }
        std::future::pending().await
    }

    fn receive(&self, shared: &Shared<'a>, delivery: &Delivery) -> Result<Receipt> {
        let Ok(repo) = self.watched_named(&delivery.repo) else {
            return Ok(Receipt::NotWatched);
        };
        if !(self.state.ledger).add_delivery([&delivery.id, &delivery.body_sha256])? {
            return Ok(Receipt::Duplicate);
        }
        shared.hinted.borrow_mut().insert(&repo.name);
        shared.hint.notify_one();
        Ok(Receipt::Accepted)
    }

    async fn dispatch(&self, shared: &Shared<'a>, worker: impl Fn(&str) -> Command) -> Infallible {
        loop {
            self.reap_and_start(shared, &worker);
            tokio::time::sleep(REAP_EVERY).await;
        }
    }

    /// A worker that made a heal exits 0, and its repository goes to the back of the queue. Any
    /// other's waits for the next poll.
    fn reap_and_start(&self, shared: &Shared<'a>, worker: impl Fn(&str) -> Command) {
        let mut workers = shared.workers.borrow_mut();
        workers.retain(|name, child| match child.try_wait() {
            Ok(Some(status)) if status.success() => {
                shared.queue(name);
                false
            }
            other => matches!(other, Ok(None)),
        });
        let mut due = shared.due.borrow_mut();
        while workers.len() < self.config.watch.concurrent_vms as usize
            && let Some(place) = due.iter().position(|name| !workers.contains_key(name))
            && let Some(name) = due.remove(place)
        {
            let start = || match self.has_work(self.watched_named(name)?)? {
                true => worker(name).spawn().map(Some).doing("start a worker"),
                false => Ok(None),
            };
            match start() {
                Ok(child) => workers.extend(child.map(|child| (name, child))),
                Err(error) => self.complain(name, &error),
            }
        }
    }

    fn complain(&self, repo: &str, error: &Error) {
        self.progress
            .say(&one_line(&format!("{repo}: {error}"), 1000));
    }
}
