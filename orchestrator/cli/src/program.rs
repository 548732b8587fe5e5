//! The running program, which each command's module extends.

use crate::output::Output;
use healhost_base::Result;
use healhost_config::Config;
use healhost_ledger::StateDir;
use healhost_pipeline::progress::Progress;
use serde::Serialize;
use std::path::PathBuf;

/// What every command has, once the configuration is read.
pub struct Program<'a> {
    pub config: Config,
    pub root: PathBuf,
    pub json: bool,
    /// Who ran it. The ledger records that with each decision.
    pub caller: String,
    pub progress: &'a Progress,
}

impl Program<'_> {
    pub fn require_rights(&self) -> Result<()> {
        self.config.service.require_rights(&self.root)
    }

    /// The state directory in which the heal `id` is to be found.
    pub fn holding(&self, id: &str) -> Result<StateDir> {
        StateDir::open_existing(&self.root)?.ok_or_else(|| healhost_ledger::db::unknown(id))
    }

    pub fn print(&self, value: &impl Serialize, text: String) -> Result<()> {
        self.output().print(value, text)
    }

    pub fn output(&self) -> Output<'_> {
        Output {
            json: self.json,
            progress: self.progress,
        }
    }
}
