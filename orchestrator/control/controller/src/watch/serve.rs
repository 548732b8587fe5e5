//! What `serve` does: polls the forge, and starts a worker for each repository that has work.
//!
//! The queue is the dockets, so it outlives this process. A worker is a process of its own, so
//! that a heal which fails badly takes no other with it.

use super::{Watcher, lease_name};
use crate::live::Live;
use crate::server::intake::IntakeMessage;
use crate::server::{Delivery, Receipt};
use crate::worker::ConfigSource;
use healhost_base::{Context, LockedDir, Result};
use rustix::process::{Pid, Signal, kill_process};
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;
use tokio::process::Child;
use tokio::sync::{Notify, mpsc};
use tokio::time::Instant;

const REAP_EVERY: Duration = Duration::from_millis(200);
/// How many reports share one write to the disk.
const MAX_AT_ONCE: usize = 128;
const COLLECT_EVERY: Duration = Duration::from_secs(1);

/// What outlasts a reload.
pub struct WorkerPool {
    pub live: RefCell<Live>,
    workers: RefCell<BTreeMap<String, (Child, Arc<ConfigSource>)>>,
    claim: LockedDir,
}

impl WorkerPool {
    pub fn new(live: RefCell<Live>, claim: LockedDir) -> Self {
        let workers = RefCell::default();
        Self {
            live,
            workers,
            claim,
        }
    }

    pub fn update(&self, change: impl FnOnce(&mut Live)) {
        change(&mut self.live.borrow_mut());
        self.live.borrow().write(&self.claim);
    }

    pub fn running(&self) -> usize {
        self.reap(|_| {});
        self.workers.borrow().len()
    }

    /// Has each worker end its heal as an error, and waits for that.
    pub async fn cancel(&self) -> Result<()> {
        let mut workers = self.workers.take();
        for (child, _) in workers.values() {
            // Until it is reaped, no other process can have its id.
            let id = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
            id.map(|id| kill_process(id, Signal::TERM));
        }
        for (child, _) in workers.values_mut() {
            child.wait().await.context("wait for a worker")?;
        }
        Ok(())
    }

    /// A worker that made a heal exits 0.
    fn reap(&self, mut healed: impl FnMut(&str)) {
        (self.workers.borrow_mut()).retain(|name, (child, _)| match child.try_wait() {
            Ok(Some(status)) if status.success() => {
                healed(name);
                false
            }
            other => matches!(other, Ok(None)),
        });
    }
}

/// What the loops share. They run on one task, so none sees another half way.
#[derive(Default)]
struct Shared<'a> {
    /// The repositories that a webhook has named, to be looked at ahead of their turn.
    hinted: RefCell<BTreeSet<&'a str>>,
    hint: Notify,
    /// Those that may have work, in turn.
    due: RefCell<VecDeque<&'a str>>,
}

impl<'a> Shared<'a> {
    fn queue(&self, repo: &'a str) {
        let mut due = self.due.borrow_mut();
        if !due.contains(&repo) {
            due.push_back(repo);
        }
    }

    fn hint_at(&self, repo: &'a str) {
        self.hinted.borrow_mut().insert(repo);
        self.hint.notify_one();
    }
}

impl<'a> Watcher<'a> {
    /// It may be dropped at any point.
    pub async fn serve(
        &self,
        workers: &WorkerPool,
        config_source: &Arc<ConfigSource>,
        deliveries: &mut mpsc::Receiver<Delivery>,
        intake: &mut mpsc::Receiver<IntakeMessage>,
    ) -> Infallible {
        workers.update(|live| {
            let mut old = std::mem::take(&mut live.polls);
            let names = self.watched().map(|repo| repo.name.clone());
            let kept = names.map(|name| (name.clone(), old.remove(&name).unwrap_or_default()));
            live.polls = kept.collect();
        });
        let shared = Shared::default();
        let (never, ..) = tokio::join!(
            self.poll(&shared, workers),
            self.listen(&shared, deliveries),
            self.answer_intake(&shared, intake),
            self.collect(&shared),
            self.dispatch(&shared, workers, config_source)
        );
        never
    }

