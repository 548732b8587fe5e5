//! Learns what a setup command reads of the checkout.

use super::Heal;
use super::workspace::{Command, EXCHANGE, Workspace};
use healhost_base::Result;
use healhost_domain::verdict::Run;
use healhost_gate::layer::Reads;

const MAX_REPORT: u64 = 16 << 20;

impl Heal<'_> {
    /// Runs a command under the guest's tracer. The reads are absent if it gave no usable report.
    pub(super) async fn trace(
        &self,
        workspace: &mut Workspace<'_>,
        mut command: Command,
    ) -> Result<(Run, Option<Reads>)> {
        let report = format!("{EXCHANGE}/reads");
        let mut tracer = self.sandbox.fixer_command();
        tracer.extend(["trace".to_owned(), report.clone()]);
        command.argv.splice(..0, tracer);
        let run = workspace.run(command).await?;
        if !run.passed() {
            return Ok((run, None));
        }
        let report = workspace.file(&report, MAX_REPORT).await?;
        let mut reads = report.and_then(|json| serde_json::from_slice::<Reads>(&json).ok());
        if let Some(reads) = &mut reads {
            // A name that is not UTF-8 comes with replacement characters, and cannot be looked up.
            let is_tracked = |path: &String| {
                self.input.tree.has(path) || path.contains(char::REPLACEMENT_CHARACTER)
            };
            let opened = reads.files.len();
            reads.files.retain(is_tracked);
            reads.used_untracked = reads.files.len() < opened;
        }
        Ok((run, reads))
    }
}
