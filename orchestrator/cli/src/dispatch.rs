//! Hands each command to its module.

use crate::arguments::Command;
use crate::demo::Sample;
use crate::flags::Evidence;
use crate::program::Program;
use crate::{operator, replay};
use healhost_base::{Error, Result};
use healhost_controller::api::{Caller, Controller};
use healhost_domain::Outcome;
use healhost_git::patch_file::PatchFile;
use healhost_pipeline::heal::{Recording, Remedy};
use healhost_pipeline::options;

impl Program<'_> {
    /// Returns the exit status.
    pub async fn run(&self, command: Command) -> Result<u8> {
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
            Command::Warm { target } => {
                self.heal(&target, &Evidence::default(), Remedy::Warm)
                    .await?
            }
            Command::Eval(options) => return self.eval(&options).await,
            Command::Init(options) => return self.try_jobs(&options).await,
            Command::Replay(options) => {
                self.require_rights()?;
                let mut request =
                    replay::request(&options, &self.holding(&options.id)?, &self.config)?;
                request.source = self.with_forge_key(request.source).await?;
                options::refuse_secrets(&request, &self.config)?;
                self.carry_out(&request, options.vmm, false).await?
            }
            Command::Demo { ci, vmm } => {
                let sample = if ci { Sample::WithCi } else { Sample::Plain };
                self.demo(sample, vmm).await?
            }
            Command::Operator(command) => {
                let controller = Controller {
                    config: &self.config,
                    root: &self.root,
                    caller: &Caller::operator(&self.caller),
                    progress: self.progress,
                };
                return operator::run(command, &controller, self.output()).await;
            }
            Command::Maintenance(command) => return self.maintain(command).await,
            Command::Setup(command) => return self.setup(command).await,
            Command::Watch(command) => return self.watch(command).await,
            Command::Bench(options) => return self.bench(*options).await.and(Ok(0)),
            Command::Fleet(command) => return self.fleet(command).await.and(Ok(0)),
            Command::Worker { credentials } => return self.work(&credentials).await.and(Ok(0)),
            Command::Proof(command) => return self.proof(command),
            Command::Audit(command) => return self.audit(command),
            Command::Image(command) => return self.image(command).await.and(Ok(0)),
            Command::Digest(_)
            | Command::Serve
            | Command::Console(_)
            | Command::Reload
            | Command::SandboxService
            | Command::Subprocess { .. } => {
                return Err(Error::Internal(
                    "that command must have a process of its own".into(),
                ));
            }
        };
        Ok(record.outcome.unwrap_or(Outcome::Error).exit_code())
    }
}
