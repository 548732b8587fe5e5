//! Plays CI: runs and statuses on commits. It also reads back healhost's own reports.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Forge;
use crate::forge::{BOT, Server};
use crate::http::text;
use crate::runner::Runner;

/// Where a repository keeps the text of [`workflow`].
pub const WORKFLOW_PATH: &str = ".github/workflows/ci.yml";

/// A workflow with these jobs, for pushes and pull requests. Gitea runs only what a commit holds.
pub fn workflow(jobs: &[&str]) -> String {
    let job = |name: &&str| {
        let (id, name) = (job_id(name), json!(name));
        format!(
            "  {id}:\n    name: {name}\n    runs-on: ubuntu-latest\n    steps:\n      - run: make\n"
        )
    };
    let jobs: String = jobs.iter().map(job).collect();
    format!("name: ci\non: [push, pull_request]\njobs:\n{jobs}")
}

pub(crate) fn job_id(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

#[derive(Clone, Copy, Debug, Serialize, PartialEq, Eq)]
#[serde(rename_all = "snake_case")]
pub enum Conclusion {
    Success,
    Failure,
    /// Gitea calls it a failure.
    TimedOut,
    Cancelled,
    Skipped,
}

#[derive(Clone, Debug, Serialize)]
pub struct Job {
    pub name: String,
    /// None while it runs.
    pub conclusion: Option<Conclusion>,
    /// The forge puts a time before each line.
    pub log: String,
}

impl Job {
    pub fn ended(name: &str, conclusion: Conclusion, log: &str) -> Self {
        Self {
            name: name.to_owned(),
            conclusion: Some(conclusion),
            log: log.to_owned(),
        }
    }

    pub fn failed(name: &str, log: &str) -> Self {
        Self::ended(name, Conclusion::Failure, log)
    }

    pub fn passed(name: &str) -> Self {
        Self::ended(name, Conclusion::Success, "ok")
    }

    pub fn running(name: &str) -> Self {
        Self {
            conclusion: None,
            ..Self::passed(name)
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct Run {
    pub id: u64,
    /// The ids of the jobs, in the order given.
    pub jobs: Vec<u64>,
}

/// A commit status or a check run of healhost's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    pub is_check_run: bool,
    /// A status's context, or a check run's name.
    pub name: String,
    /// A status's state, or a check run's conclusion.
    pub state: String,
    /// A status's description, or a check run's title and summary.
    pub text: String,
}

impl Forge {
    /// A run of the workflow `ci`, for the event `push` or `pull_request`.
    ///
    /// On Gitea this carries out the run that the event started: the commit must hold a
    /// [`workflow`] of just these jobs, and each can end only once.
    pub fn run(&self, repo: &str, commit: &str, branch: &str, event: &str, jobs: &[Job]) -> Run {
        let Server::Gitea { server, runners } = &self.server else {
            return self.run_workflow(repo, "ci", commit, branch, event, jobs);
        };
        let mut runners = runners.lock().expect("no earlier panic");
        let runner = runners
            .entry(repo.to_owned())
            .or_insert_with(|| Runner::register(server, repo));
        runner.run(commit, branch, event, jobs)
    }

    /// A run of any workflow, for any event. GitHub only.
    pub fn run_workflow(
        &self,
        repo: &str,
        workflow: &str,
        commit: &str,
        branch: &str,
        event: &str,
        jobs: &[Job],
    ) -> Run {
        let run = json!({
            "repo": repo, "workflow": workflow, "commit": commit, "branch": branch,
            "event": event, "jobs": jobs,
        });
        serde_json::from_value(self.github().control("run", run)).expect("a run")
    }

    /// The next attempt of a run. GitHub only: Gitea's API cannot start one.
    pub fn rerun(&self, repo: &str, run: &Run, jobs: &[Job]) -> Run {
        let attempt = json!({"repo": repo, "id": run.id, "jobs": jobs});
        serde_json::from_value(self.github().control("rerun", attempt)).expect("a run")
    }

    /// A commit status from another CI: `pending`, `success`, `failure` or `error`.
    pub fn status(&self, repo: &str, commit: &str, context: &str, state: &str) {
        let status = json!({"context": context, "state": state, "description": format!("{context}: {state}")});
        self.api
            .call("POST", &format!("/repos/{repo}/statuses/{commit}"), &status);
    }

    /// All that healhost has reported on a commit, repeats included: statuses, then check runs,
    /// each oldest first.
    pub fn reports(&self, repo: &str, commit: &str) -> Vec<Report> {
        let list = |path: &str, at: &str| {
            let mut all = self
                .api
                .list(&format!("/repos/{repo}/commits/{commit}/{path}"), at);
            all.sort_by_key(|item| item["id"].as_u64());
            all.into_iter()
        };
        let is_ours = |status: &Value| {
            [BOT, "healhost[bot]"]
                .iter()
                .any(|login| status["creator"]["login"] == *login)
        };
        let statuses = list("statuses", "").filter(is_ours).map(|status| Report {
            is_check_run: false,
            name: text(&status["context"]),
            state: text(&status[if self.is_github() { "state" } else { "status" }]),
            text: text(&status["description"]),
        });
        let check_runs = self
            .is_github()
            .then(|| list("check-runs?filter=all", "/check_runs"));
        let check_runs = check_runs
            .into_iter()
            .flatten()
            .filter(|run| run["app"]["slug"] == "healhost");
        let check_runs = check_runs.map(|run| Report {
            is_check_run: true,
            name: text(&run["name"]),
            state: text(&run["conclusion"]),
            text: format!(
                "{}\n{}",
                text(&run["output"]["title"]),
                text(&run["output"]["summary"])
            ),
        });
        statuses.chain(check_runs).collect()
    }
}
