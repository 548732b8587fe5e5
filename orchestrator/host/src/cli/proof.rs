//! `healhost proof`.

use super::Program;
use healhost_sandbox::Result;

#[derive(clap::Subcommand)]
pub enum ProofCommand {
    Verify,
}

impl Program<'_> {
    /// Returns the exit status.
    pub(super) fn proof(&self, _command: ProofCommand) -> Result<u8> {
        Ok(2)
    }
}
