//! The commands that say how the host is doing.

mod glance;
mod stats;

use super::{Program, report};
use clap::Subcommand;
use healhost_base::Result;
use healhost_controller::observe::{Metrics, Status};
use healhost_domain::Outcome;
use healhost_ledger::StateDir;
use serde::{Deserialize, Serialize};

#[derive(Subcommand, Serialize, Deserialize)]
pub enum ObserveCommand {
    /// Show the host at a glance
    Status,
    /// Print the metrics, in Prometheus's text format
    Metrics,
    /// List the heals in the ledger, newest first
    List,
    /// List the fixers that have broken down or met a rate limit
    Fixers,
    /// Show how heals have fared, and their spend, by repository, fixer and fingerprint
    Stats(stats::Options),
}

impl Program<'_> {
    /// Returns the exit status.
    pub(super) async fn observe(&self, command: ObserveCommand) -> Result<u8> {
        match command {
            ObserveCommand::Status => self.status(),
            ObserveCommand::Metrics => self.metrics().and(Ok(0)),
            ObserveCommand::List => self.list().and(Ok(0)),
            ObserveCommand::Fixers => self.fixers().and(Ok(0)),
            ObserveCommand::Stats(options) => self.stats(&options).and(Ok(0)),
        }
    }

    /// A host in trouble is no failure of this command, but a ledger that it cannot read is.
    fn status(&self) -> Result<u8> {
        let status = Status::of_directory(&self.config, &self.root)?;
        self.print(&status, glance::glance(&status))?;
        Ok((status.ledger_error).map_or(0, |_| Outcome::Error.exit_code()))
    }

    fn metrics(&self) -> Result<()> {
        let metrics = Metrics::of(&Status::of_directory(&self.config, &self.root)?);
        self.print(&metrics, metrics.to_string())
    }

    fn list(&self) -> Result<()> {
        let state = StateDir::open_existing(&self.root)?;
        let records = state.map_or(Ok(Vec::new()), |state| state.ledger.records(""))?;
        self.print(&records, report::heals(&records))
    }

    fn fixers(&self) -> Result<()> {
        let state = StateDir::open_existing(&self.root)?;
        let standings = state.map_or(Ok(Vec::new()), |state| state.ledger.standings())?;
        self.print(&standings, report::fixers(&standings))
    }
}
