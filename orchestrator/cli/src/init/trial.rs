//! `healhost init --try`: runs a repository's jobs, to show which of them work here.

use super::green::{Green, last_green};
use super::{InitOptions, read};
use crate::program::Program;
use healhost_base::interrupt::Interrupt;
use healhost_base::{Context, Error, Result};
use healhost_domain::{CiRun, Outcome};
use healhost_git::command::short;
use healhost_git::mirror::Mirror;
use healhost_pipeline::heal::Remedy;
use healhost_pipeline::options::{self, Evidence, Target};
use healhost_proposals::{Job, Skipped};
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Serialize)]
struct Trials<'a> {
    commit: &'a str,
    jobs: Vec<Trial<'a>>,
    skipped: &'a [Skipped],
}

#[derive(Serialize)]
struct Trial<'a> {
    #[serde(flatten)]
    job: &'a Job,
    commit: String,
    works: bool,
    reason: String,
    /// The id of the heal that ran it, which has its logs.
    heal: Option<String>,
}

impl Program<'_> {
    /// Returns the exit status, which is 0 only if there are jobs and all of them work.
    pub async fn try_jobs(&self, options: &InitOptions) -> Result<u8> {
        self.require_rights()?;
        let scratch = tempfile::tempdir().context("create a temporary directory")?;
        let source = self.readable(options).await?;
        let (mut proposal, mirror) = read(scratch.path(), &source, options.rev.as_deref()).await?;
        (proposal.jobs).dedup_by(|a, b| (&a.workflow, &a.id) == (&b.workflow, &b.id));
        let mut trials = Trials {
            commit: &proposal.commit,
            jobs: Vec::new(),
            skipped: &proposal.skipped,
        };
        let green = self.find_green(options, mirror, &proposal.jobs).await?;
        drop(scratch);
        for (number, job) in (1..).zip(&proposal.jobs) {
            tracing::info!("job {number} of {}: {}", proposal.jobs.len(), job.name);
            let green = green.get(&*job.name);
            let commit = green.map_or(&proposal.commit, |it| &it.commit);
            let as_of = green.map(|it| it.time.clone());
            trials
                .jobs
                .push(self.try_job(options, (commit, as_of), job).await?);
        }
        self.print(&trials, trials.text())?;
        let all_work = !trials.jobs.is_empty() && trials.jobs.iter().all(|it| it.works);
        Ok((!all_work).into())
    }

    /// Only a forge can tell, and it is not asked if the user has chosen a commit.
    async fn find_green<'a>(
        &self,
        options: &InitOptions,
        mirror: Mirror,
        jobs: &'a [Job],
    ) -> Result<BTreeMap<&'a str, Green>> {
        let (None, (_, Some((forge, repo)))) = (&options.rev, options.source(&self.config)?) else {
            return Ok(BTreeMap::new());
        };
        let finding = async { last_green((&*self.open_forge(forge)?, &repo), mirror, jobs).await };
        let found = Interrupt::listen()?.guard(finding).await?;
        // A public repository can be tried with no key.
        Ok(found.unwrap_or_else(|why| {
            tracing::warn!("cannot learn where CI passed, so the latest commit is tried: {why}");
            BTreeMap::new()
        }))
    }

    async fn try_job<'a>(
        &self,
        options: &InitOptions,
        (commit, as_of): (&str, Option<String>),
        job: &'a Job,
    ) -> Result<Trial<'a>> {
        let target = Target {
            job: Some(job.id.clone()),
            workflow: Some(job.workflow.clone()),
            rev: commit.to_owned(),
            ci_run: CiRun {
                as_of,
                ..CiRun::default()
            },
            ..Target::default()
        };
        let evidence = Evidence {
            runs: Some(1),
            ..Evidence::default()
        };
        // A token may not outlast the job before this one.
        let source = (self.readable(options).await?, None);
        let request =
            options::request_from(source, (&target, &evidence), Remedy::Try, &self.config);
        let mut interrupt = Interrupt::listen()?;
        let trial = async { self.run_heal(&request?, options.vmm, &mut interrupt).await };
        let (heal, outcome, reason) = match trial.await {
            Ok(record) => (record.id, record.outcome, record.reason.unwrap_or_default()),
            Err(Error::InvalidInput(why)) => (None, None, why),
            Err(fault) => return Err(fault),
        };
        // An interrupt or a fault of the host would meet the next job too.
        if outcome == Some(Outcome::Error) {
            return Err(Error::Internal(reason));
        }
        let works = outcome == Some(Outcome::AlreadyGreen);
        Ok(Trial {
            job,
            commit: commit.to_owned(),
            works,
            reason,
            heal,
        })
    }
}

impl Trials<'_> {
    fn text(&self) -> String {
        let mut text = String::new();
        for trial in &self.jobs {
            let verdict = if trial.works { "works" } else { "fails" };
            let Job { workflow, name, .. } = trial.job;
            text += &format!(
                "{verdict}    {workflow}: {name}, at {}\n",
                short(&trial.commit)
            );
            if !trial.works {
                let logs = trial
                    .heal
                    .as_ref()
                    .map(|id| format!(" (healhost show {id})"));
                text += &format!("         {}{}\n", trial.reason, logs.unwrap_or_default());
            }
        }
        for Skipped { source, reason } in self.skipped {
            text += &format!("skipped  {source}\n         {reason}\n");
        }
        let working = self.jobs.iter().filter(|it| it.works).count();
        text + &format!("{working} of {} jobs work here\n", self.jobs.len())
    }
}
