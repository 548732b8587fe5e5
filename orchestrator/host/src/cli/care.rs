//! The commands that look after the state directory.

use super::{Program, report};
use crate::service;
use crate::state_dir::StateDir;
use clap::Subcommand;
use healhost_sandbox::{Result, Shrunk};

#[derive(Subcommand)]
pub enum CareCommand {
    /// Remove the least recently used layers and mirrors, down to a size
    Gc {
        /// The size to keep within [default: sandbox.cache_mib]
        #[arg(long, value_name = "N")]
        max_mib: Option<u32>,
        /// Say what would go
        #[arg(long)]
        dry_run: bool,
    },
}

impl Program<'_> {
    /// Returns the exit status.
    pub(super) async fn care(&self, command: CareCommand) -> Result<u8> {
        match command {
            CareCommand::Gc { max_mib, dry_run } => self.gc(max_mib, dry_run).and(Ok(0)),
        }
    }

    fn gc(&self, max_mib: Option<u32>, is_dry_run: bool) -> Result<()> {
        let max_bytes = u64::from(max_mib.unwrap_or(self.config.sandbox.cache_mib)) << 20;
        let shrunk = match StateDir::open_existing(&self.root)? {
            Some(state) => service::shrink(&self.config, &state.store, max_bytes, is_dry_run)?,
            None => Shrunk::default(),
        };
        self.print(&shrunk, report::shrunk(&shrunk, is_dry_run))
    }
}
