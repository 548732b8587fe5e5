//! Setup commands, and the package gateway that is open only while they run.

use super::workspace::{Command, Workspace};
use super::{Heal, Step, Stop, copies};
use healhost_base::Result;
use healhost_domain::Outcome;
use healhost_domain::verdict::Purpose;
use healhost_gate::layer::Footprint;
use healhost_gateway::Gateway;

/// On a tmpfs, so that it is in no layer.
const CA_FILE: &str = "/dev/shm/healhost-gateway-ca.pem";

/// An open gateway. Dropping it still records what it did.
struct Fetching<'a> {
    heal: &'a Heal<'a>,
    vm: String,
    gateway: Gateway,
}

impl Heal<'_> {
    /// Runs commands of healhost's own in a prepare VM. The first that fails ends the heal.
    pub(super) async fn run_plumbing(
        &self,
        workspace: &mut Workspace<'_>,
        commands: Vec<Command>,
    ) -> Step<()> {
        for command in commands {
            let run = workspace.run(command).await?;
            if !run.passed() {
                self.progress.end(&run.describe());
                return Err(Stop::new(Outcome::Environment, run.explain()));
            }
        }
        Ok(())
    }

    /// Runs setup with the gateway open, and returns what each of its commands depends on.
    pub(super) async fn run_setup(&self, workspace: &mut Workspace<'_>) -> Step<Vec<Footprint>> {
        let check = &self.request.check;
        let listener = workspace.vm.open_port(healhost_gateway::PORT)?;
        let mut fetching = Fetching {
            heal: self,
            vm: workspace.vm.id().to_owned(),
            gateway: Gateway::start(listener, self.request.gateway.clone())?,
        };
        let certificate = fetching.gateway.certificate();
        workspace.vm.put(CA_FILE, certificate.as_bytes()).await?;
        let offline = workspace.env.clone();
        workspace.env.extend(fetching.gateway.env(CA_FILE));

        let (mut traces, mut has_editable) = (Vec::new(), false);
        let command = |script| Command::shell(Purpose::Setup, script, check.timeout_secs);
        let mut failure = None;
        for script in &check.setup {
            let (run, reads) = self.trace(workspace, command(script)).await?;
            if !run.passed() {
                failure = Some(run);
                break;
            }
            traces.push((script, reads, fetching.record()?));
        }
        let finder = copies::finder(check);
        if let (None, Some(finder)) = (&failure, &finder) {
            let run = workspace.run(command(finder)).await?;
            has_editable = copies::found_editable(&run);
            failure = Some(run).filter(|run| !run.passed());
        }
        let failure = failure.map(|run| {
            self.progress.end(&run.describe());
            fetching.gateway.explain(&run.explain())
        });
        workspace.env = offline;
        fetching.gateway.close().await;
        // The gateway enters a download when it ends, which can be after the command has.
        if let (true, Some((.., downloaded))) = (fetching.record()?, traces.last_mut()) {
            *downloaded = true;
        }
        if let Some(why) = failure {
            return Err(Stop::new(Outcome::Environment, why));
        }
        let footprints = traces.into_iter().map(|(script, reads, downloaded)| {
            let install = copies::install(script, has_editable);
            Footprint::new(reads, downloaded, install)
        });
        Ok(footprints.collect())
    }
}

impl Fetching<'_> {
    /// Returns whether anything was fetched since the last call.
    fn record(&self) -> Result<bool> {
        let (ledger, entries) = (&self.heal.state.ledger, self.gateway.take_entries());
        ledger.add_fetches(&self.heal.id, &self.vm, &entries)?;
        Ok(!entries.fetches.is_empty())
    }
}

impl Drop for Fetching<'_> {
    fn drop(&mut self) {
        // The heal is ending for another reason, which a second fault should not hide.
        let _ = self.record();
    }
}
