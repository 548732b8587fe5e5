//! A running VM: its row in the ledger, its log, its servers, and commands in its checkout.

use super::VmHost;
use super::hooks::Installed;
use super::log::Log;
use crate::capacity::Place;
use crate::heal::Request;
use crate::heal::job::{Command, EXCHANGE, Environment, Files, Output, Role};
use healhost_base::{Context, Error, Result};
use healhost_ci_logs::excerpt::Excerpt;
use healhost_context::Entry;
use healhost_domain::verdict::{Purpose, Run};
use healhost_gate::layer::Reads;
use healhost_git::mirror::{self, Server, lfs::Cache};
use healhost_jobs::context::URL_VARIABLE;
use healhost_ledger::{VmRecord, layout::vm_log};
use healhost_model_proxy::{FailureCause, Proxy};
use healhost_protocol::layout::GATEWAY;
use healhost_protocol::{Exec, Exit, Limits};
use healhost_sandbox::{Sandbox, Stopwatch, Stream, Vm};
use healhost_secrets::scrub;
use std::io::Write;
use std::sync::Arc;
use std::time::Instant;

/// The most output that is read from a command of healhost's own that has little to say.
pub const MAX_SHORT_OUTPUT: u64 = 64 << 10;
const MAX_TRACE: u64 = 16 << 20;
/// How much of one command's output is kept.
const EXCERPT_BYTES: usize = 1 << 20;

pub struct Workspace<'a> {
    host: &'a VmHost<'a>,
    pub vm: Vm,
    pub env: Environment,
    /// The phases of its work, from the request for the VM.
    pub stopwatch: Stopwatch,
    /// Its share of the host, unless its caller holds that.
    pub place: Option<Place<'a>>,
    /// Present until a command of the repository's has run.
    pub hooks: Option<Installed>,
    log: Log,
    mirror: Option<Server>,
    proxy: Option<Proxy>,
    context: Option<healhost_context::Server>,
    is_closed: bool,
}

impl VmHost<'_> {
    /// Records queries as they are made, so that a crash loses none. It ends only for a fault.
    async fn follow_queries(&self, vm: &str, server: Option<&healhost_context::Server>) -> Error {
        let Some(server) = server else {
            return std::future::pending().await;
        };
        loop {
            if let Err(fault) = self.note_queries(vm, server.take_new().await) {
                return fault;
            }
        }
    }

    fn note_queries(&self, vm: &str, entries: Vec<Entry>) -> Result<()> {
        entries.iter().try_for_each(|entry| match entry {
            Entry::Refusal(request) => self.note_refusal(vm, "context proxy", request),
            Entry::Call(call) => {
                let detail = serde_json::to_string(call).context("encode a context query")?;
                self.note("context", &detail)
            }
        })
    }

    fn note_refusal(&self, vm: &str, server: &str, request: &str) -> Result<()> {
        let detail = format!("the {server} refused {} from {vm}", scrub(request, &[]));
        self.note("refused", &detail)
    }
}

impl<'a> Workspace<'a> {
    pub fn new(
        host: &'a VmHost<'a>,
        sandbox: &Sandbox,
        vm: Vm,
        role: Role,
        env: &Environment,
    ) -> Result<Self> {
        let (role, start) = match role {
            Role::Prepare => ("prepare", "boot"),
            Role::Reproduce => ("reproduce", "restore"),
            Role::Fix => ("fix", "restore"),
            Role::Verify => ("verify", "restore"),
        };
        tracing::debug!(vm = vm.id(), role, start, "a VM is ready");
        let started_at = jiff::Timestamp::now() - vm.start_times().elapsed();
        let record = VmRecord {
            id: vm.id().to_owned(),
            role: role.to_owned(),
            vmm: sandbox.driver().vmm().name().to_owned(),
            worker: sandbox.worker().map(str::to_owned),
            start: start.to_owned(),
            ready_ms: vm.ready_after().as_millis().try_into().unwrap_or(i64::MAX),
            started_at: Some(format!("{started_at:.3}")),
            ended_at: None,
        };
        host.state.ledger.add_vm(host.heal, &record)?;
        let log = vm_log(host.heal, vm.id(), role);
        Ok(Self {
            host,
            vm,
            env: env.clone(),
            stopwatch: Stopwatch::start(),
            place: None,
            hooks: None,
            log: Log::create(&host.state.store.root().join(log))?,
            mirror: None,
            proxy: None,
            context: None,
            is_closed: false,
        })
    }

