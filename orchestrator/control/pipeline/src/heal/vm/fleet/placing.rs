//! Finds a worker for a job, and moves the job on when that worker fails.

use super::FleetRunner;
use super::attempt::WorkerAttempt;
use crate::heal::Stop;
use crate::heal::job::JobError;
use healhost_base::{Error, Result};
use healhost_domain::Outcome;
use healhost_domain::fleet::{Eligible, WaitFor, Witnesses, choose};
use healhost_ledger::db::WORKER;
use healhost_secrets::scrubbed_line;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

/// How often one job may be tried.
const MAX_TRIES: usize = 4;
const BASELINE_WAIT: Duration = Duration::from_secs(10);
/// For a busy worker. One that lies about its load must not be able to hold a heal for ever.
const BUSY_WAIT: Duration = Duration::from_secs(3600);
const POLL_INTERVAL: Duration = Duration::from_millis(50);
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(2);
const MAX_REASON: usize = 500;

/// Which workers a job would rather have.
pub enum Preference {
    Any,
    /// One that has run a fixer already, so that the others stay fit to verify.
    Fixer,
    /// One that is not a fixer's, and was not given the last run of this commit. A silent one is
    /// waited for.
    Witness(Option<String>),
    Only(String),
}

/// The workers that a job has been offered to in vain.
#[derive(Default)]
struct History {
    /// With a name for each failure.
    failed: Vec<String>,
    declined: BTreeSet<String>,
}

/// An error that may be a worker's fault, and not the repository's.
pub trait Fault: From<Error> {
    fn of_the_worker(&self) -> Option<String>;
}

impl Fault for Error {
    fn of_the_worker(&self) -> Option<String> {
        (!matches!(self, Self::Declined(_))).then(|| self.to_string())
    }
}

impl Fault for JobError {
    fn of_the_worker(&self) -> Option<String> {
        match self {
            Self::Start(fault) | Self::Internal(fault) => fault.of_the_worker(),
            Self::Checkout(_) | Self::Setup(_) => None,
        }
    }
}

impl Fault for Stop {
    fn of_the_worker(&self) -> Option<String> {
        (self.outcome == Outcome::Error).then(|| self.reason.clone())
    }
}

