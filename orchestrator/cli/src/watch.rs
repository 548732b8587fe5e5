//! The commands that look at the forge: `plan` and `tick`.

use crate::program::Program;
use crate::report;
use clap::Subcommand;
use healhost_base::{Context, Result};
use healhost_controller::watch::{TickResult, Watcher};
use healhost_domain::Outcome;
use healhost_ledger::StateDir;

#[derive(Subcommand)]
pub enum WatchCommand {
    /// Say what `tick` would do, and why. Changes nothing
    Plan,
    /// Look at the forge once, heal what is admitted, and publish what is approved
    Tick,
}

impl Program<'_> {
    /// Returns the exit status.
    pub async fn watch(&self, command: WatchCommand) -> Result<u8> {
        let fault = |has_failed: bool| {
            if has_failed {
                Outcome::Error.exit_code()
            } else {
                0
            }
        };
        match command {
            WatchCommand::Plan => self.plan().await.map(fault),
            WatchCommand::Tick => {
                let passed = self
                    .watching(async |watcher| watcher.guard(watcher.tick()).await)
                    .await?;
                self.print(&passed, ticked(&passed))?;
                Ok(fault(passed.iter().any(|pass| pass.error.is_some())))
            }
        }
    }

    pub async fn watching<T>(&self, work: impl AsyncFnOnce(&Watcher) -> Result<T>) -> Result<T> {
        self.require_rights()?;
        let state = StateDir::open(&self.root)?;
        work(&Watcher::new(&self.config, &state, self.progress)?).await
    }

    /// Returns whether some repository could not be read.
    async fn plan(&self) -> Result<bool> {
        let scratch = tempfile::tempdir().context("create a temporary directory")?;
        let state = StateDir::open_existing(&self.root)?
            .map_or_else(|| StateDir::open(scratch.path()), Ok)?;
        let plan = (Watcher::reading(&self.root, &self.config, &state, self.progress)?)
            .plan()
            .await;
        let rows = (plan.iter())
            .map(|step| [&step.repo, step.action, &step.subject, &step.reason].map(str::to_owned));
        self.print(
            &plan,
            report::table(["REPO", "ACTION", "SUBJECT", "REASON"], rows),
        )?;
        Ok(plan.iter().any(|step| step.action == "error"))
    }
}

/// The events themselves have gone to standard error as they came.
fn ticked(passed: &[TickResult]) -> String {
    let failed = passed
        .iter()
        .filter_map(|pass| Some(format!("{}: {}\n", pass.repo, pass.error.as_ref()?)));
    let events: usize = passed.iter().map(|pass| pass.events.len()).sum();
    let repos = passed.len();
    failed.collect::<String>()
        + &format!("repositories looked at: {repos}; events recorded: {events}\n")
}