    /// Lets the VM reach the heal's mirror.
    pub fn open_mirror(&mut self, served: &[Arc<Cache>]) -> Result<()> {
        self.mirror = Some(Server::start(self.vm.open_port(mirror::PORT)?, served));
        let variables = &mut self.env.variables;
        variables.insert("HEALHOST_GIT_URL".into(), mirror::url(0));
        Ok(())
    }

    /// Lets the VM call the model, with a token that is made now and is good nowhere else, and ask
    /// for the operator's queries.
    pub fn open_proxies(&mut self, request: &Request) -> Result<()> {
        let variables = &mut self.env.variables;
        if let Some(model) = request.remedy.model() {
            let listener = self.vm.open_port(healhost_model_proxy::PORT)?;
            let root = self.host.state.store.root();
            let backend = model.backend.clone();
            let proxy = Proxy::start(listener, backend, root, self.host.heal, model.allowance)?;
            variables.extend(proxy.env());
            self.proxy = Some(proxy);
        }
        if let Some(queries) = request.queries.clone() {
            let listener = self.vm.open_port(healhost_context::PORT)?;
            let server = healhost_context::Server::start(listener, queries, &request.secrets());
            self.context = Some(server);
            let command = self.host.vms.sandbox.fixer_command().join(" ") + " context";
            variables.insert(healhost_context::COMMAND_VARIABLE.into(), command);
            let url = format!("http://{GATEWAY}:{}", healhost_context::PORT);
            variables.insert(URL_VARIABLE.into(), url);
        }
        Ok(())
    }

    /// Ends the token and the queries. Returns why the model stopped answering, if it did.
    pub fn close_proxies(&mut self) -> Result<Option<FailureCause>> {
        let report = self.proxy.take().map(|proxy| proxy.report());
        let asked = self.context.take().map(healhost_context::Server::close);
        self.host
            .note_queries(self.vm.id(), asked.unwrap_or_default())?;
        let Some(report) = report else {
            return Ok(None);
        };
        self.note_refusals("model proxy", report.refused)?;
        Ok(report.cause)
    }

    pub async fn run(&mut self, command: &Command) -> Result<Run> {
        self.run_watching(command, &mut |_| {}).await
    }

    /// Runs commands until one fails, and returns that one's run.
    pub async fn run_all(&mut self, commands: &[Command]) -> Result<Option<Run>> {
        for command in commands {
            let run = self.run(command).await?;
            if !run.passed() {
                return Ok(Some(run));
            }
        }
        Ok(None)
    }

    /// Runs a command, logs it, and shows `watch` its output as it comes.
    pub async fn run_watching(&mut self, command: &Command, watch: Output<'_>) -> Result<Run> {
        let exec = self.exec(command, true, self.env.output_bytes);
        self.log.keep(&format!("$ {}\n", script(command)))?;
        let mut excerpt = Excerpt::new(EXCERPT_BYTES);
        let began = Instant::now();
        let mut keep = |_, bytes: &[u8]| {
            excerpt.push(bytes);
            self.log.show(bytes);
            watch(bytes);
        };
        let vm = self.vm.id().to_owned();
        let exit = tokio::select! {
            exit = self.vm.run(exec, &mut keep) => exit,
            fault = self.host.follow_queries(&vm, self.context.as_ref()) => Err(fault),
        };
        let output = excerpt.into_text();
        self.log.keep(&output)?;
        let run = finished(command, exit?, began, output);
        self.log.keep(&format!("[{}]\n", run.describe()))?;
        Ok(run)
    }

    /// Runs a command under the guest's tracer. The reads are absent if it gave no usable report.
    pub async fn trace(&mut self, mut command: Command) -> Result<(Run, Option<Reads>)> {
        let mut tracer = self.host.vms.sandbox.fixer_command();
        tracer.extend(["trace".to_owned(), format!("{EXCHANGE}/reads")]);
        command.argv.splice(..0, tracer);
        let run = self.run(&command).await?;
        if !run.passed() {
            return Ok((run, None));
        }
        let report = self.file(EXCHANGE, "reads", MAX_TRACE).await?;
        let reads = report.and_then(|json| serde_json::from_slice(&json).ok());
        Ok((run, reads))
    }

