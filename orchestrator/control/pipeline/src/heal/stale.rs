//! Keeps a layer right under a patch. Setup never runs on a patch with the gateway open, so the
//! commands that read what the patch changes are repeated with no network.

use super::workspace::{Command, EXCHANGE, Role, Workspace};
use super::{Heal, Prepared, Step};
use healhost_base::Result;
use healhost_domain::verdict::{Purpose, Run};
use healhost_gate::layer::{Difference, Footprint, Repeat, Setup, differences};
use healhost_gate::{Entry, Mode};
use healhost_git::candidate::Candidate;
use std::collections::BTreeMap;

/// Makes package managers use what they have, and not wait for a network that is not there.
const OFFLINE: [&str; 7] = [
    "PIP_NO_INDEX=1",
    // Where note-copies.sh keeps the tools that build a project.
    "PIP_FIND_LINKS=/work/.healhost/wheels",
    "UV_OFFLINE=1",
    "npm_config_offline=true",
    "YARN_ENABLE_OFFLINE_MODE=1",
    "CARGO_NET_OFFLINE=true",
    "GOPROXY=off",
];

impl Heal<'_> {
    /// A doubt, if the candidate changes a file that the layer was built from, and repeating setup
    /// does not make up for that. Call it before the candidate is first checked out.
    pub(super) async fn stale_input(
        &self,
        prepared: &Prepared,
        candidate: &Candidate,
    ) -> Step<Option<String>> {
        let patch = self.differences_of(candidate);
        let path = self.try_repeating(prepared, &patch).await?;
        let doubt = path.map(|path| {
            format!("the patch changes {path:?}, and setup was not run again with that")
        });
        Ok(doubt.or_else(|| prepared.loan.as_ref()?.doubt.clone()))
    }

    pub(super) fn setup<'a>(&'a self, footprints: &'a [Footprint]) -> Setup<'a> {
        let inputs = &self.input.layer_inputs;
        Setup { inputs, footprints }
    }

    pub(super) fn differences_of(&self, candidate: &Candidate) -> Vec<Difference> {
        let mode = |entry: &Option<Entry>| entry.as_ref().map(|entry| entry.mode);
        let changes = candidate.accepted.changes().iter();
        let changes = changes.map(|it| (&it.path[..], mode(&it.old), mode(&it.new)));
        let edited = Some(Mode::File);
        let sabotaged = (candidate.sabotaged.iter()).map(|path| (&path[..], edited, edited));
        differences(self.input.tree.paths(), changes.chain(sabotaged))
    }

    /// Learns which of the commands that `changes` outdate can run again offline, and returns a
    /// path that stays stale. The trial is on the base, so that no failure is the patch's fault.
    pub(super) async fn try_repeating(
        &self,
        prepared: &Prepared,
        changes: &[Difference],
    ) -> Result<Option<String>> {
        let setup = self.setup(&prepared.footprints);
        let (commands, mut repeats) = (setup.to_repeat(changes), BTreeMap::new());
        if !commands.is_empty() {
            let mut workspace = self.restore(prepared, Role::Verify).await?;
            // A new time makes `make` and its kind do their work again.
            let paths: String = changes
                .iter()
                .map(|it| format!("./{}\0", it.path))
                .collect();
            let list = format!("{EXCHANGE}/changed");
            workspace.vm.put(&list, paths.as_bytes()).await?;
            let touch = Command::plain(&format!("xargs -0 -a {list} touch -c"));
            workspace.capture_of(touch, 64 << 10).await?;
            for index in commands {
                let (run, reads) = self.trace(&mut workspace, self.offline(index)).await?;
                if run.passed() {
                    repeats.insert(index, Repeat::Passed(reads));
                } else {
                    repeats.insert(index, Repeat::Failed);
                    prepared.unrepeatable.borrow_mut().insert(index);
                }
            }
            workspace.close()?;
        }
        Ok(setup.stale_path(changes, &repeats).map(str::to_owned))
    }

    /// Repeats the setup commands that `changes` outdate, on `commit`, which is checked out.
    /// Returns the run that failed, if one did.
    pub(super) async fn repeat_setup(
        &self,
        prepared: &Prepared,
        workspace: &mut Workspace<'_>,
        changes: &[Difference],
        commit: &str,
    ) -> Result<Option<Run>> {
        let mut indices = self.setup(&prepared.footprints).to_repeat(changes);
        indices.retain(|index| !prepared.unrepeatable.borrow().contains(index));
        if indices.is_empty() {
            return Ok(None);
        }
        let setup = indices.into_iter().map(|index| self.offline(index));
        for command in setup.chain(self.resets(commit)) {
            let run = workspace.run(command).await?;
            if !run.passed() {
                return Ok(Some(run));
            }
        }
        Ok(None)
    }

    fn offline(&self, index: usize) -> Command {
        let check = &self.request.check;
        let mut command = Command::shell(Purpose::Setup, &check.setup[index], check.timeout_secs);
        // A package manager files its cache under the registry's name, which these can set.
        let registries = self.request.gateway.variables();
        let prefix = ["env".to_owned()].into_iter().chain(registries);
        (command.argv).splice(..0, prefix.chain(OFFLINE.map(str::to_owned)));
        command
    }
}
