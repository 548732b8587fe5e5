//! `healhost init --try`: runs a repository's jobs, to show which of them work here.

use super::{InitOptions, read};
use crate::program::Program;
use healhost_base::interrupt::Interrupt;
use healhost_base::{Error, Result};
use healhost_domain::Outcome;
use healhost_pipeline::heal::Remedy;
use healhost_pipeline::options::{self, Evidence, Target};
use healhost_proposals::{Job, Skipped};
use serde::Serialize;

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
        for (number, job) in (1..).zip(&proposal.jobs) {
            tracing::info!("job {number} of {}: {}", proposal.jobs.len(), job.name);
            trials
                .jobs
                .push(self.try_job(options, &proposal.commit, job).await?);
        }
        self.print(&trials, trials.text())?;
        let all_work = !trials.jobs.is_empty() && trials.jobs.iter().all(|it| it.works);
        Ok((!all_work).into())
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
