//! A minimal Actions runner, which gives Gitea's jobs a result and a log and runs nothing.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::gitea::Gitea;
use crate::http::{self, items, text};
use crate::job::job_id;
use crate::{Conclusion, Job, Run, WORKFLOW_PATH};

/// The runner of one repository.
pub(crate) struct Runner {
    gitea: &'static Gitea,
    repo: String,
    identity: Value,
    /// Tasks come oldest first, so those of other commits wait here.
    unfinished: Vec<Value>,
}

impl Runner {
    pub(crate) fn register(gitea: &'static Gitea, repo: &str) -> Self {
        let path = format!("/repos/{repo}/actions/runners/registration-token");
        let token = &gitea.api.call("POST", &path, &Value::Null)["token"];
        let mut runner = Self {
            gitea,
            repo: repo.to_owned(),
            identity: Value::Null,
            unfinished: Vec::new(),
        };
        let request = json!({"name": "tests", "token": token, "labels": ["ubuntu-latest"]});
        runner.identity = runner.call("Register", &request)["runner"].take();
        runner
    }

    fn call(&self, method: &str, request: &Value) -> Value {
        let url = format!(
            "{}/api/actions/runner.v1.RunnerService/{method}",
            self.gitea.url
        );
        let (uuid, token) = (text(&self.identity["uuid"]), text(&self.identity["token"]));
        http::call(
            "POST",
            &url,
            &[("x-runner-uuid", &uuid), ("x-runner-token", &token)],
            request,
        )
    }

    pub(crate) fn run(&mut self, commit: &str, branch: &str, event: &str, jobs: &[Job]) -> Run {
        let mut id = 0;
        for job in jobs {
            let task = self.task(commit, branch, event, &job.name);
            id = text(&task["context"]["run_id"])
                .parse()
                .expect("a run's id");
            match job.conclusion {
                Some(conclusion) => self.finish(&task["id"], conclusion, &job.log),
                None => self.unfinished.push(task),
            }
        }
        let listed = self.gitea.api.list(
            &format!("/repos/{}/actions/runs/{id}/jobs", self.repo),
            "/jobs",
        );
        let id_of = |job: &Job| {
            let found = listed.iter().find(|listed| listed["name"] == job.name);
            found
                .and_then(|found| found["id"].as_u64())
                .expect("a job of that name")
        };
        Run {
            id,
            jobs: jobs.iter().map(id_of).collect(),
        }
    }

    fn task(&mut self, commit: &str, branch: &str, event: &str, job: &str) -> Value {
        let is_wanted = |task: &Value| {
            let context = &task["context"];
            (context["sha"] == commit && context["event_name"] == event)
                && (context["ref_name"] == branch || context["head_ref"] == branch)
                && context["job"] == job_id(job)
        };
        let deadline = Instant::now() + Duration::from_secs(30);
        loop {
            if let Some(index) = self.unfinished.iter().position(is_wanted) {
                return self.unfinished.remove(index);
            }
            assert!(
                Instant::now() < deadline,
                "Gitea has no unfinished job {job} for a {event} of {branch} at {commit}; the \
                 commit must hold `workflow(..)` in {WORKFLOW_PATH}, and each job runs once"
            );
            match self.call("FetchTask", &json!({}))["task"].take() {
                Value::Null => std::thread::sleep(Duration::from_millis(100)),
                task => self.unfinished.push(task),
            }
        }
    }

    fn finish(&self, task: &Value, conclusion: Conclusion, log: &str) {
        let row = |line| json!({"time": "2026-01-02T03:04:05Z", "content": line});
        // Gitea does not close a log that has no rows.
        let rows: Value = log
            .strip_suffix('\n')
            .unwrap_or(log)
            .split('\n')
            .map(row)
            .collect();
        let length = items(&rows).len();
        self.call(
            "UpdateLog",
            &json!({"taskId": task, "index": 0, "rows": rows, "noMore": true}),
        );
        let result = match conclusion {
            Conclusion::Success => "RESULT_SUCCESS",
            Conclusion::Failure | Conclusion::TimedOut => "RESULT_FAILURE",
            Conclusion::Cancelled => "RESULT_CANCELLED",
            Conclusion::Skipped => "RESULT_SKIPPED",
        };
        let steps = json!([{"id": 0, "result": result, "logIndex": 0, "logLength": length}]);
        let state = json!({"id": task, "result": result, "steps": steps, "stoppedAt": "2026-01-02T03:04:05Z"});
        self.call("UpdateTask", &json!({"state": state}));
    }
}