    async fn poll(&self, shared: &Shared<'a>, workers: &WorkerPool) -> Infallible {
        let mut turns = VecDeque::new();
        let mut next_round = Instant::now();
        loop {
            if turns.is_empty() && Instant::now() >= next_round {
                turns.extend(self.watched().map(|repo| &*repo.name));
                next_round = Instant::now() + Duration::from_secs(self.config.watch.interval);
            }
            // One of each, so that a flood of webhooks starves no other repository.
            let hinted = shared.hinted.borrow_mut().pop_first();
            let names = [hinted, turns.pop_front()];
            for name in names.into_iter().flatten() {
                let looked = async { self.look_at(self.watched_named(name)?).await }.await;
                match &looked {
                    Ok(()) => shared.queue(name),
                    Err(error) => self.complain(name, error),
                }
                workers.update(|live| live.polls.entry(name.to_owned()).or_default().note(&looked));
            }
            if names[1].is_some() && turns.is_empty() {
                self.end_round(shared).await;
            }
            self.records.take_events();
            if names == [None, None] {
                drop(tokio::time::timeout_at(next_round, shared.hint.notified()).await);
            }
            tokio::task::yield_now().await;
        }
    }

    async fn end_round(&self, shared: &Shared<'a>) {
        match self.sweep().await {
            Ok(repo) => repo.into_iter().for_each(|repo| shared.queue(&repo.name)),
            Err(fault) => self.complain("the sweep", &fault),
        }
        match self.triage().await {
            Ok(faults) => {
                (faults.iter()).for_each(|(repo, fault)| self.complain(&repo.name, fault))
            }
            Err(fault) => self.complain("triage", &fault),
        }
    }

    /// One at a time, so that a slow one delays the others, but nothing else.
    async fn collect(&self, shared: &Shared<'a>) -> Infallible {
        loop {
            for source in self.collectors() {
                match self.collect_if_due(source).await {
                    Ok(true) => source.repo.iter().for_each(|repo| shared.hint_at(repo)),
                    Ok(false) => {}
                    Err(fault) => self.complain(&source.source_id(), &fault),
                }
            }
            tokio::time::sleep(COLLECT_EVERY).await;
        }
    }

    /// Nothing is answered before it is on disk. A message that is dropped tells its sender to retry.
    async fn answer_intake(
        &self,
        shared: &Shared<'a>,
        intake: &mut mpsc::Receiver<IntakeMessage>,
    ) -> Infallible {
        let mut batch = Vec::new();
        while intake.recv_many(&mut batch, MAX_AT_ONCE).await > 0 {
            let messages = batch
                .drain(..)
                .map(|message| (message.request, message.respond_to));
            let (requests, senders): (Vec<_>, Vec<_>) = messages.unzip();
            let answers = self.inbox().and_then(|inbox| {
                inbox.together(|| {
                    requests
                        .into_iter()
                        .map(|ask| self.answer(inbox, ask))
                        .collect()
                })
            });
            let answers: Vec<_> = answers.unwrap_or_else(|fault| {
                self.complain("the inbox", &fault);
                Vec::new()
            });
            for ((response, changed_repos), sender) in answers.into_iter().zip(senders) {
                changed_repos
                    .into_iter()
                    .for_each(|repo| shared.hint_at(repo));
                // The sender may have stopped waiting.
                drop(sender.send(response));
            }
            tokio::task::yield_now().await;
        }
        std::future::pending().await
    }

    /// A delivery is only a hint. What is healed comes from the forge's own answers.
    async fn listen(
        &self,
        shared: &Shared<'a>,
        deliveries: &mut mpsc::Receiver<Delivery>,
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
        shared.hint_at(&repo.name);
        Ok(Receipt::Accepted)
    }

    async fn dispatch(
        &self,
        shared: &Shared<'a>,
        workers: &WorkerPool,
        config_source: &Arc<ConfigSource>,
    ) -> Infallible {
        loop {
            // After a heal, a repository goes to the back of the queue. Any other's waits for the
            // next poll.
            workers.reap(|name| {
                if let Ok(repo) = self.watched_named(name) {
                    shared.queue(&repo.name);
                }
            });
            self.start_workers(shared, workers, config_source);
            tokio::time::sleep(REAP_EVERY).await;
        }
    }

    fn start_workers(
        &self,
        shared: &Shared<'a>,
        pool: &WorkerPool,
        config_source: &Arc<ConfigSource>,
    ) {
        let mut workers = pool.workers.borrow_mut();
        let mut due = shared.due.borrow_mut();
        while workers.len() < self.config.watch.concurrent_vms as usize
            && let Some(place) = due.iter().position(|name| !workers.contains_key(*name))
            && let Some(name) = due.remove(place)
        {
            let start = || {
                let repo = self.watched_named(name)?;
                if !self.has_work(repo)? || self.state.store.is_claimed(&lease_name(repo))? {
                    return Ok(None);
                }
                let mut worker = config_source.worker(self.state.store.root(), Some(name), ())?;
                worker.spawn().map(Some).context("start a worker")
            };
            match start() {
                Ok(child) => workers
                    .extend(child.map(|child| (name.to_owned(), (child, config_source.clone())))),
                Err(error) => self.complain(name, &error),
            }
        }
    }
}
