//! `healhost digest`.

use super::Program;
use healhost_sandbox::Result;

#[derive(clap::Args)]
pub struct DigestOptions {}

impl Program<'_> {
    pub(super) fn digest(&self, _options: &DigestOptions) -> Result<()> {
        Ok(())
    }
}
