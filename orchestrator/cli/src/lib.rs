//! The `healhost` program. Results go to standard output, and progress to standard error.
#![forbid(unsafe_code)]

mod access;
mod arguments;
mod audit;
mod bench;
mod benchmark;
mod demo;
mod digest;
mod html;
mod images;
mod incident;
mod init;
mod maintenance;
mod operator;
mod output;
mod page;
mod privilege;
mod proof;
mod replay;
mod report;
mod runtime;
mod setup;
mod start;
mod watch;
mod worker;

use arguments::{Arguments, Command, Evidence, Fixers, Target, Vmm};
use clap::Parser;
use healhost_base::interrupt::Interrupt;
use healhost_base::text::one_line;
use healhost_base::{Context, Error, Result, random_id};
use healhost_config::{Config, REVERT};
use healhost_controller::api::Controller;
use healhost_controller::observe::export_trace;
use healhost_domain::Outcome;
use healhost_git::patch_file::PatchFile;
use healhost_ledger::{Record, StateDir};
use healhost_pipeline::heal::{self, Recording, Remedy, Request};
use healhost_pipeline::options;
use healhost_pipeline::progress::Progress;
use healhost_sandbox::Driver;
use output::{Output, write_result};
use serde::Serialize;
use std::path::PathBuf;
use std::process::ExitCode;
use tracing::Instrument;

const BAD_INPUT: u8 = 2;

/// The grammar, from which the manual pages and shell completions are made.
pub fn grammar() -> clap::Command {
    <Arguments as clap::CommandFactory>::command()
}

pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let progress = Progress::default();
    healhost_base::logging::init(arguments.verbose, progress.stderr());
    let result = start::start(arguments, &progress);
    progress.clear();
    ExitCode::from(result.unwrap_or_else(|error| {
        let line = format!("healhost: {}", one_line(&error.to_string(), 2000));
        tracing::error!("{line}");
        match error {
            Error::InvalidInput(_) => BAD_INPUT,
            _ => Outcome::Error.exit_code(),
        }
    }))
}

struct Program<'a> {
    config: Config,
    root: PathBuf,
    json: bool,
    /// For the record of what a person decides.
    caller: String,
    progress: &'a Progress,
}

