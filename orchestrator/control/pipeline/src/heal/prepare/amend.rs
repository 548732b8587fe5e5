//! Adds to a job's recording what another commit downloads, and makes a layer of the result.
//!
//! These runs have the gateway, so they hold no code of a fixer's: each is on an ancestor, or on the
//! base with only manifests and lockfiles changed, whose meaning the gate has checked.

use super::Prepared;
use crate::heal::ci_job::Recorded;
use crate::heal::gate::Gated;
use crate::heal::job::{Answers, Checkout, Record, Wanted};
use crate::heal::{Step, Stop};
use healhost_jobs::ci::{Part, Report};

/// Each costs a run of the job.
const MAX_ANCESTORS: usize = 3;

impl<'a> Prepared<'a> {
    /// A layer that has the dependencies of `gated`, unless this one has them or cannot.
    pub async fn with_dependencies_of(&self, gated: &Gated) -> Step<Option<Prepared<'a>>> {
        let files = &gated.origin.dependency_files;
        let lacks_them =
            |it: &&Recorded| gated.origin.moves_dependencies && it.dependency_files != *files;
        let Some(mut recorded) = self.extensible().filter(lacks_them).cloned() else {
            return Ok(None);
        };
        let Some(alone) = self.heal.dependency_files_alone(gated).await? else {
            return Ok(None);
        };
        let checkout = self.heal.input.checkout_of(&alone.candidate).await?;
        let report = self.extend(&mut recorded, checkout).await?;
        recorded.excuse_for_want_of_a_network(&report);
        recorded.dependency_files.clone_from(files);
        self.holding(&recorded).await.map(Some)
    }

    /// A layer that has the dependencies of the first few of `commits` that precede the base.
    pub async fn with_ancestors(&self, commits: &[String]) -> Step<Option<Prepared<'a>>> {
        let mirror = &self.heal.input.mirror;
        let Some(own) = self.extensible() else {
            return Ok(None);
        };
        let mut recorded = own.clone();
        for commit in commits.iter().take(MAX_ANCESTORS) {
            if healhost_git::command::is_object_id(commit)
                && mirror.is_ancestor(commit, &mirror.commit).await?
            {
                self.extend(&mut recorded, Checkout::of(commit)).await?;
            }
        }
        if recorded.digest == own.digest {
            return Ok(None);
        }
        self.holding(&recorded).await.map(Some)
    }

    pub async fn holding(&self, recorded: &Recorded) -> Step<Prepared<'a>> {
        let wanted = Wanted {
            recorded: Some(recorded.clone()),
            ..Wanted::default()
        };
        (self.heal.layer_of(wanted).await).map_err(Stop::of_one_attempt)
    }

    /// The layer's recording, if more may be downloaded. A replay has all that its proof had.
    pub fn extensible(&self) -> Option<&Recorded> {
        let request = self.heal.request;
        let may_download = request.may_download() && request.remedy.replay().is_none();
        self.layer.recorded.as_ref().filter(|_| may_download)
    }

    async fn extend(&self, recorded: &mut Recorded, checkout: Checkout) -> Step<Report> {
        let task = Record {
            answers: Answers::AsIn(recorded.digest.clone()),
            checkout: Some(checkout),
            part: Part::default(),
        };
        let recording = self
            .runner
            .record(&task, self.heal.request, &self.heal.input);
        let (report, digest) = recording.await.map_err(Stop::of_one_attempt)?;
        recorded.digest = digest;
        Ok(report)
    }
}
