//! While the host is idle, `serve` makes the baselines that the next heals will want. Each is made in
//! a subprocess, which is stopped as soon as there is other work.

use super::jobs::check_name;
use super::pool::terminate;
use super::survey::default_head;
use super::{SubprocessPool, Watcher};
use crate::subprocess::ConfigSource;
use healhost_base::{Context, Error, Result, random_id};
use healhost_config::{NamedCheck, Repo};
use healhost_domain::{CiJob, Outcome};
use healhost_forge::{Access, Branch, Ci};
use healhost_pipeline::capacity::{shortage, slots_taken};
use healhost_pipeline::heal::{Watched, is_warm};
use healhost_pipeline::options;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::time::Duration;
use tokio::process::Child;
use tokio::time::{Instant, sleep};

/// The claim that the subprocess holds.
const WARMING: &str = "warming";
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// For a baseline whose commit is still the head. It may have expired, or left the cache.
const RECHECK_AFTER: Duration = Duration::from_secs(3600);
const RETRY_AFTER: Duration = Duration::from_secs(24 * 3600);

/// One baseline to make.
#[derive(Serialize, Deserialize)]
pub struct Warming {
    repo: String,
    commit: String,
    /// A job that CI passed on that commit, as the forge names it.
    job: String,
}

/// The last try for each repository and job.
type Tries = BTreeMap<(String, String), Try>;

struct Try {
    commit: String,
    at: Instant,
    has_worked: bool,
}

/// What is left of the half of the cache that warm baselines may take.
struct Allowance {
    baselines: u16,
    mib: u32,
}

/// Dropping it stops the subprocess.
struct Running(Child);

