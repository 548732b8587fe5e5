//! Setup commands, and the package gateway that is open only while they run.

use super::{Builder, Workspace};
use crate::heal::job::Command;
use crate::heal::{Step, Stop, copies};
use healhost_domain::Outcome;
use healhost_domain::verdict::Purpose;
use healhost_gate::layer::Footprint;

impl Builder<'_> {
    /// Runs setup with the gateway open, and returns what each of its commands depends on.
    pub async fn run_setup(&self, workspace: &mut Workspace<'_>) -> Step<Vec<Footprint>> {
        let check = &self.request.check;
        let mut open = self.open_gateway(workspace, None)?;
        for (path, content) in open.gateway.trust_files() {
            workspace.vm.put(path, &content).await?;
        }
        let offline = workspace.env.clone();
        workspace.env.variables.extend(open.gateway.env().await);

        let mut traces = Vec::new();
        let mut has_editable = false;
        let command = |script| Command::shell(Purpose::Setup, script, check.timeout_secs);
        let mut failure = None;
        for script in &check.setup {
            let (run, reads) = workspace.trace(command(script)).await?;
            if !run.passed() {
                failure = Some(run);
                break;
            }
            traces.push((script, reads, open.record()?));
        }
        let finder = copies::finder(check);
        if let (None, Some(finder)) = (&failure, &finder) {
            let run = workspace.run(&command(finder)).await?;
            has_editable = copies::found_editable(&run);
            failure = Some(run).filter(|run| !run.passed());
        }
        let failure = failure.map(|run| {
            self.host.progress.end(&run.describe());
            open.gateway.explain(&run.explain())
        });
        workspace.env = offline;
        open.gateway.close().await;
        // The gateway enters a download when it ends, which can be after the command has.
        if let (true, Some((.., downloaded))) = (open.record()?, traces.last_mut()) {
            *downloaded = true;
        }
        if let Some(why) = failure {
            return Err(Stop::new(Outcome::Environment, why));
        }
        let footprints = traces.into_iter().map(|(script, reads, downloaded)| {
            let install = copies::install(script, has_editable);
            let reads = reads.map(|reads| self.input.tracked_only(reads));
            Footprint::new(reads, downloaded, install)
        });
        Ok(footprints.collect())
    }
}
