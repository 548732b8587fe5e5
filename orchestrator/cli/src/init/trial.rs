//! `healhost init --try`: runs a repository's jobs, to show which of them work here.

use super::{InitOptions, read};
use crate::program::Program;
use healhost_base::interrupt::Interrupt;
use healhost_base::{Error, Result};
use healhost_controller::watch::{MAX_LOOK_BACK, check_name};
use healhost_domain::Outcome;
use healhost_forge::Branch;
use healhost_git::command::short;
use healhost_pipeline::heal::Remedy;
use healhost_pipeline::options::{self, Evidence, Target};
use healhost_proposals::{Job, Proposal, Skipped};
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
        let mut proposal = read(&self.readable(options).await?, options.rev.as_deref()).await?;
        (proposal.jobs).dedup_by(|a, b| (&a.workflow, &a.id) == (&b.workflow, &b.id));
        let mut trials = Trials {
            commit: &proposal.commit,
            jobs: Vec::new(),
            skipped: &proposal.skipped,
        };
        let finding = self.green_commits(options, &proposal);
        let green = Interrupt::listen()?.guard(finding).await?;
        // A public repository can be tried with no key.
        let green = green.unwrap_or_else(|why| {
            tracing::warn!("cannot learn where CI passed, so the latest commit is tried: {why}");
            BTreeMap::new()
        });
        for (number, job) in (1..).zip(&proposal.jobs) {
            let commit = green.get(&*job.name).unwrap_or(&proposal.commit);
            let (count, name) = (proposal.jobs.len(), &job.name);
            tracing::info!("job {number} of {count}: {name}, at {}", short(commit));
            trials.jobs.push(self.try_job(options, commit, job).await?);
        }
        self.print(&trials, trials.text())?;
        let all_work = !trials.jobs.is_empty() && trials.jobs.iter().all(|it| it.works);
        Ok((!all_work).into())
    }

    /// For each job's name, the latest commit on which CI passed it. Only a forge can tell.
    async fn green_commits<'a>(
        &self,
        options: &InitOptions,
        proposal: &'a Proposal,
    ) -> Result<BTreeMap<&'a str, String>> {
        let mut green = BTreeMap::new();
        let (None, (_, Some((forge, repo)))) = (&options.rev, options.source(&self.config)?) else {
            return Ok(green);
        };
        let forge = self.open_forge(forge)?;
        let branch = forge.repository(&repo).await?.default_branch;
        let earlier = forge.first_parents(&repo, &proposal.commit, MAX_LOOK_BACK);
        let mut waiting = Vec::from_iter(proposal.jobs.iter().map(|job| &*job.name));
        for commit in [proposal.commit.clone()].into_iter().chain(earlier.await?) {
            if waiting.is_empty() {
                break;
            }
            let ci = (forge.ci(&repo, &commit, Branch::new(&repo, &branch))).await?;
            let has_passed = |job: &mut &str| ci.has_passed(|it| check_name(it) == check_name(job));
            let passed = waiting.extract_if(.., has_passed);
            green.extend(passed.map(|job| (job, commit.clone())));
        }
        Ok(green)
    }

    async fn try_job<'a>(
        &self,
        options: &InitOptions,
        commit: &str,
        job: &'a Job,
    ) -> Result<Trial<'a>> {
        let target = Target {
            job: Some(job.id.clone()),
            workflow: Some(job.workflow.clone()),
            rev: commit.to_owned(),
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
        for Trial {
            job,
            works,
            reason,
            heal,
            ..
        } in &self.jobs
        {
            let logs = heal.as_ref().map(|id| format!(" (healhost show {id})"));
            text += &match works {
                true => format!("works    {}: {}\n", job.workflow, job.name),
                false => format!(
                    "fails    {}: {}\n         {reason}{}\n",
                    job.workflow,
                    job.name,
                    logs.unwrap_or_default()
                ),
            };
        }
        for Skipped { source, reason } in self.skipped {
            text += &format!("skipped  {source}\n         {reason}\n");
        }
        let working = self.jobs.iter().filter(|it| it.works).count();
        text + &format!("{working} of {} jobs work here\n", self.jobs.len())
    }
}
