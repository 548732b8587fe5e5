//! The workflow runs that speak for a commit, and their jobs.

use super::api::Call;
use super::pages::Page;
use super::{Forge, RepoName, Result};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// GitHub gives no more for a filter.
const MAX_RUNS: usize = 1000;
const MAX_JOBS: usize = 1000;

#[derive(Serialize, Deserialize)]
struct Runs {
    total_count: Option<usize>,
    workflow_runs: Option<Vec<Run>>,
}

#[derive(Serialize, Deserialize)]
pub struct Run {
    id: u64,
    run_attempt: Option<u64>,
    workflow_id: Option<u64>,
    /// On Gitea, the workflow's file, `@` and the ref.
    path: Option<String>,
    event: String,
    head_sha: String,
    head_branch: Option<String>,
    head_repository: Option<RepoName>,
    started_at: Option<String>,
    completed_at: Option<String>,
    pub status: Option<String>,
    pub conclusion: Option<String>,
    pub html_url: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Jobs {
    total_count: Option<usize>,
    jobs: Option<Vec<Job>>,
}

#[derive(Serialize, Deserialize)]
pub struct Job {
    pub id: u64,
    pub name: String,
    pub conclusion: Option<String>,
    pub html_url: Option<String>,
    pub steps: Option<Vec<Step>>,
}

#[derive(Serialize, Deserialize)]
pub struct Step {
    pub name: String,
    pub conclusion: Option<String>,
}

impl Page for Runs {
    type Item = Run;
    fn open(self) -> (Vec<Run>, Option<usize>) {
        (self.workflow_runs.unwrap_or_default(), self.total_count)
    }
}

impl Page for Jobs {
    type Item = Job;
    fn open(self) -> (Vec<Job>, Option<usize>) {
        (self.jobs.unwrap_or_default(), self.total_count)
    }
}

impl Run {
    /// Gitea has an event for each thing that happens to a pull request.
    pub fn is_of_pull(&self) -> bool {
        self.event.starts_with("pull_request")
    }

    fn file_and_ref(&self) -> (&str, &str) {
        let path = self.path.as_deref().unwrap_or_default();
        path.split_once("@refs/").unwrap_or((path, ""))
    }
}

impl Forge {
    /// Every run that names the commit.
    pub(super) async fn runs(&self, repo: &str, commit: &str) -> Result<Vec<Run>> {
        let mut path = format!("/actions/runs?head_sha={commit}");
        if !self.is_gitea() {
            // They would change the ETag whenever a base moves.
            path += "&exclude_pull_requests=true";
        }
        let call = Call::get(repo, &path, format!("list the runs of {commit}"))?;
        let mut runs = match self.list::<Runs>(&call, MAX_RUNS).await {
            // Actions is switched off.
            Err(problem) if problem.status == Some(404) => Vec::new(),
            runs => runs?,
        };
        runs.retain(|run| run.head_sha.eq_ignore_ascii_case(commit));
        Ok(runs)
    }

    /// Of those that ran the branch's own commit, the last for each workflow and event.
    pub(super) async fn latest<'a>(
        &self,
        repo: &str,
        head: (&str, &str),
        runs: &'a [Run],
    ) -> Result<Vec<&'a Run>> {
        let mut runs: Vec<_> = runs.iter().collect();
        runs.sort_by_key(|run| (run.id, run.run_attempt));
        let mut latest = BTreeMap::new();
        for run in runs {
            if self.is_of_branch(repo, head, run).await? {
                let event = match self.is_gitea() && run.is_of_pull() {
                    true => "pull_request",
                    false => &run.event,
                };
                latest.insert((run.workflow_id, run.file_and_ref().0, event), run);
            }
        }
        Ok(latest.into_values().collect())
    }

    async fn is_of_branch(&self, repo: &str, head: (&str, &str), run: &Run) -> Result<bool> {
        let (owner, branch) = head;
        let is_named = run.head_branch.as_deref() == Some(branch);
        if matches!(&*run.event, "pull_request_target" | "workflow_run") {
            return Ok(false);
        } else if !self.is_gitea() {
            let theirs = run.head_repository.as_ref();
            return Ok(
                is_named && theirs.is_some_and(|it| it.full_name.eq_ignore_ascii_case(owner))
            );
        }
        // Gitea names neither the branch nor the repository of a pull request's run.
        let number = run.file_and_ref().1.strip_prefix("pull/");
        let Some(number) = number.and_then(|rest| rest.split('/').next()?.parse::<u64>().ok())
        else {
            return Ok(is_named);
        };
        let key = format!("whether run {} of {repo} {number} is of {head:?}", run.id);
        if let Some(known) = self.cache.load(&key) {
            return Ok(known);
        }
        let is_ours = self.comes_from(repo, number, head).await?;
        self.remember(&key, &is_ours);
        Ok(is_ours)
    }

    /// The jobs of a finished run's last attempt.
    pub(super) async fn jobs(&self, repo: &str, run: &Run) -> Result<Vec<Job>> {
        let (id, attempt) = (run.id, run.run_attempt.unwrap_or(1));
        let action = format!("list the jobs of run {id}");
        if !self.is_gitea() {
            let call = Call::get(
                repo,
                &format!("/actions/runs/{id}/attempts/{attempt}/jobs"),
                action,
            )?;
            return Ok(self.list::<Jobs>(&call, MAX_JOBS).await?);
        }
        // Gitea has no ETags, but jobs change only with a rerun, which changes the run too.
        let state = (
            &run.head_sha,
            &run.started_at,
            &run.completed_at,
            &run.conclusion,
        );
        let key = format!("jobs of {repo} {id} {state:?}");
        if let Some(jobs) = self.cache.load(&key) {
            return Ok(jobs);
        }
        let call = Call::get(repo, &format!("/actions/runs/{id}/jobs"), action)?;
        let mut jobs = self.list::<Jobs>(&call, MAX_JOBS).await?;
        // Gitea gives every step the conclusion of its job.
        jobs.iter_mut().for_each(|job| job.steps = None);
        // A rerun may have begun since the run was read.
        if jobs.iter().all(|job| job.conclusion.is_some()) {
            self.remember(&key, &jobs);
        }
        Ok(jobs)
    }
}
