//! A heal's VM: its row in the ledger, its log, and commands in its checkout.

use super::{Heal, Prepared};
use crate::fixer::Model;
use healhost_base::text::Excerpt;
use healhost_base::{Context, Error, Result, Stopwatch};
use healhost_config::detector;
use healhost_context::{Entry, Queries};
use healhost_domain::verdict::{Purpose, Run};
use healhost_fixer::context::URL_VARIABLE;
use healhost_git::mirror::{self, Server};
use healhost_ledger::VmRecord;
use healhost_model_proxy::{Proxy, Trouble};
use healhost_protocol::layout::{GATEWAY, HOME};
use healhost_protocol::{Exec, Exit, Limits, User};
use healhost_sandbox::{Image, Stream, Vm};
use healhost_secrets::scrub;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::sync::Arc;
use std::time::Instant;

/// The repository's place in every guest.
pub use healhost_protocol::layout::CHECKOUT;
/// Where the host's files go. It is outside the checkout, so they never enter a patch.
pub const EXCHANGE: &str = "/work/.healhost";
/// The time limit of healhost's own git commands.
pub const PLUMBING_SECS: u64 = 1800;
/// How much of one command's output is kept.
const EXCERPT_BYTES: usize = 1 << 20;

#[derive(Clone, Copy)]
pub enum Role {
    Prepare,
    Reproduce,
    Fix,
    Verify,
}

impl Role {
    fn name(self) -> &'static str {
        match self {
            Self::Prepare => "prepare",
            Self::Reproduce => "reproduce",
            Self::Fix => "fix",
            Self::Verify => "verify",
        }
    }
}

/// A command for a VM.
pub struct Command {
    pub purpose: Purpose,
    pub argv: Vec<String>,
    pub cwd: &'static str,
    pub timeout_secs: u64,
}

impl Command {
    /// As CI runs it: the first failure, even inside a pipeline, fails the script.
    pub fn shell(purpose: Purpose, script: &str, timeout_secs: u64) -> Self {
        Self {
            purpose,
            argv: ["bash", "-e", "-o", "pipefail", "-c", script]
                .map(str::to_owned)
                .into(),
            cwd: CHECKOUT,
            timeout_secs,
        }
    }

    /// One of healhost's own, whose words need no shell to tell them apart.
    pub fn plain(words: &str) -> Self {
        Self {
            purpose: Purpose::Checkout,
            argv: words.split_whitespace().map(str::to_owned).collect(),
            cwd: CHECKOUT,
            timeout_secs: PLUMBING_SECS,
        }
    }
}

pub struct Workspace<'a> {
    heal: &'a Heal<'a>,
    pub vm: Vm,
    pub env: BTreeMap<String, String>,
    /// The phases of its work, from the request for the VM.
    pub stopwatch: Stopwatch,
    log: File,
    mirror: Option<Server>,
    proxy: Option<Proxy>,
    context: Option<healhost_context::Server>,
    is_closed: bool,
}

impl Heal<'_> {
    pub(super) fn next_vm_id(&self) -> String {
        self.vms_started.update(|count| count + 1);
        format!("{}-{}", self.id, self.vms_started.get())
    }

    /// A fresh clone of the baseline, at the base, which can reach nothing.
    pub(super) async fn restore(&self, prepared: &Prepared, role: Role) -> Result<Workspace<'_>> {
        let mut stopwatch = Stopwatch::start();
        let vm = self.next_clone(prepared).await?;
        let mut workspace = Workspace::new(self, &prepared.image, vm, role)?;
        stopwatch.lap("start");
        workspace.stopwatch = stopwatch;
        if let Some(catch_up) = &prepared.catch_up {
            catch_up.apply(&mut workspace).await?;
            self.renew_borrowed_layer(prepared, &mut workspace).await?;
        }
        Ok(workspace)
    }

    /// Records queries as they are made, so that a crash loses none. It ends only for a fault.
    async fn follow_queries(&self, vm: &str, server: Option<&healhost_context::Server>) -> Error {
        let Some(server) = server else {
            return std::future::pending().await;
        };
        loop {
            if let Err(fault) = self.note_queries(vm, server.news().await) {
                return fault;
            }
        }
    }

    fn note_queries(&self, vm: &str, entries: Vec<Entry>) -> Result<()> {
        entries.iter().try_for_each(|entry| match entry {
            Entry::Refusal(request) => self.note_refusal(vm, "context proxy", request),
            Entry::Call(call) => {
                let detail = serde_json::to_string(call).context("encode a context query")?;
                self.state.ledger.note(&self.id, "context", &detail)
            }
        })
    }

    fn note_refusal(&self, vm: &str, server: &str, request: &str) -> Result<()> {
        let detail = format!("the {server} refused {} from {vm}", scrub(request, &[]));
        self.state.ledger.note(&self.id, "refused", &detail)
    }
}

