//! Setup commands, and the package gateway that is open only while they run.

use super::workspace::{Command, Workspace};
use super::{Heal, Step, Stop};
use crate::gateway::{self, Gateway};
use healhost_core::Outcome;
use healhost_core::verdict::Purpose;
use healhost_sandbox::Result;

/// On a tmpfs, so that it is in no layer.
const CA_FILE: &str = "/dev/shm/healhost-gateway-ca.pem";

/// An open gateway. Dropping it still records what it did.
struct Fetching<'a> {
    heal: &'a Heal<'a>,
    vm: String,
    gateway: Gateway,
}

impl Heal<'_> {
    /// Runs commands in a prepare VM, those of setup with the gateway open. The first that fails
    /// ends the heal.
    pub(super) async fn run_preparation(
        &self,
        workspace: &mut Workspace<'_>,
        commands: Vec<Command>,
    ) -> Step<()> {
        let is_setup = |command: &Command| command.purpose == Purpose::Setup;
        let mut commands = commands.into_iter().peekable();
        while let Some(first) = commands.next() {
            if is_setup(&first) {
                let mut setup = vec![first];
                setup.extend(std::iter::from_fn(|| commands.next_if(is_setup)));
                self.run_setup(workspace, setup).await?;
                continue;
            }
            let run = workspace.run(first).await?;
            if !run.passed() {
                self.progress.end(&run.describe());
                return Err(Stop::new(Outcome::Environment, run.explain()));
            }
        }
        Ok(())
    }

    async fn run_setup(&self, workspace: &mut Workspace<'_>, commands: Vec<Command>) -> Step<()> {
        let listener = workspace.vm.open_port(gateway::PORT)?;
        let mut fetching = Fetching {
            heal: self,
            vm: workspace.vm.id().to_owned(),
            gateway: Gateway::start(listener, self.request.gateway.clone())?,
        };
        let certificate = fetching.gateway.certificate();
        workspace.vm.put(CA_FILE, certificate.as_bytes()).await?;
        let offline = workspace.env.clone();
        workspace.env.extend(fetching.gateway.env(CA_FILE));

        let mut failure = None;
        for command in commands {
            let run = workspace.run(command).await?;
            if !run.passed() {
                self.progress.end(&run.describe());
                failure = Some(fetching.gateway.explain(&run.explain()));
                break;
            }
            fetching.record()?;
        }
        workspace.env = offline;
        fetching.gateway.close().await;
        fetching.record()?;
        failure.map_or(Ok(()), |why| Err(Stop::new(Outcome::Environment, why)))
    }
}

impl Fetching<'_> {
    fn record(&self) -> Result<()> {
        let (ledger, entries) = (&self.heal.state.ledger, self.gateway.take_entries());
        ledger.add_fetches(&self.heal.id, &self.vm, &entries)
    }
}

impl Drop for Fetching<'_> {
    fn drop(&mut self) {
        // The heal is ending for another reason, which a second fault should not hide.
        let _ = self.record();
    }
}
