//! What CI says of one commit: the forge's own jobs, and the statuses of any other CI.

use super::api::Call;
use super::pages::Page;
use super::runs::{Job, Run};
use super::{CONTEXT, Forge, Result, names};
use healhost_base::text::one_line;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const MAX_STATUSES: usize = 1000;
const MAX_TEXT: usize = 300;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Ci {
    pub failures: Vec<Failure>,
    /// The names of successful jobs and statuses. One may have failed too, for another event.
    pub passed: Vec<String>,
    pub is_pending: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Failure {
    pub name: String,
    pub url: Option<String>,
    /// Absent for a commit status.
    pub job: Option<u64>,
    pub description: String,
    /// Whether the job checked out the commit's merge with its base, and not the commit.
    pub is_of_merge: bool,
}

#[derive(Serialize, Deserialize)]
struct Statuses {
    total_count: Option<usize>,
    statuses: Option<Vec<RawStatus>>,
}

#[derive(Serialize, Deserialize)]
struct RawStatus {
    id: u64,
    context: String,
    #[serde(alias = "status")]
    state: String,
    description: Option<String>,
    target_url: Option<String>,
}

impl Page for Statuses {
    type Item = RawStatus;
    fn open(self) -> (Vec<RawStatus>, Option<usize>) {
        (self.statuses.unwrap_or_default(), self.total_count)
    }
}

impl Forge {
    /// Runs of the same commit on another branch than `branch` do not count.
    pub async fn ci(&self, repo: &str, commit: &str, branch: &str) -> Result<Ci> {
        self.ci_from(repo, commit, (repo, branch)).await
    }

    /// As [`Forge::ci`], for a `head` that is a branch of this repository or of a fork.
    pub async fn ci_from(&self, repo: &str, commit: &str, head: (&str, &str)) -> Result<Ci> {
        let commit = names::commit(commit)?;
        // Statuses come first, so that each one that Gitea mirrors has its run in the list.
        let statuses = self.statuses(repo, commit).await?;
        let runs = self.runs(repo, commit).await?;
        let mut ci = Ci::default();
        for run in self.latest(repo, head, &runs).await? {
            if run.status.as_deref() != Some("completed") {
                ci.is_pending = true;
            } else if run.conclusion.as_deref() != Some("skipped") {
                // Gitea checks out a pull request's head.
                let is_of_merge = run.is_of_pull() && !self.is_gitea();
                for job in self.jobs(repo, run).await? {
                    ci.add_job(job, is_red(&run.conclusion), is_of_merge);
                }
            }
        }
        for status in statuses {
            let is_mirrored = self.is_gitea() && runs.iter().any(|run| status.mirrors(run));
            if !is_mirrored && !status.context.eq_ignore_ascii_case(CONTEXT) {
                ci.add_status(status);
            }
        }
        ci.passed.sort();
        ci.passed.dedup();
        Ok(ci)
    }

    /// The latest for each context.
    async fn statuses(&self, repo: &str, commit: &str) -> Result<Vec<RawStatus>> {
        if self.is_granted(repo, "statuses", "read").await? == Some(false) {
            return Ok(Vec::new());
        }
        let action = format!("list the statuses of {commit}");
        let call = Call::get(repo, &format!("/commits/{commit}/status"), action)?;
        let mut all = self.list::<Statuses>(&call, MAX_STATUSES).await?;
        all.sort_by_key(|status| status.id);
        let by_context = all
            .into_iter()
            .map(|status| (status.context.clone(), status));
        Ok(by_context
            .collect::<BTreeMap<_, _>>()
            .into_values()
            .collect())
    }
}

impl Ci {
    /// A job that is allowed to fail leaves its run green.
    fn add_job(&mut self, job: Job, is_run_red: bool, is_of_merge: bool) {
        let name = one_line(&job.name, MAX_TEXT);
        if job.conclusion.as_deref() == Some("success") {
            self.passed.push(name);
        } else if is_run_red && is_red(&job.conclusion) {
            let what = match job.conclusion.as_deref() {
                Some("timed_out") => "timed out",
                _ => "failed",
            };
            let description = match job.steps.iter().flatten().find(|s| is_red(&s.conclusion)) {
                Some(step) => format!("{what} at the step {}", step.name),
                None => what.to_owned(),
            };
            self.failures.push(Failure {
                name,
                url: names::link(job.html_url),
                job: Some(job.id),
                description: one_line(&description, MAX_TEXT),
                is_of_merge,
            });
        }
    }

    fn add_status(&mut self, status: RawStatus) {
        let name = one_line(&status.context, MAX_TEXT);
        match &*status.state {
            "success" => self.passed.push(name),
            "pending" => self.is_pending = true,
            "failure" | "error" => self.failures.push(Failure {
                name,
                url: names::link(status.target_url),
                job: None,
                description: one_line(&status.description.unwrap_or_default(), MAX_TEXT),
                is_of_merge: false,
            }),
            _ => {}
        }
    }
}

impl RawStatus {
    /// Gitea's status for a job links to that job, by a path alone or by a whole URL.
    fn mirrors(&self, run: &Run) -> bool {
        let page = run.html_url.as_deref().and_then(names::split_origin);
        let target = self.target_url.as_deref();
        page.zip(target).is_some_and(|((origin, path), target)| {
            let rest = target
                .strip_prefix(origin)
                .unwrap_or(target)
                .strip_prefix(path);
            rest.is_some_and(|rest| rest.starts_with("/jobs/"))
        })
    }
}

fn is_red(conclusion: &Option<String>) -> bool {
    matches!(conclusion.as_deref(), Some("failure" | "timed_out"))
}