impl<'a> Workspace<'a> {
    pub fn new(heal: &'a Heal<'a>, image: &Image, vm: Vm, role: Role) -> Result<Self> {
        let record = VmRecord {
            id: vm.id().to_owned(),
            role: role.name().to_owned(),
            vmm: heal.sandbox.driver().vmm().name().to_owned(),
            start: if matches!(role, Role::Prepare) {
                "boot"
            } else {
                "restore"
            }
            .to_owned(),
            ready_ms: vm.ready_after().as_millis().try_into().unwrap_or(i64::MAX),
            started_at: Some(format!(
                "{:.3}",
                jiff::Timestamp::now() - vm.start_times().elapsed()
            )),
            ended_at: None,
        };
        heal.state.ledger.add_vm(&heal.id, &record)?;
        let log = File::create(
            heal.outputs
                .join(format!("{}-{}.log", vm.id(), role.name())),
        );
        let mut env = image.manifest.env.clone();
        let fixed = [
            ("HOME", HOME),
            ("USER", "heal"),
            ("LOGNAME", "heal"),
            ("CI", "true"),
        ];
        env.extend(fixed.map(|(name, value)| (name.to_owned(), value.to_owned())));
        env.extend(heal.request.check.env.clone());
        detector::equip(&mut env, &heal.input.scripts, CHECKOUT, EXCHANGE);
        Ok(Self {
            heal,
            vm,
            env,
            stopwatch: Stopwatch::start(),
            log: log.context("create a VM's log")?,
            mirror: None,
            proxy: None,
            context: None,
            is_closed: false,
        })
    }

    /// Lets the VM reach the heal's mirror.
    pub fn open_mirror(&mut self) -> Result<()> {
        let listener = self.vm.open_port(mirror::PORT)?;
        self.mirror = Some(Server::start(
            listener,
            &self.heal.input.attachments.served,
        )?);
        self.env.insert("HEALHOST_GIT_URL".into(), mirror::url(0));
        Ok(())
    }

    /// Lets the VM ask for the operator's queries, until [`Workspace::close_proxy`].
    pub fn open_context(&mut self, queries: &Arc<Queries>) -> Result<()> {
        let (listener, secrets) = (
            self.vm.open_port(healhost_context::PORT)?,
            self.heal.request.secrets(),
        );
        self.context = Some(healhost_context::Server::start(
            listener,
            queries.clone(),
            &secrets,
        )?);
        let command = self.heal.sandbox.fixer_command().join(" ") + " context";
        let url = format!("http://{GATEWAY}:{}", healhost_context::PORT);
        self.env
            .insert(healhost_context::COMMAND_VARIABLE.into(), command);
        self.env.insert(URL_VARIABLE.into(), url);
        Ok(())
    }

    /// Lets the VM call the model, with a token that is made now and is good nowhere else.
    pub fn open_proxy(&mut self, model: &Model) -> Result<()> {
        let (listener, backend) = (
            self.vm.open_port(healhost_model_proxy::PORT)?,
            model.backend.clone(),
        );
        let (root, id) = (self.heal.state.store.root(), &self.heal.id);
        let proxy = Proxy::start(listener, backend, root, id, model.allowance)?;
        self.env.extend(proxy.env());
        self.proxy = Some(proxy);
        Ok(())
    }

    /// Ends the token and the queries. Returns why the model stopped answering, if it did.
    pub fn close_proxy(&mut self) -> Result<Option<Trouble>> {
        let report = self.proxy.take().map(|proxy| proxy.report());
        let asked = self.context.take().map(healhost_context::Server::close);
        self.heal
            .note_queries(self.vm.id(), asked.unwrap_or_default())?;
        let Some(report) = report else {
            return Ok(None);
        };
        self.note_refusals("model proxy", report.refused)?;
        Ok(report.trouble)
    }

    pub async fn run(&mut self, command: Command) -> Result<Run> {
        self.run_watching(command, &mut |_| {}).await
    }

