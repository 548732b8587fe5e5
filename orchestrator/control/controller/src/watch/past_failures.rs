//! A repository's past red jobs, as cases for `eval`.

use super::{Watcher, jobs};
use healhost_base::logging::ALWAYS;
use healhost_base::{Error, Result};
use healhost_config::Repo;
use healhost_domain::watch::Head;
use healhost_domain::{CiJob, CiRun};
use healhost_forge::{Access, Branch, Failure, RedHead};
use healhost_git::command::short;
use serde::Serialize;
use std::collections::BTreeSet;

/// Many red runs give no case, so this many are read for each one that is wanted.
const RUNS_PER_CASE: usize = 10;

/// Its fields are the columns of a table of cases.
#[derive(Default, Serialize)]
pub struct PastFailure {
    pub repo: String,
    pub commit: String,
    pub job: Option<String>,
    /// The configured check that stands for the job, in place of the job.
    pub check: Option<String>,
    pub workflow: Option<String>,
    pub event: Option<String>,
    pub as_of: Option<String>,
    pub last_green: Option<String>,
    pub url: Option<String>,
}

impl Watcher<'_> {
    /// Newest first, with one leg of each matrix. As when it watches, healhost leaves out the runs
    /// of forks, those that passed when run again, and the jobs that it would not run.
    pub async fn past_failures(&self, name: &str, limit: usize) -> Result<Vec<PastFailure>> {
        let repo = self.watched_named(name)?;
        let default_branch = self
            .forge(repo)
            .repository(&repo.name)
            .await?
            .default_branch;
        let max_runs = limit.saturating_mul(RUNS_PER_CASE);
        let mut seen = BTreeSet::new();
        let mut found = Vec::new();
        for head in self.forge(repo).red_heads(&repo.name, max_runs).await? {
            let branch = Branch::new(&repo.name, &head.branch);
            let ci = self
                .forge(repo)
                .ci(&repo.name, &head.commit, branch)
                .await?;
            for failure in ci.failures {
                let Some((mut case, job)) = case_of(repo, &head, failure) else {
                    continue;
                };
                let check = case.job.as_deref().map(jobs::check_name);
                let check = check.or(case.check.as_deref()).map(str::to_owned);
                if !seen.insert((head.commit.clone(), case.workflow.clone(), check)) {
                    continue;
                }
                if let Some(job) = job {
                    match self.green_before(repo, &head, &default_branch, &job).await {
                        // A commit that was overwritten can be gone from the forge.
                        Err(Error::InvalidInput(why)) => {
                            let commit = short(&head.commit);
                            tracing::info!(target: ALWAYS, "notice: left out {commit}: {why}");
                            continue;
                        }
                        green => case.last_green = green?,
                    }
                }
                found.push(case);
                if found.len() == limit {
                    return Ok(found);
                }
            }
        }
        Ok(found)
    }

    /// Looks at the runs of the commit's own branch, and then at those of the default one.
    async fn green_before(
        &self,
        repo: &Repo,
        red: &RedHead,
        default_branch: &str,
        job: &CiJob,
    ) -> Result<Option<String>> {
        let source = self.forge(repo).source(&repo.name, Access::Read).await?;
        let mut branches = vec![&*red.branch, default_branch];
        branches.dedup();
        for branch in branches {
            let head = Head {
                branch: branch.to_owned(),
                commit: red.commit.clone(),
                ..Head::default()
            };
            if let Some(green) = self
                .last_green((repo, &source), &head, |it| it == job.name)
                .await?
            {
                return Ok(Some(green));
            }
        }
        Ok(None)
    }
}

/// The case, and its job unless a configured check stands for that.
fn case_of(repo: &Repo, head: &RedHead, failure: Failure) -> Option<(PastFailure, Option<CiJob>)> {
    let mut case = PastFailure {
        repo: repo.name.clone(),
        commit: head.commit.clone(),
        url: failure.url.clone(),
        ..PastFailure::default()
    };
    if let Some(check) = repo.check_for_job(&failure.name) {
        case.check = Some(check.name.clone());
        return Some((case, None));
    }
    let (job, CiRun { event, as_of, .. }) = jobs::runnable(repo, &failure)?;
    (case.job, case.workflow) = (Some(job.name.clone()), job.workflow.clone());
    (case.event, case.as_of) = (event, as_of);
    Some((case, Some(job)))
}