impl<'a> FleetRunner<'a> {
    /// Does `work` on a worker that has room for it. Also returns the worker's name.
    pub async fn place<T, E: Fault>(
        &self,
        preference: Preference,
        mut work: impl AsyncFnMut(&WorkerAttempt<'a>) -> std::result::Result<T, E>,
    ) -> std::result::Result<(String, T), E> {
        let fleet = &self.backend.workers.fleet;
        let mut history = History::default();
        let mut waiting_since = Instant::now();
        let tokens = self.tokens_spent(&preference)?;
        loop {
            let worker = self
                .next_worker(&preference, &history, waiting_since)
                .await?;
            // Before any wait, so that a run which is placed at the same time goes elsewhere.
            self.amend_runs(&preference, |workers| workers.push(worker.clone()));
            let attempt = self.attempt(&worker);
            let tried = async {
                let link = self.link(&attempt).await?;
                let Some(_room) = link.reserve(self.need.machine, &self.need.baseline).await?
                else {
                    return Ok(None);
                };
                let done = Box::pin(work(&attempt)).await?;
                fleet.require_enrolled(link)?;
                Ok::<_, E>(Some(done))
            };
            let tried = tried.await;
            if !matches!(tried, Ok(Some(_))) {
                self.amend_runs(&preference, |workers| {
                    let own = workers.iter().rposition(|it| *it == worker);
                    own.map(|place| workers.remove(place));
                });
            }
            let fault = match tried {
                Ok(Some(done)) => return Ok((worker, done)),
                Ok(None) => {
                    history.declined.insert(worker);
                    tokio::time::sleep(POLL_INTERVAL).await;
                    continue;
                }
                Err(fault) => fault,
            };
            let Some(symptom) = fault.of_the_worker() else {
                return Err(fault);
            };
            let why = self.give_up(&attempt, &symptom)?;
            history.failed.push(worker);
            if self.tokens_spent(&preference)? != tokens {
                let why = format!("{why}; its fixer had called the model, so it is not run again");
                return Err(Error::Internal(why).into());
            } else if history.failed.len() == MAX_TRIES {
                let why = format!("a job failed {MAX_TRIES} times; at last, {why}");
                return Err(Error::Internal(why).into());
            }
            waiting_since = Instant::now();
        }
    }

    fn amend_runs(&self, preference: &Preference, change: impl FnOnce(&mut Vec<String>)) {
        if let Preference::Witness(Some(commit)) = preference {
            change(self.runs_on.borrow_mut().entry(commit.clone()).or_default());
        }
    }

    /// Only a fixer spends any. As after a crash, work that was paid for is not paid for again.
    fn tokens_spent(&self, preference: &Preference) -> Result<i64> {
        let host = self.backend.host;
        match preference {
            Preference::Fixer => Ok(host.state.ledger.record(host.heal)?.tokens),
            _ => Ok(0),
        }
    }

    /// Ends the attempt, so that nothing more of it is heard. Returns what the ledger was told.
    fn give_up(&self, attempt: &WorkerAttempt<'a>, symptom: &str) -> Result<String> {
        let (host, worker) = (self.backend.host, &attempt.worker);
        let cause = attempt.ending().unwrap_or(symptom);
        let cause = scrubbed_line(cause, MAX_REASON, &self.request.secrets());
        let why = format!("the attempt on {worker} was given up: {cause}");
        (self.attempts.borrow_mut()).retain(|_, other| !std::ptr::eq(&**other, attempt));
        self.backend.workers.fleet.suspect(worker);
        host.progress.note(&why);
        host.note(WORKER, &why).and(Ok(why))
    }

    async fn next_worker(
        &self,
        preference: &Preference,
        history: &History,
        since: Instant,
    ) -> Result<String> {
        let backend = self.backend;
        let fleet = &backend.workers.fleet;
        let wait = Duration::from_secs(backend.workers.config.wait);
        let waits_for_silent = matches!(preference, Preference::Witness(_));
        let (mut last_heard, mut best_last_heard) = (Instant::now(), Instant::now());
        let mut has_told = false;
        while since.elapsed() < wait + 2 * BUSY_WAIT {
            fleet.refresh().await;
            let eligible = self.eligible(preference, history, since.elapsed() > BUSY_WAIT)?;
            let best_heard = eligible
                .iter()
                .filter(|it| !it.is_silent)
                .map(|it| it.rank)
                .min();
            if best_heard.is_some() {
                last_heard = Instant::now();
            } else if last_heard.elapsed() > wait {
                break;
            }
            if best_heard == eligible.iter().map(|it| it.rank).min() {
                best_last_heard = Instant::now();
            } else if waits_for_silent && best_last_heard.elapsed() > wait {
                backend.has_waited.set(true);
            }
            let wait_for = WaitFor {
                baseline: since.elapsed() < BASELINE_WAIT,
                silence: waits_for_silent && !backend.has_waited.get(),
                rank: since.elapsed() < BUSY_WAIT,
            };
            if let Some(chosen) = choose(&eligible, wait_for) {
                fleet.expect_job(&chosen.name, &self.need);
                return Ok(chosen.name.clone());
            } else if since.elapsed() > BASELINE_WAIT && !std::mem::replace(&mut has_told, true) {
                backend.host.progress.note("waiting for a worker");
            }
            tokio::time::sleep((since.elapsed() / 4).clamp(POLL_INTERVAL, MAX_POLL_INTERVAL)).await;
        }
        let why = fleet.shortage(&self.need)?;
        Err(Error::Internal(
            why.unwrap_or("no worker had room in time".into()),
        ))
    }

    /// Once a job `is_overdue`, the room that a worker reports and then declines no longer counts.
    fn eligible(
        &self,
        preference: &Preference,
        history: &History,
        is_overdue: bool,
    ) -> Result<Vec<Eligible>> {
        let mut eligible = self.backend.workers.fleet.eligible(&self.need)?;
        let (attempts, runs_on) = (self.attempts.borrow(), self.runs_on.borrow());
        let witnesses = Witnesses {
            fixers: self.backend.fixers.borrow().clone(),
            ..Witnesses::default()
        };
        eligible.retain(|it| !matches!(preference, Preference::Only(name) if *name != it.name));
        for it in &mut eligible {
            let failures = history
                .failed
                .iter()
                .filter(|name| **name == it.name)
                .count();
            let has_declined = history.declined.contains(&it.name);
            it.has_failed = failures > 0 || has_declined;
            it.has_room &= !(has_declined && is_overdue);
            it.has_baseline |= attempts.get(&it.name).is_some_and(|it| it.has_layer());
            it.rank = match preference {
                // One failure may be the broker's.
                _ if failures > 1 => u8::MAX,
                Preference::Witness(commit) => {
                    let previous = commit.as_ref().and_then(|it| runs_on.get(it)?.last());
                    witnesses.rank(&it.name, previous.map(String::as_str))
                }
                Preference::Fixer => (failures > 0 || !witnesses.fixers.contains(&it.name)).into(),
                Preference::Any | Preference::Only(_) => 0,
            };
        }
        Ok(eligible)
    }
}
