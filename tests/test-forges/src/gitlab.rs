//! The controls that only the GitLab test server has, and CI as a test plays it there.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::accounts::BOT;
use crate::http::text;
use crate::{Conclusion, Forge, Job, Report, Run, TestServer, User, tools};

/// Dropping it fails the test if a request had a route or a parameter that the server lacks.
pub struct GitLab(TestServer);

impl std::ops::Deref for GitLab {
    type Target = TestServer;

    fn deref(&self) -> &TestServer {
        &self.0
    }
}

impl GitLab {
    pub(crate) fn start() -> Self {
        Self(TestServer::start("gitlab_server", &[]))
    }

    /// `source` is GitLab's word, or else `merged_result` or `merge_train`. A fork's merge request
    /// has its plain pipelines in the fork.
    ///
    /// `jobs` is a list. Each has a `name` and a `status`, and may have `log`, `tags`,
    /// `allow_failure` and `failure_reason`. A trigger job has the jobs of its `child`, and the
    /// `project` that runs them if that is another.
    pub fn pipeline(
        &self,
        repo: &str,
        commit: &str,
        branch: &str,
        source: &str,
        jobs: Value,
    ) -> Run {
        let pipeline = json!({"repo": repo, "commit": commit, "branch": branch, "source": source, "jobs": jobs});
        serde_json::from_value(self.control("pipeline", pipeline)).expect("a pipeline")
    }

    pub(crate) fn run(
        &self,
        repo: &str,
        commit: &str,
        branch: &str,
        event: &str,
        jobs: &[Job],
    ) -> Run {
        let source = match event {
            "pull_request" => "merge_request_event",
            "workflow_dispatch" => "web",
            other => other,
        };
        self.pipeline(repo, commit, branch, source, jobs.iter().map(job).collect())
    }

    pub(crate) fn rerun(&self, run: &Run, jobs: &[Job]) -> Run {
        let jobs: Value = jobs.iter().map(job).collect();
        let tried = self.control("add_jobs", json!({"id": run.id, "jobs": jobs}));
        serde_json::from_value(tried).expect("a pipeline")
    }

    /// Overwrites fields of a project.
    pub fn configure(&self, repo: &str, settings: Value) {
        self.control("configure", json!({"repo": repo, "settings": settings}));
    }

    /// Adds to the `variables`, `runners`, `protected_branches`, `push_rule` or `deployments` of a
    /// project or a group.
    pub fn add(&self, owner: &str, kind: &str, item: Value) {
        self.control("add", json!({"owner": owner, "kind": kind, "item": item}));
    }

    /// Sets healhost's `role`, its `roles` by project, or its token's `scopes` or `expires_at`. At
    /// first it is a Developer everywhere, with the scope `api`.
    pub fn set_bot(&self, fields: Value) {
        self.control("set_bot", json!({"fields": fields}));
    }

    /// Sets a person's `roles` by project, `membership_ends`, `is_external` or `is_bot`.
    pub fn set_user(&self, user: &User, fields: Value) {
        self.control("set_user", json!({"login": user.login, "fields": fields}));
    }

    /// The most items on a page, whatever is asked for.
    pub fn set_page_size(&self, size: usize) {
        self.control("set_page_size", json!({"size": size}));
    }

    /// The quick actions that any text has set off so far.
    pub fn quick_actions(&self) -> Vec<String> {
        serde_json::from_value(self.control("quick_actions", json!({}))).expect("names")
    }

    /// The real `glab`, as a person. It is told of no other server, and sends no telemetry.
    pub fn glab(&self, home: &Path) -> Command {
        let mut glab = tools::isolated(tools::installed("glab/bin/glab"));
        glab.current_dir(home).env("HOME", home).envs([
            ("GITLAB_HOST", &*self.greeting.url),
            (
                "GITLAB_API_HOST",
                self.greeting.url.trim_start_matches("http://"),
            ),
            ("GITLAB_TOKEN", &self.greeting.person),
            ("API_PROTOCOL", "http"),
            ("GLAB_CHECK_UPDATE", "false"),
            ("GLAB_SEND_TELEMETRY", "false"),
            ("GLAB_NO_PROMPT", "true"),
        ]);
        glab
    }

    /// What `script` prints. It has `project`, an object of the real python-gitlab, as a person.
    pub fn python_gitlab(&self, repo: &str, script: &str) -> String {
        let start = "import gitlab, sys\n\
                     project = gitlab.Gitlab(sys.argv[1], sys.argv[2]).projects.get(sys.argv[3])";
        let mut python = tools::isolated(tools::python());
        python.args(["-c", &format!("{start}\n{script}")]);
        tools::output(python.args([&self.greeting.url, &self.greeting.person, repo]))
    }
}

fn job(job: &Job) -> Value {
    let (status, reason) = match job.conclusion {
        None => ("running", ""),
        Some(Conclusion::Success) => ("success", ""),
        Some(Conclusion::Failure) => ("failed", "script_failure"),
        Some(Conclusion::TimedOut) => ("failed", "job_execution_timeout"),
        Some(Conclusion::Cancelled) => ("canceled", ""),
        Some(Conclusion::Skipped) => ("skipped", ""),
    };
    json!({"name": job.name, "status": status, "failure_reason": reason, "log": job.log})
}

/// A project's path in the API.
pub(crate) fn project(repo: &str) -> String {
    format!("/projects/{}", repo.replace('/', "%2F"))
}

impl Forge {
    pub(crate) fn gitlab_status(&self, repo: &str, commit: &str, mut status: Value) {
        if status["state"] == "failure" || status["state"] == "error" {
            status["state"] = "failed".into();
        }
        let path = format!("{}/statuses/{commit}", project(repo));
        self.api.call("POST", &path, &status);
    }

    /// healhost's statuses, and then its comments, whose state is `comment`.
    pub(crate) fn gitlab_reports(&self, repo: &str, commit: &str) -> Vec<Report> {
        let path = format!("{}/repository/commits/{commit}", project(repo));
        let mut all = self.api.list(&format!("{path}/statuses?all=true"), "");
        all.extend(self.api.list(&format!("{path}/comments"), ""));
        all.retain(|item| item["author"]["username"] == BOT);
        let report = |item: &Value| Report {
            is_check_run: false,
            name: item["name"].as_str().unwrap_or("healhost").to_owned(),
            state: item["status"].as_str().unwrap_or("comment").to_owned(),
            text: text(&item["description"]) + &text(&item["note"]),
        };
        all.iter().map(report).collect()
    }
}
