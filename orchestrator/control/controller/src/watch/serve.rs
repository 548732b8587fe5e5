//! What `serve` does: polls the forge, and starts a subprocess for each repository that has work.
//!
//! The queue is in the ledger, so it outlives this process. Each heal has a process of its own, so
//! that one which fails badly takes no other with it.

use super::poll::{PollLimit, pause};
use super::survey::Scope;
use super::{SubprocessPool, Watcher, claim_name};
use crate::server::intake::IntakeMessage;
use crate::server::{Delivery, Receipt};
use crate::subprocess::ConfigSource;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use healhost_base::{Context, Result};
use healhost_config::Repo;
use healhost_pipeline::capacity::slots_taken;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{Notify, mpsc};
use tokio::time::{Instant, timeout_at};

const REAP_EVERY: Duration = Duration::from_millis(200);
/// How many reports share one write to the disk.
const MAX_AT_ONCE: usize = 128;
const COLLECT_EVERY: Duration = Duration::from_secs(1);

/// What reaches `serve` between polls.
pub struct Inputs {
    pub deliveries: mpsc::Receiver<Delivery>,
    pub intake: mpsc::Receiver<IntakeMessage>,
    /// The repositories in which someone has decided something in the console.
    pub changes: mpsc::Receiver<String>,
}

/// What the loops share. They run on one task, so none sees another half way.
struct Shared<'a> {
    /// By repository. A webhook or a report has it polled ahead of its time.
    hints: BTreeMap<&'a str, Notify>,
    /// Those that the forge has sent a webhook for since their last poll began.
    announced: RefCell<BTreeSet<&'a str>>,
    limit: PollLimit,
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

    fn hint_at(&self, repo: &str) {
        self.hints
            .get(repo)
            .into_iter()
            .for_each(Notify::notify_one);
    }
}

impl<'a> Watcher<'a> {
    /// It may be dropped at any point.
    pub async fn serve(
        &self,
        subprocesses: &SubprocessPool,
        config_source: &Arc<ConfigSource>,
        inputs: &mut Inputs,
    ) -> Infallible {
        subprocesses.update(|live| {
            let mut old = std::mem::take(&mut live.polls);
            let names = self.watched().map(|repo| repo.name.clone());
            let kept = names.map(|name| (name.clone(), old.remove(&name).unwrap_or_default()));
            live.polls = kept.collect();
        });
        let hints = self.watched().map(|repo| (&*repo.name, Notify::new()));
        let shared = Shared {
            hints: hints.collect(),
            limit: PollLimit::new(),
            announced: RefCell::default(),
            due: RefCell::default(),
        };
        let polls = self
            .watched()
            .map(|repo| self.poll(repo, &shared, subprocesses));
        let mut polls: FuturesUnordered<_> = polls.collect();
        let (_, never, ..) = tokio::join!(
            polls.next(),
            self.after_each_round(&shared),
            self.listen(&shared, &mut inputs.deliveries),
            self.answer_intake(&shared, &mut inputs.intake),
            async {
                while let Some(repo) = inputs.changes.recv().await {
                    shared.hint_at(&repo);
                }
            },
            self.collect(&shared),
            self.keep_warm(subprocesses, config_source),
            self.dispatch(&shared, subprocesses, config_source)
        );
        never
    }

    /// Each repository keeps its own time, so one that is slow or failing delays no other.
    async fn poll(
        &self,
        repo: &'a Repo,
        shared: &Shared<'a>,
        subprocesses: &SubprocessPool,
    ) -> Infallible {
        let name = &*repo.name;
        let interval = Duration::from_secs(self.config.watch.interval);
        let mut failures = 0;
        loop {
            let began = Instant::now();
            let scope = match shared.announced.borrow_mut().remove(name) {
                true => Scope::Any,
                false => Scope::Changed,
            };
            let looked = shared.limit.run(self.look_at(repo, scope)).await;
            self.records.take_events();
            let is_known = looked.is_ok();
            failures = if is_known { 0 } else { failures + 1 };
            let fault = looked.unwrap_or_else(Some);
            fault.iter().for_each(|fault| self.complain(name, fault));
            subprocesses.update(|live| {
                let poll = live.polls.entry(name.to_owned()).or_default();
                poll.note(is_known, fault.as_ref());
            });
            if is_known {
                shared.queue(name);
            }
            // A poll that hung must not be followed by the next at once.
            let from = if is_known { began } else { Instant::now() };
            let hint = shared.hints[name].notified();
            drop(timeout_at(from + pause(interval, failures), hint).await);
            tokio::task::yield_now().await;
        }
    }

    async fn after_each_round(&self, shared: &Shared<'a>) -> Infallible {
        // Red checks come before the sweep, so every first poll must have been started.
        tokio::time::sleep(REAP_EVERY).await;
        loop {
            shared.limit.end_of_round().await;
            self.end_round(shared).await;
            self.records.take_events();
            tokio::time::sleep(Duration::from_secs(self.config.watch.interval)).await;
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
        shared.announced.borrow_mut().insert(&repo.name);
        shared.hint_at(&repo.name);
        Ok(Receipt::Accepted)
    }

    async fn dispatch(
        &self,
        shared: &Shared<'a>,
        subprocesses: &SubprocessPool,
        config_source: &Arc<ConfigSource>,
    ) -> Infallible {
        loop {
            // After a heal, a repository goes to the back of the queue. Any other's waits for the
            // next poll.
            subprocesses.reap(|name| {
                if let Ok(repo) = self.watched_named(name) {
                    shared.queue(&repo.name);
                }
            });
            self.start_subprocesses(shared, subprocesses, config_source);
            tokio::time::sleep(REAP_EVERY).await;
        }
    }

    fn start_subprocesses(
        &self,
        shared: &Shared<'a>,
        pool: &SubprocessPool,
        config_source: &Arc<ConfigSource>,
    ) {
        let (store, slots) = (&self.state.store, self.config.watch.concurrent_vms);
        let mut due = shared.due.borrow_mut();
        if due.is_empty() {
            return;
        }
        let taken = slots_taken(self.config, store).unwrap_or(slots as usize);
        while pool.has_room(slots as usize, taken)
            && let Some(place) = due.iter().position(|name| !pool.has_subprocess(name))
            && let Some(name) = due.remove(place)
        {
            let start = || {
                let repo = self.watched_named(name)?;
                if self.has_work(repo)? && !store.is_claimed(&claim_name("repo", name))? {
                    let mut subprocess =
                        config_source.subprocess(store.root(), &["--", name], ())?;
                    let child = subprocess.spawn().context("start a subprocess")?;
                    pool.add(name, child, config_source);
                }
                Ok(())
            };
            start().unwrap_or_else(|error| self.complain(name, &error));
        }
    }
}