    /// Runs a command of healhost's own, and returns at most `max_bytes` of its standard output.
    /// The run holds its standard error.
    pub async fn capture(&mut self, command: &Command, max_bytes: u64) -> Result<(Run, Vec<u8>)> {
        let mut stdout = Vec::new();
        let run = self.save_output(command, max_bytes, &mut stdout).await?;
        Ok((run, stdout))
    }

    /// As [`Workspace::capture`], for more than should be held in memory.
    pub async fn save_output(
        &mut self,
        command: &Command,
        max_bytes: u64,
        stdout: &mut (dyn Write + Send),
    ) -> Result<Run> {
        let exec = self.exec(command, false, max_bytes);
        let mut written = Ok(());
        let mut stderr = Excerpt::new(4096);
        let began = Instant::now();
        let mut keep = |stream, bytes: &[u8]| match stream {
            Stream::Stdout if written.is_ok() => written = stdout.write_all(bytes),
            Stream::Stdout => {}
            Stream::Stderr => stderr.push(bytes),
        };
        let exit = self.vm.run_own(exec, &mut keep).await?;
        written.context("keep a guest's output")?;
        Ok(finished(command, exit, began, stderr.into_text()))
    }

    /// A file's content, unless the guest declines to give it.
    pub async fn file(&mut self, dir: &str, name: &str, max_bytes: u64) -> Result<Option<Vec<u8>>> {
        match self.vm.get(&format!("{dir}/{name}"), max_bytes).await {
            Err(Error::Declined(_)) => Ok(None),
            content => content.map(Some),
        }
    }

    pub async fn put_all(&mut self, files: &Files) -> Result<()> {
        for (path, content) in files {
            self.vm.put(path, content).await?;
        }
        Ok(())
    }

    /// Starts a command that runs until the VM ends.
    pub async fn detach(&mut self, command: &Command) -> Result<()> {
        self.log.keep(&format!("$ {} &\n", script(command)))?;
        let exec = self.exec(command, true, 0);
        self.vm.detach(exec).await
    }

    /// Ends the VM, and records what it was refused.
    pub fn close(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.is_closed, true) {
            return Ok(());
        }
        // A sandbox service that has died took the VM with it, and the rest is still to record.
        let denied = self.vm.stop();
        self.close_proxies()?;
        self.host.state.ledger.end_vm(self.vm.id())?;
        let refused = self.mirror.take().map(|mirror| mirror.refused());
        self.note_refusals("mirror", refused.unwrap_or_default())?;
        self.host.state.ledger.add_denied(self.vm.id(), &denied?)
    }

    fn note_refusals(&self, server: &str, requests: Vec<String>) -> Result<()> {
        (requests.iter())
            .try_for_each(|request| self.host.note_refusal(self.vm.id(), server, request))
    }

    fn exec(&mut self, command: &Command, merge_output: bool, output_bytes: u64) -> Exec {
        if command.purpose != Purpose::Checkout {
            self.hooks = None;
        }
        Exec {
            argv: command.argv.clone(),
            env: self.env.variables.clone(),
            cwd: command.cwd.clone(),
            user: self.env.user,
            merge_output,
            limits: Limits {
                timeout_ms: command.timeout_secs * 1000,
                output_bytes,
                processes: self.env.processes,
            },
        }
    }
}

impl Drop for Workspace<'_> {
    fn drop(&mut self) {
        // The heal is ending for another reason, which a second fault should not hide.
        let _ = self.close();
    }
}

fn script(command: &Command) -> &str {
    command.argv.last().map_or("", |last| last)
}

fn finished(command: &Command, exit: Exit, began: Instant, output: String) -> Run {
    Run {
        purpose: command.purpose,
        exit,
        timeout_secs: command.timeout_secs,
        duration_ms: began.elapsed().as_millis().try_into().unwrap_or(u64::MAX),
        output,
    }
}
