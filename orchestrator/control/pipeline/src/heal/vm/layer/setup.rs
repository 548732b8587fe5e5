//! Setup commands, and the package gateway that is open only while they run.

use super::{Builder, VmHost, Workspace};
use crate::heal::job::Command;
use crate::heal::{Step, Stop, copies};
use healhost_base::Result;
use healhost_domain::Outcome;
use healhost_domain::verdict::Purpose;
use healhost_gate::layer::Footprint;
use healhost_gateway::Gateway;

/// On a tmpfs, so that it is in no layer.
const CA_FILE: &str = "/dev/shm/healhost-gateway-ca.pem";

/// Dropping it still records what it did.
struct OpenGateway<'a> {
    host: &'a VmHost<'a>,
    vm: String,
    gateway: Gateway,
}

impl Builder<'_> {
    /// Runs setup with the gateway open, and returns what each of its commands depends on.
    pub async fn run_setup(&self, workspace: &mut Workspace<'_>) -> Step<Vec<Footprint>> {
        let check = &self.request.check;
        let listener = workspace.vm.open_port(healhost_gateway::PORT)?;
        let mut open = OpenGateway {
            host: self.host,
            vm: workspace.vm.id().to_owned(),
            gateway: Gateway::start(listener, self.request.gateway.clone())?,
        };
        let certificate = open.gateway.certificate();
        workspace.vm.put(CA_FILE, certificate.as_bytes()).await?;
        let offline = workspace.env.clone();
        workspace.env.variables.extend(open.gateway.env(CA_FILE));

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

impl OpenGateway<'_> {
    /// Returns whether anything was fetched since the last call.
    fn record(&self) -> Result<bool> {
        let entries = self.gateway.take_entries();
        (self.host.state.ledger).add_fetches(self.host.heal, &self.vm, &entries)?;
        Ok(!entries.fetches.is_empty())
    }
}

impl Drop for OpenGateway<'_> {
    fn drop(&mut self) {
        // The heal is ending for another reason, which a second fault should not hide.
        let _ = self.record();
    }
}