    /// Runs a command, logs it, and shows `watch` its output as it comes.
    pub async fn run_watching(
        &mut self,
        command: Command,
        watch: &mut (dyn FnMut(&[u8]) + Send),
    ) -> Result<Run> {
        let output_bytes = u64::from(self.heal.request.limits.output_mib) << 20;
        let exec = self.exec(&command, true, output_bytes);
        self.log(&format!(
            "$ {}\n",
            command.argv.last().map_or("", |last| last)
        ))?;
        let (mut excerpt, began) = (Excerpt::new(EXCERPT_BYTES), Instant::now());
        let mut keep = |_, bytes: &[u8]| {
            excerpt.push(bytes);
            watch(bytes);
        };
        let vm = self.vm.id().to_owned();
        let exit = tokio::select! {
            exit = self.vm.run(exec, &mut keep) => exit,
            fault = self.heal.follow_queries(&vm, self.context.as_ref()) => Err(fault),
        };
        let output = excerpt.into_text();
        self.log(&output)?;
        let run = finished(&command, exit?, began, output);
        self.log(&format!("[{}]\n", run.describe()))?;
        Ok(run)
    }

    /// Runs a script of healhost's own, and returns at most `max_bytes` of its standard output.
    /// The run holds its standard error.
    pub async fn capture(&mut self, script: &str, max_bytes: u64) -> Result<(Run, Vec<u8>)> {
        let command = Command::shell(Purpose::Checkout, script, PLUMBING_SECS);
        self.capture_of(command, max_bytes).await
    }

    /// As [`Workspace::capture`], for any command of healhost's own.
    pub async fn capture_of(&mut self, command: Command, max_bytes: u64) -> Result<(Run, Vec<u8>)> {
        let (mut stdout, mut stderr, began) = (Vec::new(), Excerpt::new(4096), Instant::now());
        let mut keep = |stream, bytes: &[u8]| match stream {
            Stream::Stdout => stdout.extend_from_slice(bytes),
            Stream::Stderr => stderr.push(bytes),
        };
        let exit = self
            .vm
            .run_own(self.exec(&command, false, max_bytes), &mut keep)
            .await?;
        Ok((finished(&command, exit, began, stderr.into_text()), stdout))
    }

    /// A file's content, unless the guest declines to give it.
    pub async fn file(&mut self, path: &str, max_bytes: u64) -> Result<Option<Vec<u8>>> {
        match self.vm.get(path, max_bytes).await {
            Err(Error::Declined(_)) => Ok(None),
            content => content.map(Some),
        }
    }

    /// Starts a command that runs until the VM ends.
    pub async fn detach(&mut self, command: Command) -> Result<()> {
        self.log(&format!(
            "$ {} &\n",
            command.argv.last().map_or("", |last| last)
        ))?;
        self.vm.detach(self.exec(&command, true, 0)).await
    }

    /// Runs the build commands. Returns the first that fails.
    pub async fn build(&mut self) -> Result<Option<Run>> {
        let check = &self.heal.request.check;
        for build in &check.build {
            let run = self
                .run(Command::shell(Purpose::Build, build, check.timeout_secs))
                .await?;
            if !run.passed() {
                return Ok(Some(run));
            }
        }
        Ok(None)
    }

    /// Ends the VM, and records what it was refused.
    pub fn close(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.is_closed, true) {
            return Ok(());
        }
        // A sandbox service that has died took the VM with it, and the rest is still to record.
        let denied = self.vm.stop();
        self.close_proxy()?;
        self.heal.state.ledger.end_vm(self.vm.id())?;
        let refused = self.mirror.take().map(|mirror| mirror.refused());
        self.note_refusals("mirror", refused.unwrap_or_default())?;
        self.heal.state.ledger.add_denied(self.vm.id(), &denied?)
    }

    fn note_refusals(&self, server: &str, requests: Vec<String>) -> Result<()> {
        (requests.iter())
            .try_for_each(|request| self.heal.note_refusal(self.vm.id(), server, request))
    }

    fn exec(&self, command: &Command, merge_output: bool, output_bytes: u64) -> Exec {
        Exec {
            argv: command.argv.clone(),
            env: self.env.clone(),
            cwd: command.cwd.to_owned(),
            user: User::Worker,
            merge_output,
            limits: Limits {
                timeout_ms: command.timeout_secs * 1000,
                output_bytes,
                processes: self.heal.request.limits.processes,
            },
        }
    }

    fn log(&mut self, text: &str) -> Result<()> {
        self.log
            .write_all(text.as_bytes())
            .context("write a VM's log")
    }
}

impl Drop for Workspace<'_> {
    fn drop(&mut self) {
        // The heal is ending for another reason, which a second fault should not hide.
        let _ = self.close();
    }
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
