//! Chooses the cached layer that may serve a commit.
//!
//! Setup runs the code of the branch that it is on, so a layer is as trustworthy as that branch.

use super::Builder;
use crate::heal::ci_job::{Recorded, Warm};
use crate::heal::job::{Checkout, Wanted};
use crate::heal::prepare::Position;
use crate::heal::vm::hooks;
use crate::heal::{Remedy, copies};
use healhost_base::{Context, Error, Result, sha256};
use healhost_gate::LayerInputs;
use healhost_gate::layer::{Footprint, Reads};
use healhost_sandbox::{Baseline, Draft, Lookup};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// Stands for the default branch in a layer's key. No branch can have this name.
const DEFAULT_BRANCH: &str = "the default branch";
/// How long a recording of the newest releases counts as that.
const RECORDING_LIFE_SECS: i64 = 3600;
/// How much older than CI's run a recording may be, if it was made ahead.
const WARM_LIFE_SECS: i64 = 24 * 3600;
/// The most that the sandbox stores with a baseline, less room for a fleet's seal.
const MAX_LABEL: usize = 63 << 10;

/// Each look-up after the second means that another heal has just replaced the layer, or that a
/// worker is lying.
const MAX_LOOK_UPS: usize = 64;

/// How a layer came to be. It is stored with it.
#[derive(Serialize, Deserialize)]
pub struct Label {
    pub position: Position,
    pub built_at: i64,
    /// One for each setup command.
    pub footprints: Vec<Footprint>,
    pub recorded: Option<Recorded>,
    pub hooks: hooks::Installed,
}

#[expect(clippy::large_enum_variant, reason = "a heal has one, briefly")]
pub enum Choice<'a> {
    Cached(Baseline, Label, Option<Checkout>),
    Missing(Draft<'a>, Position),
}

impl Label {
    /// Forgets the longest traces until the rest fit, which makes the layer serve no other commit.
    pub fn encode(&mut self) -> Result<String> {
        loop {
            let text = serde_json::to_string(self).context("encode a layer's label")?;
            let traces = self.footprints.iter_mut().map(|it| &mut it.reads);
            let size = |reads: &Reads| reads.files.len() + reads.directories.len();
            let longest = (traces.filter(|it| it.is_some())).max_by_key(|it| it.as_ref().map(size));
            match longest {
                Some(reads) if text.len() > MAX_LABEL => *reads = None,
                _ => return Ok(text),
            }
        }
    }
}