impl Program<'_> {
    /// Returns the exit status.
    async fn run(&self, command: Command) -> Result<u8> {
        let record = match command {
            Command::Heal {
                target,
                evidence,
                fixers,
                ..
            } => {
                let chain = options::chain(&fixers.options(), target.timeout, &self.config)?;
                self.heal(&target, &evidence, Remedy::Fixers(chain)).await?
            }
            Command::Verify {
                target,
                patch,
                evidence,
            } => {
                self.heal(&target, &evidence, Remedy::Patch(PatchFile::read(&patch)?))
                    .await?
            }
            Command::Record {
                target,
                output,
                force: may_replace,
            } => {
                let recording = Recording {
                    output,
                    may_replace,
                };
                self.heal(&target, &Evidence::default(), Remedy::Record(recording))
                    .await?
            }
            Command::Replay(options) => {
                self.require_rights()?;
                let mut request =
                    replay::request(&options, &self.holding(&options.id)?, &self.config)?;
                request.source = self.with_forge_key(request.source).await?;
                options::refuse_secrets(&request, &self.config)?;
                self.carry_out(&request, options.vmm, false).await?
            }
            Command::Demo { vmm } => self.demo(vmm).await?,
            Command::Operator(command) => {
                let controller = Controller {
                    config: &self.config,
                    root: &self.root,
                    caller: &self.caller,
                    progress: self.progress,
                };
                return operator::run(command, &controller, self.output()).await;
            }
            Command::Care(command) => return self.care(command).await,
            Command::Setup(command) => return self.setup(command).await,
            Command::Watch(command) => return self.watch(command).await,
            Command::Bench(options) => return self.bench(*options).await.and(Ok(0)),
            Command::Proof(command) => return self.proof(command),
            Command::Audit(command) => return self.audit(command),
            Command::Image(command) => return self.image(command).await.and(Ok(0)),
            Command::Init { .. }
            | Command::Digest(_)
            | Command::Serve
            | Command::Reload
            | Command::SandboxService
            | Command::Worker { .. } => {
                return Err(Error::Internal(
                    "that command must have a process of its own".into(),
                ));
            }
        };
        Ok(record.outcome.unwrap_or(Outcome::Error).exit_code())
    }

    async fn heal(&self, target: &Target, evidence: &Evidence, remedy: Remedy) -> Result<Record> {
        if !target.dry_run {
            self.require_rights()?;
        }
        let mut request = self.request((target, evidence), remedy).await?;
        if !target.dry_run {
            self.correlate(&mut request).await?;
        }
        self.carry_out(&request, target.vmm, target.dry_run).await
    }

    async fn carry_out(
        &self,
        request: &Request,
        vmm: Option<Vmm>,
        is_dry_run: bool,
    ) -> Result<Record> {
        let vmm = vmm.map_or(self.config.sandbox.vmm, Into::into);
        let mut interrupt = Interrupt::listen()?;
        let record = if is_dry_run {
            let (images, driver) = (
                self.config.service.sandbox_root(&self.root),
                Driver::detect(vmm)?,
            );
            interrupt
                .guard(heal::plan(request, images, &driver))
                .await??
        } else {
            // A VMM that cannot be had is refused before anything is made.
            if self.config.service.owner_of(&self.root).is_none() {
                Driver::detect(vmm)?;
            }
            let state = StateDir::open(&self.root)?;
            let sandbox = healhost_pipeline::sandbox::sandbox(
                &self.config,
                &state.store,
                vmm,
                request.machine,
            )?;
            let id = random_id()?;
            let span = tracing::error_span!("heal", heal = id);
            let heal = heal::heal(id, request, &state, sandbox, self.progress, &mut interrupt);
            let record = heal.instrument(span.clone()).await?;
            export_trace(&self.config.telemetry, &record)
                .instrument(span)
                .await;
            record
        };
        self.print(&record, report::summary(&record))?;
        Ok(record)
    }

    async fn demo(&self, vmm: Option<Vmm>) -> Result<Record> {
        self.require_rights()?;
        let target = Target {
            repo: demo::repository(&StateDir::open(&self.root)?.store)
                .await?
                .into(),
            check: Some(demo::CHECK.to_owned()),
            rev: "HEAD".to_owned(),
            vmm,
            ..Target::default()
        };
        tracing::info!("{}", demo::INTRODUCTION);
        let fixers = Fixers {
            names: vec![REVERT.to_owned()],
            ..Fixers::default()
        };
        let remedy = Remedy::Fixers(options::chain(&fixers.options(), None, &self.config)?);
        let record = self.heal(&target, &Evidence::default(), remedy).await?;
        if let Some(patch) = record.patch.as_ref().filter(|_| !self.json) {
            let patch = std::fs::read(patch).context("read the patch")?;
            write_result(&format!("\n{}", report::diff(&patch)))?;
        }
        Ok(record)
    }

    fn require_rights(&self) -> Result<()> {
        self.config.service.require_rights(&self.root)
    }

    /// The state directory in which the heal `id` is to be found.
    fn holding(&self, id: &str) -> Result<StateDir> {
        StateDir::open_existing(&self.root)?.ok_or_else(|| healhost_ledger::db::unknown(id))
    }

    fn print(&self, value: &impl Serialize, text: String) -> Result<()> {
        self.output().print(value, text)
    }

    fn output(&self) -> Output<'_> {
        Output {
            json: self.json,
            progress: self.progress,
        }
    }
}

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(7),
        failure_persistence: None,
        ..Default::default()
    }
}
