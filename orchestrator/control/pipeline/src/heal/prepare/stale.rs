//! Keeps a layer right under a patch. Setup never runs on a patch with the gateway open, so the
//! commands that read what the patch changes are repeated with no network.

use crate::heal::job::{Command, Role, Trace};
use crate::heal::{Input, Prepared, Step};
use healhost_base::Result;
use healhost_domain::verdict::Purpose;
use healhost_gate::layer::{Difference, Footprint, Reads, Repeat, Setup, differences};
use healhost_gate::{Entry, Mode};
use healhost_git::candidate::Candidate;
use healhost_git::mirror::{Mirror, tree::Tree};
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

impl Prepared<'_> {
    /// A doubt, if the candidate changes a file that the layer was built from, and repeating setup
    /// does not make up for that. Call it before the candidate is first checked out.
    pub async fn stale_input(&self, candidate: &Candidate) -> Step<Option<String>> {
        let patch = self.heal.input.differences_of(candidate);
        let path = self.try_repeating(&patch).await?;
        let doubt = path.map(|path| {
            format!("the patch changes {path:?}, and setup was not run again with that")
        });
        Ok(doubt.or_else(|| self.loan.as_ref()?.doubt.clone()))
    }

    /// Learns which of the commands that `changes` outdate can run again offline, and returns a
    /// path that stays stale. The trial is on the base, so that no failure is the patch's fault.
    pub async fn try_repeating(&self, changes: &[Difference]) -> Step<Option<String>> {
        let setup = self.heal.input.setup(&self.layer.footprints);
        let indices = setup.to_repeat(changes);
        let mut repeats = BTreeMap::new();
        if !indices.is_empty() {
            let task = Trace {
                // A new time makes `make` and its kind do their work again.
                touch: changes.iter().map(|it| it.path.clone()).collect(),
                commands: indices.iter().map(|&index| self.offline(index)).collect(),
            };
            let mut job = self.job(Role::Verify, task);
            job.pool_depth = 0;
            let traces = self.runner.trace(&job).await?;
            for (index, (run, reads)) in indices.into_iter().zip(traces) {
                if run.passed() {
                    let reads = reads.map(|reads| self.heal.input.tracked_only(reads));
                    repeats.insert(index, Repeat::Passed(reads));
                } else {
                    repeats.insert(index, Repeat::Failed);
                    self.unrepeatable.borrow_mut().insert(index);
                }
            }
        }
        Ok(setup.stale_path(changes, &repeats).map(str::to_owned))
    }

    /// The setup commands that `changes` outdate, and then those that go back to `commit`.
    pub fn setup_to_repeat(&self, changes: &[Difference], commit: &str) -> Vec<Command> {
        let mut indices = (self.heal.input.setup(&self.layer.footprints)).to_repeat(changes);
        indices.retain(|index| !self.unrepeatable.borrow().contains(index));
        if indices.is_empty() {
            return Vec::new();
        }
        let setup = indices.into_iter().map(|index| self.offline(index));
        setup.chain(self.heal.input.resets(commit)).collect()
    }

    fn offline(&self, index: usize) -> Command {
        let check = &self.heal.request.check;
        let mut command = Command::shell(Purpose::Setup, &check.setup[index], check.timeout_secs);
        // A package manager files its cache under the registry's name, which these can set.
        let registries = self.heal.request.gateway.variables();
        let prefix = ["env".to_owned()].into_iter().chain(registries);
        (command.argv).splice(..0, prefix.chain(OFFLINE.map(str::to_owned)));
        command
    }
}

impl Input {
    pub fn setup<'a>(&'a self, footprints: &'a [Footprint]) -> Setup<'a> {
        let inputs = &self.layer_inputs;
        Setup { inputs, footprints }
    }

    pub fn differences_of(&self, candidate: &Candidate) -> Vec<Difference> {
        let mode = |entry: &Option<Entry>| entry.as_ref().map(|entry| entry.mode);
        let changes = candidate.accepted.changes().iter();
        let changes = changes.map(|it| (&it.path[..], mode(&it.old), mode(&it.new)));
        let edited = Some(Mode::File);
        let sabotaged = (candidate.sabotaged.iter()).map(|path| (&path[..], edited, edited));
        differences(self.tree.paths(), changes.chain(sabotaged))
    }

    /// How the base differs from the commit `older`.
    pub async fn differences_since(&self, older: &str) -> Result<Vec<Difference>> {
        let mirror = Mirror {
            commit: older.to_owned(),
            ..self.mirror.clone()
        };
        let old = Tree::of(&mirror).await?;
        let new = &self.tree;
        let added = new.paths().iter().filter(|path| old.object(path).is_none());
        let changes = old.paths().iter().chain(added).filter_map(|path| {
            let [before, after] =
                [&old, new].map(|tree| tree.object(path).map(|it| (it.mode, it.id())));
            (before != after).then(|| (&path[..], before.map(|it| it.0), after.map(|it| it.0)))
        });
        Ok(differences(old.paths(), changes))
    }

    /// Drops the untracked files from a trace, and notes that there were some.
    pub fn tracked_only(&self, mut reads: Reads) -> Reads {
        let opened = reads.files.len();
        // A name that is not UTF-8 comes with replacement characters, and cannot be looked up.
        (reads.files).retain(|it| self.tree.has(it) || it.contains(char::REPLACEMENT_CHARACTER));
        reads.used_untracked = reads.files.len() < opened;
        reads
    }
}