impl Watcher<'_> {
    pub(super) async fn keep_warm(
        &self,
        subprocesses: &SubprocessPool,
        config_source: &ConfigSource,
    ) -> Infallible {
        let store = &self.state.store;
        if !self.config.watch.warm || healhost_fleet::is_set_up(store.root()) {
            return std::future::pending().await;
        }
        let mut tries = Tries::new();
        loop {
            let round = async {
                sleep(Duration::from_secs(self.config.watch.warm_after)).await;
                self.warm_all(&mut tries, config_source).await;
            };
            let other_work = async {
                sleep(POLL_INTERVAL).await;
                while subprocesses.is_empty() && matches!(self.is_idle(), Ok(true)) {
                    sleep(POLL_INTERVAL).await;
                }
            };
            tokio::select! {
                () = round => {}
                () = other_work => {}
            }
        }
    }

    /// Whether no heal runs, by hand or unattended, but one that warms.
    fn is_idle(&self) -> Result<bool> {
        let store = &self.state.store;
        let own = usize::from(store.is_claimed(WARMING)?);
        Ok(slots_taken(self.config, store)? == 0
            && self.state.ledger.unfinished_heals()?.len() <= own)
    }

    /// Starts with the repositories that have had the most incidents.
    async fn warm_all(&self, tries: &mut Tries, config_source: &ConfigSource) {
        let mut allowance = Allowance {
            baselines: self.config.sandbox.baselines.div_ceil(2),
            mib: self.config.sandbox.cache_mib / 2,
        };
        let mut repos = Vec::from_iter(self.watched());
        repos.sort_by_cached_key(|repo| {
            Reverse(
                self.repo_state(repo)
                    .map_or(0, |(it, _)| it.incidents.len()),
            )
        });
        for repo in repos {
            match self
                .warm_repo(repo, &mut allowance, tries, config_source)
                .await
            {
                Ok(true) => {}
                Ok(false) => return,
                Err(fault) => self.complain(&repo.name, &fault),
            }
        }
    }

    /// Returns whether there is room for more.
    async fn warm_repo(
        &self,
        repo: &Repo,
        allowance: &mut Allowance,
        tries: &mut Tries,
        config_source: &ConfigSource,
    ) -> Result<bool> {
        let (forge, store) = (self.forge(repo), &self.state.store);
        let is_paused = || self.repo_state(repo).map(|(_, host)| host.pause.is_some());
        if is_paused()? {
            return Ok(true);
        }
        let Some(head) = default_head(forge, repo).await? else {
            return Ok(true);
        };
        let branch = Branch::new(&repo.name, &head.branch);
        let ci = forge.ci(&repo.name, &head.commit, branch).await?;
        let mut jobs = green_jobs(repo, &ci);
        let incidents = self.repo_state(repo)?.0.incidents;
        jobs.sort_by_key(|job| {
            let check = repo
                .check_for_job(job)
                .map_or(check_name(job), |it| &it.name);
            let failures = incidents.iter().filter(|it| it.failure.check == check);
            Reverse((failures.count(), job.to_lowercase().contains("test")))
        });
        for job in jobs {
            let key = (repo.name.clone(), job.to_owned());
            let last = tries.get(&key);
            if last.is_some_and(|it| !it.has_worked && it.at.elapsed() < RETRY_AFTER) {
                continue;
            }
            let machine = options::machine(&self.check_of(repo, job, None), self.config);
            if !allowance.fits(machine.memory_mib)
                || shortage(self.config, store, machine)?.is_some()
            {
                return Ok(false);
            }
            let mut has_worked = true;
            if last.is_none_or(|it| it.commit != head.commit || it.at.elapsed() > RECHECK_AFTER) {
                let warming = Warming {
                    repo: repo.name.clone(),
                    commit: head.commit.clone(),
                    job: job.to_owned(),
                };
                let mut command = config_source.subprocess(store.root(), &["--warm"], &warming)?;
                let mut running = Running(command.spawn().context("start a subprocess")?);
                has_worked = loop {
                    if let Some(status) = running.0.try_wait().context("wait for a subprocess")? {
                        break status.success();
                    } else if is_paused()? {
                        return Ok(true);
                    }
                    sleep(POLL_INTERVAL).await;
                };
                let (commit, at) = (warming.commit, Instant::now());
                tries.insert(
                    key,
                    Try {
                        commit,
                        at,
                        has_worked,
                    },
                );
            }
            if has_worked {
                allowance.baselines -= 1;
                allowance.mib -= machine.memory_mib;
            }
        }
        Ok(true)
    }

    /// Returns whether the baseline is now in the cache.
    pub async fn warm(&self, warming: &Warming) -> Result<bool> {
        let _turn = self.state.store.claim_in_turn(WARMING).await?;
        let repo = self.watched_named(&warming.repo)?;
        let ci_file = self.forge(repo).ci_file(&repo.name).await?;
        let source = self.forge(repo).source(&repo.name, Access::Read).await?;
        let check = self.check_of(repo, &warming.job, ci_file.clone());
        let watched = Watched {
            ci_file,
            secrets: self.secrets(),
            ..Watched::default()
        };
        let request = options::warming(
            (source, repo, &check),
            &warming.commit,
            &watched,
            self.config,
        )?;
        let vms = self.vms().await?;
        match is_warm(&request, self.state, &vms, self.progress).await {
            Ok(false) => {
                let record = self.run_in(&vms, random_id()?, &request).await?;
                Ok(record.outcome == Some(Outcome::Recorded))
            }
            // The job cannot run here, or is no workflow's.
            Err(Error::Declined(_)) => Ok(false),
            known => known,
        }
    }

    fn check_of(&self, repo: &Repo, job: &str, ci_file: Option<String>) -> NamedCheck {
        repo.check_for_job(job).cloned().unwrap_or_else(|| {
            self.config.jobs.check(CiJob {
                name: job.to_owned(),
                workflow: ci_file,
            })
        })
    }
}

/// One job that passed for each check. Of a matrix, that is its first leg.
fn green_jobs<'a>(repo: &Repo, ci: &'a Ci) -> Vec<&'a str> {
    let has_failed = |job: &str| ci.failures.iter().any(|it| it.name == job);
    let mut checks = BTreeSet::new();
    let is_first_of_its_check = |job: &&str| match repo.check_for_job(job) {
        Some(check) => checks.insert(check.name.clone()),
        None => !repo.skips_job(job) && checks.insert(check_name(job).to_owned()),
    };
    let passed = ci
        .passed
        .iter()
        .map(String::as_str)
        .filter(|job| !has_failed(job));
    passed.filter(is_first_of_its_check).collect()
}

impl Allowance {
    /// A baseline holds its guest's memory.
    fn fits(&self, memory_mib: u32) -> bool {
        self.baselines > 0 && self.mib >= memory_mib
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        terminate(&self.0);
    }
}
