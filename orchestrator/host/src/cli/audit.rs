//! `healhost audit`.

use super::Program;
use healhost_sandbox::Result;

#[derive(clap::Subcommand)]
pub enum AuditCommand {
    Verify,
}

impl Program<'_> {
    /// Returns the exit status.
    pub(super) fn audit(&self, _command: AuditCommand) -> Result<u8> {
        Ok(2)
    }
}
