//! Chooses the cached layer that may serve a commit.
//!
//! Setup runs the code of the branch that it is on, so a layer is as trustworthy as that branch.

use super::Heal;
use super::catch_up::{CatchUp, Position};
use healhost_base::{Context, Result, sha256};
use healhost_gate::layer::{Difference, Footprint, differences};
use healhost_git::Git;
use healhost_git::mirror::Mirror;
use healhost_git::mirror::tree::Tree;
use healhost_sandbox::{Baseline, Draft, Image, Lookup};
use serde::{Deserialize, Serialize};

/// No branch has this name.
const DEFAULT_BRANCH: &str = "the default branch";
/// The most that the sandbox stores with a baseline.
const MAX_LABEL: usize = 64 << 10;

/// How a layer came to be. It is stored with it.
#[derive(Serialize, Deserialize)]
pub struct Label {
    pub position: Position,
    pub built_at: i64,
    /// One for each setup command.
    pub footprints: Vec<Footprint>,
}

pub enum Choice<'a> {
    Cached(Baseline, Label, Option<CatchUp>),
    Missing(Draft<'a>, Position),
}

impl Label {
    /// For a layer whose setup has just ended.
    pub fn new(position: Position, footprints: Vec<Footprint>) -> Self {
        Self {
            position,
            built_at: now(),
            footprints,
        }
    }

    /// Forgets the longest traces until the rest fit, which makes the layer serve no other commit.
    pub fn encode(&mut self) -> Result<String> {
        loop {
            let text = serde_json::to_string(self).context("encode a layer's label")?;
            let traces = self.footprints.iter_mut().map(|it| &mut it.reads);
            let longest = traces.filter(|reads| reads.is_some()).max_by_key(|reads| {
                reads
                    .as_ref()
                    .map(|it| it.files.len() + it.directories.len())
            });
            match longest {
                Some(reads) if text.len() > MAX_LABEL => *reads = None,
                _ => return Ok(text),
            }
        }
    }
}

impl Heal<'_> {
    /// Given a layer that `failed`, only one made since then, at this very commit, will do.
    pub(super) async fn choose_layer<'a>(
        &'a self,
        image: &'a Image,
        recipe: &serde_json::Value,
        failed: Option<&Baseline>,
    ) -> Result<Choice<'a>> {
        let (sandbox, wanted) = (&self.sandbox, Position::of(&self.input.mirror).await?);
        let (branch, identity) = (self.branch().await?, self.layer_identity());
        let content = |branch: &str| serde_json::json!([identity, recipe, branch]).to_string();
        let mut unfit = failed.map(Baseline::edition);
        if branch != DEFAULT_BRANCH && failed.is_none() {
            for branch in [&branch, DEFAULT_BRANCH] {
                if let Lookup::Cached(baseline) = sandbox.baseline(image, &content(branch)).await?
                    && let Some(choice) = self.fit(baseline, branch, &wanted, false).await?
                {
                    return Ok(choice);
                }
            }
        }
        loop {
            match sandbox
                .baseline_other_than(image, &content(&branch), unfit)
                .await?
            {
                Lookup::Missing(draft) => return Ok(Choice::Missing(draft, wanted)),
                Lookup::Cached(baseline) => {
                    unfit = Some(baseline.edition());
                    if let Some(choice) = self
                        .fit(baseline, &branch, &wanted, failed.is_some())
                        .await?
                    {
                        return Ok(choice);
                    }
                }
            }
        }
    }

    /// What the layer is known to take from the repository before its setup runs.
    fn layer_identity(&self) -> serde_json::Value {
        let input = &self.input;
        // Git would not convert an unchanged file again when its attributes change.
        let is_input =
            |path: &[u8]| path.ends_with(b".gitattributes") || input.layer_inputs.contains(path);
        let shallow = std::fs::read(input.mirror.path.join("shallow")).unwrap_or_default();
        serde_json::json!([
            sha256(self.request.source.identity()),
            sha256(&shallow),
            input.tree.digest(is_input),
            input.attachments.digest(),
        ])
    }

    /// The branch that the mirror has the base on. A commit on none is a branch of its own.
    async fn branch(&self) -> Result<String> {
        let (mirror, revision) = (&self.input.mirror, &self.request.revision);
        if self.input.is_on_default_branch {
            return Ok(DEFAULT_BRANCH.to_owned());
        }
        let list = [
            "for-each-ref",
            "--format=%(HEAD)%(refname)",
            "--contains",
            &mirror.commit,
        ];
        let list = Git::at(&mirror.path)
            .args(list)
            .args(["refs/heads", "refs/remotes"]);
        let listing = list.line().await?;
        let is_asked_for = |line: &&str| match &**revision {
            "HEAD" => line.starts_with('*'),
            name => line.ends_with(&format!("/{name}")),
        };
        let line = listing
            .lines()
            .find(is_asked_for)
            .or(listing.lines().next());
        Ok(line
            .map_or(&*mirror.commit, |line| line.trim_start_matches(['*', ' ']))
            .to_owned())
    }

    async fn fit(
        &self,
        baseline: Baseline,
        branch: &str,
        wanted: &Position,
        must_be_own: bool,
    ) -> Result<Option<Choice<'_>>> {
        let mirror = &self.input.mirror;
        let Ok(label) = serde_json::from_str::<Label>(baseline.label()) else {
            return Ok(None);
        };
        let setup = self.setup(&label.footprints);
        // A replay wants the very layer that the proof names.
        if setup.has_expired(now() - label.built_at) && self.request.remedy.replay().is_none() {
            return Ok(None);
        } else if label.position == *wanted {
            return Ok(Some(Choice::Cached(baseline, label, None)));
        } else if must_be_own {
            return Ok(None);
        }
        // A name can be forced onto other history, or used again by another author.
        let (older, newer) = (&label.position.commit, &wanted.commit);
        if branch != DEFAULT_BRANCH && !mirror.is_ancestor(older, newer).await? {
            return Ok(None);
        }
        let Some(catch_up) = CatchUp::between(mirror, &label.position, wanted).await? else {
            return Ok(None);
        };
        let serves =
            label.footprints.is_empty() || setup.serves(&self.differences_since(older).await?);
        Ok(serves.then_some(Choice::Cached(baseline, label, Some(catch_up))))
    }

    /// How the base differs from the commit `older`.
    pub(super) async fn differences_since(&self, older: &str) -> Result<Vec<Difference>> {
        let mirror = Mirror {
            commit: older.to_owned(),
            ..self.input.mirror.clone()
        };
        let (old, new) = (Tree::of(&mirror).await?, &self.input.tree);
        let added = new.paths().iter().filter(|path| old.object(path).is_none());
        let changes = old.paths().iter().chain(added).filter_map(|path| {
            let [before, after] =
                [&old, new].map(|tree| tree.object(path).map(|it| (it.mode, it.id())));
            (before != after).then(|| (&path[..], before.map(|it| it.0), after.map(|it| it.0)))
        });
        Ok(differences(old.paths(), changes))
    }
}

fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}
