//! A backend with no VM, which answers each job with the next reply of a script.

use crate::heal::job::{self, Backend, Changes, Job, JobError, JobResult, Output, Runner};
use crate::heal::prepare::{Layer, Position};
use crate::heal::{Input, Request, Step};
use async_trait::async_trait;
use healhost_base::Result;
use healhost_domain::verdict::{Purpose, Run};
use healhost_gate::layer::Reads;
use healhost_jobs::ci::Report;
use healhost_ledger::{Ledger, VmRecord};
use healhost_protocol::Exit;
use healhost_sandbox::Manifest;
use serde::{Serialize, de::DeserializeOwned};
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};

pub const HEAL: &str = "heal";

#[derive(Clone, Copy, Debug)]
pub enum Reply {
    /// The check exits with this status and output.
    Check(i32, &'static str),
    /// The same, after 10 s.
    Slow(i32, &'static str),
    /// The fixer writes this to that path.
    Edit(&'static str, &'static str),
    /// The same, by the tool in the first row of its table.
    Tool(&'static str, &'static str),
    /// The fixer leaves all these files changed.
    Edits(&'static [(&'static str, &'static str)]),
    NoEdit,
    /// The guest does not get to the job's commit.
    NoCheckout,
}

pub struct Script<'a> {
    pub ledger: &'a Ledger,
    pub at_once: usize,
    pub running: Cell<usize>,
    pub most_running: Cell<usize>,
    pub replies: RefCell<VecDeque<Reply>>,
    /// Each job so far, as a remote worker would have been sent it.
    pub jobs: RefCell<Vec<serde_json::Value>>,
}

impl Script<'_> {
    /// Returns the name of the job's VM, and the reply.
    fn take<T: Serialize + DeserializeOwned>(&self, job: &Job<T>) -> (String, Reply) {
        let mut jobs = self.jobs.borrow_mut();
        jobs.push(serde_json::to_value(through_json(job)).unwrap());
        let vm = VmRecord {
            id: format!("{HEAL}-{}", jobs.len()),
            role: "verify".into(),
            vmm: "none".into(),
            worker: None,
            start: "restore".into(),
            ready_ms: 0,
            started_at: None,
            ended_at: None,
        };
        self.ledger.add_vm(HEAL, &vm).unwrap();
        let reply = self.replies.borrow_mut().pop_front();
        (vm.id, reply.expect("a job beyond the script's end"))
    }
}

#[async_trait(?Send)]
impl Backend for Script<'_> {
    async fn provide_image(&self, _: &str) -> Result<()> {
        Ok(())
    }

    async fn open_layer<'a>(
        &'a self,
        request: &'a Request,
        input: &'a Input,
        _: job::Wanted,
    ) -> Step<(Layer, Box<dyn Runner + 'a>)> {
        let layer = Layer {
            recorded: None,
            baseline: "baseline".into(),
            edition: None,
            image: Manifest {
                format: 1,
                name: request.image.clone(),
                built_at: 0,
                env: BTreeMap::new(),
                artefacts: BTreeMap::new(),
            },
            vmm: "none",
            fixer_command: Vec::new(),
            position: Position::of(input).await?,
            built_at: 0,
            is_new: true,
            is_behind: false,
            footprints: Vec::new(),
        };
        Ok((layer, Box::new(self) as Box<dyn Runner>))
    }
}

#[async_trait(?Send)]
impl Runner for &Script<'_> {
    async fn measure(
        &self,
        job: &Job<job::Measure>,
        output: Output<'_>,
    ) -> JobResult<job::Measurement> {
        let (vm, run) = match self.take(job) {
            (vm, Reply::Check(code, text)) => (vm, run(Purpose::Check, code, text)),
            (vm, Reply::Slow(code, text)) => (
                vm,
                Run {
                    duration_ms: 10_000,
                    ..run(Purpose::Check, code, text)
                },
            ),
            (_, Reply::NoCheckout) => {
                return Err(JobError::Checkout(run(Purpose::Checkout, 128, "")));
            }
            (vm, reply) => panic!("{vm} runs the check, but the script has {reply:?}"),
        };
        // Any job that is to run beside this one starts now.
        self.running.update(|count| count + 1);
        self.most_running
            .update(|most| most.max(self.running.get()));
        tokio::task::yield_now().await;
        self.running.update(|count| count - 1);
        output(run.output.as_bytes());
        through_json(&Ok(job::Measurement {
            vm,
            worker: None,
            run,
            reports: Vec::new(),
            files: Vec::new(),
            created: Ok(Vec::new()),
            private_bytes: 0,
            laps: Vec::new(),
        }))
    }

    async fn trace(&self, _: &Job<job::Trace>) -> JobResult<Vec<(Run, Option<Reads>)>> {
        unreachable!("no layer here has a setup command to repeat")
    }

    async fn fix(
        &self,
        job: &Job<job::Fix>,
        _: &Request,
        _: &Input,
        _: Output<'_>,
    ) -> JobResult<job::FixerRun> {
        let (vm, reply) = self.take(job);
        let changes = match reply {
            Reply::Edit(path, content) | Reply::Tool(path, content) => listed(&[(path, content)]),
            Reply::Edits(files) => listed(files),
            Reply::NoEdit => Changes::None,
            _ => panic!("{vm} runs a fixer, but the script has {reply:?}"),
        };
        let report = br#"{"mended": [0], "failed": []}"#.to_vec();
        let fixed = !matches!(changes, Changes::None);
        let code = i32::from(!fixed);
        let reversal = serde_json::json!({"fixed": fixed, "summary": "reversed", "probes": 1});
        let is_revert = job.task.command.argv[0] == "revert";
        through_json(&Ok(job::FixerRun {
            run: run(Purpose::Fixer, code, ""),
            result: matches!(reply, Reply::Tool(..))
                .then_some(report)
                .or(is_revert.then(|| reversal.to_string().into())),
            model_failure: None,
            changes: Ok(changes),
        }))
    }

    async fn record(&self, _: &job::Record, _: &Request, _: &Input) -> Step<(Report, String)> {
        unreachable!("no check here is a CI job")
    }

    async fn refresh(
        &self,
        _: &Job<job::Fix>,
        _: &str,
        _: &Request,
        _: &Input,
        _: Output<'_>,
    ) -> Step<job::FixerRun> {
        unreachable!("no check here is a CI job")
    }

    fn jobs_at_once(&self) -> usize {
        self.at_once
    }

    fn digests(&self) -> Result<BTreeMap<String, String>> {
        Ok(BTreeMap::new())
    }
}

fn listed(files: &[(&str, &str)]) -> Changes {
    let id = "1".repeat(40);
    let entries = (files.iter()).map(|(path, _)| format!(":100644 100644 {id} {id} M\0{path}\0"));
    let blobs =
        (files.iter()).map(|(_, content)| format!("{id} blob {}\n{content}\n", content.len()));
    Changes::Listed(
        String::from_iter(entries).into(),
        String::from_iter(blobs).into(),
    )
}

fn run(purpose: Purpose, code: i32, output: &str) -> Run {
    Run {
        purpose,
        exit: Exit {
            code: Some(code),
            limit: None,
        },
        timeout_secs: 60,
        duration_ms: 1,
        output: output.to_owned(),
    }
}

/// Every job and result is encoded and decoded, so the rules can rely on nothing but its data.
fn through_json<T: Serialize + DeserializeOwned>(value: &T) -> T {
    serde_json::from_slice(&serde_json::to_vec(value).unwrap()).unwrap()
}