impl Builder<'_> {
    /// In place of a layer that is unfit, only one made since then, at this very commit, will do.
    pub async fn choose(&self, asked: &Wanted) -> Result<Choice<'_>> {
        let failed = asked.unfit;
        let wanted = Position::of(self.input).await?;
        let own = self.branch();
        let own = own.as_deref();
        let identity = self.layer_identity()?;
        let look_up_by = async |recipe: &Value, branch: Option<&str>, unfit| {
            let key = json!([identity, recipe, branch.unwrap_or(DEFAULT_BRANCH)]).to_string();
            (self.sandbox.baseline_other_than(self.image, &key, unfit)).await
        };
        if asked.may_be_warm
            && self.could_use_a_warm_recording()
            && let Lookup::Cached(baseline) = look_up_by(&self.recipe(true), None, None).await?
            && let Some(choice) = self.fit(baseline, None, &wanted, false).await?
        {
            return Ok(choice);
        }
        let recipe = self.recipe(self.request.is_warming());
        let look_up = async |branch: Option<&str>, unfit| look_up_by(&recipe, branch, unfit).await;
        if own.is_some() && failed.is_none() {
            for branch in [own, None] {
                if let Lookup::Cached(baseline) = look_up(branch, None).await?
                    && let Some(choice) = self.fit(baseline, branch, &wanted, false).await?
                {
                    return Ok(choice);
                }
            }
        }
        let mut unfit = failed;
        for _ in 0..MAX_LOOK_UPS {
            let baseline = match look_up(own, unfit).await? {
                Lookup::Missing(draft) => return Ok(Choice::Missing(draft, wanted)),
                Lookup::Cached(baseline) => baseline,
            };
            unfit = Some(baseline.edition());
            if let Some(choice) = self.fit(baseline, own, &wanted, failed.is_some()).await? {
                return Ok(choice);
            }
        }
        Err(Error::Internal(
            "the cache keeps offering layers that do not fit".into(),
        ))
    }

    fn could_use_a_warm_recording(&self) -> bool {
        let is_for_a_patch = matches!(
            self.request.remedy,
            Remedy::Fixers(_) | Remedy::Patch(_) | Remedy::Carried(_)
        );
        // No worker has one, and a worker's word for it could not be checked.
        is_for_a_patch && self.input.ci_job.is_some() && self.sandbox.worker().is_none()
    }

    /// All that is run to build the layer. One that `is_warm` is for no run of CI in particular.
    fn recipe(&self, is_warm: bool) -> Value {
        let base = &self.input.incident.base;
        let (check, run) = (&self.request.check, &self.request.ci_run);
        let checkouts = self.input.checkouts(&self.sandbox.fixer_command());
        let plumbing = checkouts.into_iter().chain(self.input.resets(base));
        let plumbing = plumbing.map(|command| command.argv.join(" ").replace(base, "BASE"));
        json!([
            plumbing.collect::<Vec<_>>(),
            check.setup,
            copies::finder(check),
            check.env,
            hooks::digest(),
            self.input.ci_job.as_ref().map(|job| match is_warm {
                true => json!([job.workflow, job.name]),
                false => json!([check.job, self.input.last_green, run.event, run.as_of]),
            }),
            self.request.gateway.identity(),
            self.given.map(|recorded| &recorded.digest),
        ])
    }

    /// What the layer is known to take from the repository before its setup runs.
    fn layer_identity(&self) -> Result<Value> {
        let input = &self.input;
        let manifests = LayerInputs::manifests().context("read the list of manifests")?;
        // Git would not convert an unchanged file again when its attributes change.
        let is_input = |path: &[u8]| {
            let is_workflow = || str::from_utf8(path).is_ok_and(healhost_workflows::is_workflow);
            path.ends_with(b".gitattributes")
                || input.layer_inputs.contains(path)
                || input.ci_job.is_some()
                    && (is_workflow() || input.scripts.is_ci_file(path) || manifests.contains(path))
        };
        let shallow = std::fs::read(input.mirror.path.join("shallow")).unwrap_or_default();
        Ok(json!([
            sha256(self.request.source.identity()),
            sha256(&shallow),
            input.tree.digest(is_input),
            input.attachments.digest(),
        ]))
    }

    /// The base's branch, unless that is the default one. A commit on none is a branch of its own.
    fn branch(&self) -> Option<String> {
        let input = self.input;
        let holder = input.branches.holder.as_ref();
        (!input.is_on_default_branch).then(|| holder.unwrap_or(&input.mirror.commit).clone())
    }

    /// Whether a recording that was made ahead is near enough to what CI ran.
    async fn is_near(&self, recorded: &Recorded, warm: &Warm) -> Result<bool> {
        let (input, as_of) = (self.input, self.request.ci_run.as_of.as_deref());
        let ran_at = as_of.map(str::parse::<jiff::Timestamp>).transpose();
        let ran_at = ran_at
            .context("read the time of the run")?
            .map_or_else(now, |it| it.as_second());
        let (life, green) = match self.request.is_warming() {
            // It is renewed while it still serves.
            true => (WARM_LIFE_SECS / 2, Some(&input.mirror.commit)),
            false => (WARM_LIFE_SECS, input.last_green.as_ref()),
        };
        // A failure of an older commit may have been mended since, so it is no excuse.
        let has_right_excuses = recorded.excused.is_empty() || green == Some(&recorded.commit);
        Ok(has_right_excuses
            && (0..life).contains(&(ran_at - warm.recorded_at))
            && (input
                .mirror
                .is_ancestor(&recorded.commit, &input.mirror.commit))
            .await?)
    }

    /// Whether a layer's recording, if it has one, may serve this heal.
    async fn is_current(&self, label: &Label) -> Result<bool> {
        let Some(recorded) = &label.recorded else {
            return Ok(true);
        };
        let proven = self.request.proven_job();
        let is_recent = now() - label.built_at < RECORDING_LIFE_SECS;
        let is_wanted = match proven {
            Some(proven) => proven.recording == recorded.digest,
            None if self.given.is_some() => true,
            None if let Some(warm) = &recorded.warm => self.is_near(recorded, warm).await?,
            // A replay's layer has the recording, but not what its runs showed.
            None => {
                !recorded.commit.is_empty() && (is_recent || self.request.ci_run.as_of.is_some())
            }
        };
        // The proof will name it, so the host must still have it.
        Ok(is_wanted && self.load(&recorded.digest).is_ok())
    }

    async fn fit(
        &self,
        baseline: Baseline,
        branch: Option<&str>,
        wanted: &Position,
        must_be_own: bool,
    ) -> Result<Option<Choice<'_>>> {
        let mirror = &self.input.mirror;
        let Ok(label) = serde_json::from_str::<Label>(baseline.label()) else {
            return Ok(None);
        };
        let setup = self.input.setup(&label.footprints);
        // A replay wants the very layer that the proof names.
        if setup.has_expired(now() - label.built_at) && self.request.remedy.replay().is_none()
            || !self.is_current(&label).await?
        {
            return Ok(None);
        } else if label.position == *wanted {
            return Ok(Some(Choice::Cached(baseline, label, None)));
        } else if must_be_own {
            return Ok(None);
        }
        // A name can be forced onto other history, or used again by another author.
        let older = &label.position.commit;
        if branch.is_some() && !mirror.is_ancestor(older, &wanted.commit).await? {
            return Ok(None);
        }
        let Some(catch_up) = label.position.catch_up(mirror, wanted).await? else {
            return Ok(None);
        };
        let serves = label.footprints.is_empty()
            || setup.serves(&self.input.differences_since(older).await?);
        Ok(serves.then_some(Choice::Cached(baseline, label, Some(catch_up))))
    }
}

pub fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}
