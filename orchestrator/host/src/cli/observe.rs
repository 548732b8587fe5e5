//! The commands that say how the host is doing.

use super::{Program, report};
use crate::state_dir::StateDir;
use clap::Subcommand;
use healhost_sandbox::Result;
use serde::{Deserialize, Serialize};

#[derive(Subcommand, Serialize, Deserialize)]
pub enum ObserveCommand {
    /// List the heals in the ledger, newest first
    List,
    /// List the fixers that have broken down or met a rate limit
    Fixers,
}

impl Program<'_> {
    /// Returns the exit status.
    pub(super) async fn observe(&self, command: ObserveCommand) -> Result<u8> {
        match command {
            ObserveCommand::List => self.list().and(Ok(0)),
            ObserveCommand::Fixers => self.fixers().and(Ok(0)),
        }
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
