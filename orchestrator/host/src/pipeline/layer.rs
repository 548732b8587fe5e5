//! Chooses the cached layer that may serve a commit.
//!
//! Setup runs the code of the branch that it is on, so a layer is as trustworthy as that branch.

use super::Heal;
use super::catch_up::{CatchUp, Position};
use crate::git::Git;
use healhost_sandbox::{Baseline, Doing, Draft, Image, Lookup, Result, sha256};
use serde::{Deserialize, Serialize};

/// No branch has this name.
const DEFAULT_BRANCH: &str = "the default branch";
/// For this long, setup at one commit is taken to give what it gave before.
const FRESH_SECS: i64 = 3600;

/// How a layer came to be. It is stored with it.
#[derive(Serialize, Deserialize)]
pub struct Label {
    pub position: Position,
    pub built_at: i64,
}

pub enum Choice<'a> {
    Cached(Baseline, Label, Option<CatchUp>),
    Missing(Draft<'a>, Label),
}

impl Label {
    /// Whether setup could give something else on `commit` now.
    pub fn may_be_stale(&self, commit: &str) -> bool {
        self.position.commit != commit || now() - self.built_at > FRESH_SECS
    }

    pub fn encode(&self) -> Result<String> {
        serde_json::to_string(self).doing("encode a layer's label")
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
                Lookup::Missing(draft) => {
                    let (position, built_at) = (wanted, now());
                    return Ok(Choice::Missing(draft, Label { position, built_at }));
                }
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

    /// All that the layer takes from the repository.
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
        must_be_fresh: bool,
    ) -> Result<Option<Choice<'_>>> {
        let mirror = &self.input.mirror;
        let Ok(label) = serde_json::from_str::<Label>(baseline.label()) else {
            return Ok(None);
        };
        if must_be_fresh && label.may_be_stale(&wanted.commit) {
            return Ok(None);
        } else if label.position == *wanted {
            return Ok(Some(Choice::Cached(baseline, label, None)));
        }
        // A name can be forced onto other history, or used again by another author.
        let (older, newer) = (&label.position.commit, &wanted.commit);
        if branch != DEFAULT_BRANCH && !mirror.is_ancestor(older, newer).await? {
            return Ok(None);
        }
        let catch_up = CatchUp::between(mirror, &label.position, wanted).await?;
        Ok(catch_up.map(|catch_up| Choice::Cached(baseline, label, Some(catch_up))))
    }
}

fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}
