//! The commands that set a host up, and check it.

use super::{Program, report};
use crate::doctor::Finding;
use clap::Subcommand;
use healhost_sandbox::{Driver, Result};

#[derive(Subcommand)]
pub enum SetupCommand {
    /// Check the sandbox, the forge, and which workflows a heal branch would reach
    Doctor,
}

impl Program<'_> {
    /// Returns the exit status.
    pub(super) async fn setup(&self, command: SetupCommand) -> Result<u8> {
        match command {
            SetupCommand::Doctor => self.doctor().await.map(u8::from),
        }
    }

    /// Returns whether something failed.
    async fn doctor(&self) -> Result<bool> {
        let mut findings = vec![match Driver::detect(self.config.sandbox.vmm) {
            Err(why) => Finding::new("failure", "sandbox", &why.to_string()),
            Ok(driver) => match &driver.fallback {
                Some(why) => Finding::new("warning", "sandbox", &format!("QEMU, since {why}")),
                None => Finding::new("ok", "sandbox", driver.vmm().name()),
            },
        }];
        if self.config.forge.is_some() {
            let examined = self
                .watching(async |watcher| Ok(watcher.doctor().await))
                .await;
            findings
                .extend(examined.unwrap_or_else(|why| {
                    vec![Finding::new("failure", "forge", &why.to_string())]
                }));
        }
        let rows =
            (findings.iter()).map(|one| [one.level, &one.subject, &one.detail].map(str::to_owned));
        self.print(
            &findings,
            report::table(["RESULT", "SUBJECT", "DETAIL"], rows),
        )?;
        Ok(findings.iter().any(Finding::is_failure))
    }
}
