//! Finds a worker for a job, and moves the job on when that worker fails.

use super::FleetRunner;
use super::attempt::Attempt;
use crate::heal::Stop;
use crate::heal::job::JobError;
use healhost_base::{Error, Result};
use healhost_domain::Outcome;
use healhost_domain::fleet::{Candidate, Patience, Witnesses, choose};
use healhost_ledger::db::WORKER;
use healhost_secrets::scrubbed_line;
use std::time::{Duration, Instant};

/// How often one job may be tried.
const MAX_TRIES: usize = 4;
const BASELINE_WAIT: Duration = Duration::from_secs(10);
/// For a busy worker. One that lies about its load must not be able to hold a heal for ever.
const BUSY_WAIT: Duration = Duration::from_secs(3600);
const POLL_INTERVAL: Duration = Duration::from_millis(100);
const MAX_REASON: usize = 500;

/// Which workers a job would rather have.
pub enum Wish {
    Any,
    /// One that has run a fixer already, so that the others stay fit to verify.
    Fixer,
    /// One whose word adds to that of `previous`, and of the fixers' workers. If `is_needed`, a
    /// verdict may rest on it, so a silent one is waited for.
    Witness {
        previous: Option<String>,
        is_needed: bool,
    },
    Only(String),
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
        wish: Wish,
        mut work: impl AsyncFnMut(&Attempt<'a>) -> std::result::Result<T, E>,
    ) -> std::result::Result<(String, T), E> {
        let fleet = &self.backend.workers.fleet;
        let mut failed = Vec::new();
        let mut waiting_since = Instant::now();
        let tokens = self.tokens_spent(&wish)?;
        loop {
            let worker = self.next_worker(&wish, &failed, waiting_since).await?;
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
            let fault = match tried.await {
                Ok(Some(done)) => return Ok((worker, done)),
                Ok(None) => {
                    tokio::time::sleep(POLL_INTERVAL).await;
                    continue;
                }
                Err(fault) => fault,
            };
            let Some(symptom) = fault.of_the_worker() else {
                return Err(fault);
            };
            let why = self.give_up(&attempt, &symptom)?;
            failed.push(worker);
            if self.tokens_spent(&wish)? != tokens {
                let why = format!("{why}; its fixer had called the model, so it is not run again");
                return Err(Error::Internal(why).into());
            } else if failed.len() == MAX_TRIES {
                let why = format!("a job failed {MAX_TRIES} times; at last, {why}");
                return Err(Error::Internal(why).into());
            }
            waiting_since = Instant::now();
        }
    }

    /// Only a fixer spends any. As after a crash, work that was paid for is not paid for again.
    fn tokens_spent(&self, wish: &Wish) -> Result<i64> {
        let host = self.backend.host;
        match wish {
            Wish::Fixer => Ok(host.state.ledger.record(host.heal)?.tokens),
            _ => Ok(0),
        }
    }

    /// Ends the attempt, so that nothing more of it is heard. Returns what the ledger was told.
    fn give_up(&self, attempt: &Attempt<'a>, symptom: &str) -> Result<String> {
        let (host, worker) = (self.backend.host, &attempt.worker);
        let cause = attempt.ending().unwrap_or(symptom);
        let cause = scrubbed_line(cause, MAX_REASON, &self.request.secrets());
        let why = format!("the attempt on {worker} was given up: {cause}");
        (self.attempts.borrow_mut()).retain(|_, other| !std::ptr::eq(&**other, attempt));
        self.backend.workers.fleet.suspect(worker);
        host.progress.note(&why);
        host.note(WORKER, &why).and(Ok(why))
    }

    async fn next_worker(&self, wish: &Wish, failed: &[String], since: Instant) -> Result<String> {
        let backend = self.backend;
        let fleet = &backend.workers.fleet;
        let wait = Duration::from_secs(backend.workers.config.wait);
        let mut last_hope = since;
        let mut has_told = false;
        loop {
            let candidates = self.candidates(wish, failed)?;
            let is_needed = matches!(
                wish,
                Wish::Witness {
                    is_needed: true,
                    ..
                }
            );
            if is_needed && since.elapsed() > wait && candidates.iter().any(|it| it.is_silent) {
                backend.has_waited.set(true);
            }
            let patience = Patience {
                baseline: since.elapsed() < BASELINE_WAIT,
                silence: is_needed && !backend.has_waited.get(),
                rank: since.elapsed() < BUSY_WAIT,
            };
            if let Some(chosen) = choose(&candidates, patience) {
                fleet.expect_job(&chosen.name, &self.need);
                return Ok(chosen.name.clone());
            } else if candidates.iter().any(|it| !it.is_silent) {
                last_hope = Instant::now();
            }
            if last_hope.elapsed() > wait || since.elapsed() > wait + 2 * BUSY_WAIT {
                let why = fleet.shortage(&self.need)?;
                return Err(Error::Internal(
                    why.unwrap_or("no worker had room in time".into()),
                ));
            } else if since.elapsed() > BASELINE_WAIT && !std::mem::replace(&mut has_told, true) {
                backend.host.progress.note("waiting for a worker");
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    fn candidates(&self, wish: &Wish, failed: &[String]) -> Result<Vec<Candidate>> {
        let mut candidates = self.backend.workers.fleet.candidates(&self.need)?;
        let attempts = self.attempts.borrow();
        let witnesses = Witnesses {
            fixers: self.backend.fixers.borrow().clone(),
            ..Witnesses::default()
        };
        candidates.retain(|it| !matches!(wish, Wish::Only(name) if *name != it.name));
        for it in &mut candidates {
            it.has_failed = failed.contains(&it.name);
            it.has_baseline |= attempts.get(&it.name).is_some_and(|it| it.has_layer());
            it.rank = match wish {
                Wish::Witness { previous, .. } => witnesses.rank(&it.name, previous.as_deref()),
                Wish::Fixer => (it.has_failed || !witnesses.fixers.contains(&it.name)).into(),
                Wish::Any | Wish::Only(_) => 0,
            };
        }
        Ok(candidates)
    }
}
