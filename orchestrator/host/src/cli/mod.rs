//! The `healhost` program. Results go to standard output, and progress to standard error.

mod arguments;
mod audit;
mod care;
mod chain;
mod digest;
mod images;
mod init;
mod observe;
mod offers;
mod page;
mod proof;
mod replay;
mod report;
mod request;
mod setup;
mod watch;

pub(crate) use request::{images_of, unattended, unattended_chain};

use crate::config::Config;
use crate::demo;
use crate::fixer::REVERT;
use crate::interrupt::Interrupt;
use crate::ledger::{self, Record};
use crate::patch_file::PatchFile;
use crate::pipeline::{self, Recording, Remedy, Request};
use crate::progress::Progress;
use crate::state_dir::StateDir;
use arguments::{Arguments, Command, Evidence, Fixers, Target, Vmm};
use clap::Parser;
use healhost_core::Outcome;
use healhost_core::text::one_line;
use healhost_sandbox::{Doing, Driver, Error, Result, Sandbox, random_id, require_root};
use serde::Serialize;
use std::ffi::OsStr;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::process::ExitCode;

const BAD_INPUT: u8 = 2;

/// The grammar, from which the manual pages and shell completions are made.
pub fn grammar() -> clap::Command {
    <Arguments as clap::CommandFactory>::command()
}

pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let progress = Progress::new();
    let result = tokio::runtime::Runtime::new()
        .doing("start")
        .and_then(|runtime| {
            let program = Program {
                config: Config::load(arguments.config.as_deref())?,
                root: std::path::absolute(&arguments.state_dir)
                    .doing("find the state directory")?,
                config_file: arguments.config,
                json: arguments.json,
                progress: &progress,
            };
            runtime.block_on(program.run(arguments.command))
        });
    progress.clear();
    ExitCode::from(result.unwrap_or_else(|error| {
        progress.say(&format!("healhost: {}", one_line(&error.to_string(), 2000)));
        match error {
            Error::Unusable(_) => BAD_INPUT,
            Error::Declined(_) | Error::Fault(_) => Outcome::Error.exit_code(),
        }
    }))
}

struct Program<'a> {
    config: Config,
    config_file: Option<PathBuf>,
    root: PathBuf,
    json: bool,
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
            } => {
                let chain = chain::chain(&fixers, target.timeout, &self.config)?;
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
                require_root()?;
                let request = replay::request(&options, &self.holding(&options.id)?, &self.config)?;
                self.carry_out(&request, options.vmm, false).await?
            }
            Command::Demo { vmm } => self.demo(vmm).await?,
            Command::Init { repo, rev } => return self.init(&repo, rev.as_deref()).await,
            Command::Observe(command) => return self.observe(command).await,
            Command::Care(command) => return self.care(command).await,
            Command::Setup(command) => return self.setup(command).await,
            Command::Show { id, html } => return self.show(&id, html).and(Ok(0)),
            Command::Watch(command) => return self.watch(command).await,
            Command::Offer(command) => return self.offer(command).await,
            Command::Digest(options) => return self.digest(&options).and(Ok(0)),
            Command::Proof(command) => return self.proof(command),
            Command::Audit(command) => return self.audit(command),
            Command::Image(command) => return self.image(command).await.and(Ok(0)),
        };
        Ok(record.outcome.unwrap_or(Outcome::Error).exit_code())
    }

    async fn heal(&self, target: &Target, evidence: &Evidence, remedy: Remedy) -> Result<Record> {
        if !target.dry_run {
            require_root()?;
        }
        let request = request::request((target, evidence), remedy, &self.config)?;
        self.carry_out(&request, target.vmm, target.dry_run).await
    }

    async fn carry_out(
        &self,
        request: &Request,
        vmm: Option<Vmm>,
        is_dry_run: bool,
    ) -> Result<Record> {
        let driver = Driver::detect(vmm.map_or(self.config.sandbox.vmm, Into::into))?;
        let mut interrupt = Interrupt::listen()?;
        let record = if is_dry_run {
            interrupt
                .guard(pipeline::plan(request, &self.root, &driver))
                .await??
        } else {
            let state = StateDir::open(&self.root)?;
            let sandbox =
                Sandbox::new(&state.store, driver, self.config.settings(request.machine)?)?;
            pipeline::heal(
                random_id()?,
                request,
                &state,
                sandbox,
                self.progress,
                &mut interrupt,
            )
            .await?
        };
        self.print(&record, report::summary(&record))?;
        Ok(record)
    }

    async fn demo(&self, vmm: Option<Vmm>) -> Result<Record> {
        require_root()?;
        let target = Target {
            repo: demo::repository(&StateDir::open(&self.root)?.store)
                .await?
                .into(),
            check: Some(demo::CHECK.to_owned()),
            rev: "HEAD".to_owned(),
            vmm,
            ..Target::default()
        };
        self.progress.say(demo::INTRODUCTION);
        let fixers = Fixers {
            names: vec![REVERT.to_owned()],
            ..Fixers::default()
        };
        let remedy = Remedy::Fixers(chain::chain(&fixers, None, &self.config)?);
        let record = self.heal(&target, &Evidence::default(), remedy).await?;
        if let Some(patch) = record.patch.as_ref().filter(|_| !self.json) {
            let patch = std::fs::read(patch).doing("read the patch")?;
            write_result(&format!("\n{}", report::diff(&patch)))?;
        }
        Ok(record)
    }

    async fn init(&self, repo: &OsStr, revision: Option<&str>) -> Result<u8> {
        let proposal = init::propose(repo, revision);
        let proposal = Interrupt::listen()?.guard(proposal).await??;
        write_result(&match self.json {
            true => proposal.to_json().doing("encode the result")?,
            false => proposal.to_toml(),
        })?;
        if proposal.checks.is_empty() {
            self.progress.say("healhost: no check can be proposed");
        }
        Ok(proposal.checks.is_empty().into())
    }

    fn show(&self, id: &str, as_html: bool) -> Result<()> {
        let state = self.holding(id)?;
        let record = state.ledger.record(id)?;
        match as_html {
            true => write_result(&page::page(
                &record,
                page::Offer::of(&state, &record).as_ref(),
            )),
            false => self.print(&record, report::details(&record)),
        }
    }

    /// The state directory in which the heal `id` is to be found.
    fn holding(&self, id: &str) -> Result<StateDir> {
        StateDir::open_existing(&self.root)?.ok_or_else(|| ledger::unknown(id))
    }

    fn print(&self, value: &impl Serialize, text: String) -> Result<()> {
        self.progress.clear();
        match self.json {
            true => {
                write_result(&(serde_json::to_string(value).doing("encode the result")? + "\n"))
            }
            false => write_result(&text),
        }
    }
}

fn write_result(text: &str) -> Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.doing("write the result"),
    }
}
