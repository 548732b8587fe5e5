//! Layers that are made before CI goes red.
//!
//! A job's warm layer has what the job downloaded on an earlier, green commit. Whenever that could
//! be why a run ended as it did, the heal records the job as CI saw it, and asks again.

use super::Prepared;
use crate::heal::job::Wanted;
use crate::heal::measure::Subject;
use crate::heal::vm::VmHost;
use crate::heal::{Input, Red, Request, Step, Stop};
use crate::progress::Progress;
use crate::sandbox::Vms;
use futures_util::TryStreamExt;
use healhost_base::{Error, Result, random_id};
use healhost_ci_logs::digest::{Digest, share_a_test};
use healhost_domain::Outcome;
use healhost_git::command::short;
use healhost_jobs::ci::{Report, Step as JobStep};
use healhost_ledger::StateDir;
use healhost_ledger::db::REBUILD;
use healhost_ledger::layout::MIRRORS;

/// Whether the cache has the layer that `request` would make. It enters nothing in the ledger.
pub async fn is_warm(
    request: &Request,
    state: &StateDir,
    vms: &Vms,
    progress: &Progress,
) -> Result<bool> {
    let id = random_id()?;
    let claim = state.claim_heal(&id)?;
    let _in_use = state.store.use_cache(MIRRORS)?;
    let input = Input::gather(request, &state.store.directory(MIRRORS)?, claim.path()).await?;
    if let Some(why) = input.skip_reason() {
        return Err(Error::Declined(why));
    }
    let host = VmHost::new(&id, state, vms, progress);
    Ok(vms.sandbox.has_image(&request.image)? && host.has_layer(request, &input).await?)
}

impl Wanted {
    pub fn warm_if_possible() -> Self {
        Self {
            may_be_warm: true,
            ..Self::default()
        }
    }
}

impl<'a> Prepared<'a> {
    /// The end of a heal that was only to make this layer.
    pub fn warmed(&self) -> Stop {
        let commit = short(&self.layer.position.commit);
        Stop::new(
            Outcome::Recorded,
            format!("the baseline of {commit} is ready for later heals"),
        )
    }

    pub fn has_older_downloads(&self) -> bool {
        self.layer.recorded.iter().any(|it| it.warm.is_some())
    }

    /// CI may also have failed for a release that this layer is too old to have.
    pub fn may_hide_part_of_cis_failure(&self, here: &Digest) -> bool {
        let ci = self.heal.request.ci.as_ref();
        self.has_older_downloads() && ci.is_some_and(|ci| !is_all_of(ci, here))
    }

    /// Whether a run may have failed for something that the green commit's job did not do.
    pub fn may_be_too_old_for(&self, steps: &Report) -> bool {
        let warm = self.layer.recorded.as_ref().and_then(|it| it.warm.as_ref());
        warm.is_some_and(|warm| {
            let is_new =
                |step: &JobStep| !step.missed.is_empty() || warm.steps_not_run.contains(&step.name);
            steps.failures().any(is_new)
        })
    }

    /// Otherwise this layer's newer downloads, and not a patch, could be why the job passes.
    pub async fn require_still_red(&self, red: &Red<'_>) -> Step<()> {
        let runs = if red.run.passed() { 0 } else { self.runs()? };
        let mut runs = self.in_batches((0..runs).map(|_| self.run_base(Subject::Base)));
        while let Some(base) = runs.try_next().await? {
            if base.run.passed() {
                let reason =
                    "the job fails on the base only with the downloads that were recorded ahead";
                return Err(Stop::new(Outcome::Flaky, reason));
            }
        }
        Ok(())
    }

    /// The layer that the heal would have had without a warm one.
    pub async fn as_ci_saw_it(&self, why: &str) -> Step<Prepared<'a>> {
        self.heal.note(REBUILD, why)?;
        (self.heal.layer_of(self.another()).await).map_err(Stop::of_one_attempt)
    }
}

fn is_all_of(ci: &Digest, here: &Digest) -> bool {
    let own = here.tests.failed();
    match &ci.tests.failed()[..] {
        [] => ci.fingerprint == here.fingerprint,
        tests => tests.iter().all(|test| share_a_test(&[test], &own)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_test_that_failed_in_ci_must_fail_here() {
        let of = |log: &str| Digest::of(log.as_bytes(), 4000);
        let one =
            of("=== short test summary info ===\nFAILED test_a.py::test_sum\n1 failed in 0.01s\n");
        let two = of(
            "=== short test summary info ===\nFAILED test_a.py::test_sum\nFAILED test_a.py::test_url\n2 failed in 0.01s\n",
        );
        assert!(is_all_of(&one, &one) && is_all_of(&one, &two) && !is_all_of(&two, &one));
        let lint = of("a.py:1:1: error: bad name\n");
        assert!(is_all_of(&lint, &lint) && !is_all_of(&lint, &one) && !is_all_of(&of(""), &one));
    }
}
