//! Verify: run the same check on the candidate commit, in a fresh VM that can reach nothing.

use super::checkout::switch;
use super::fix::Origin;
use super::workspace::{EXCHANGE, Role};
use super::{Heal, Prepared, Step, Stop};
use crate::candidate::Candidate;
use crate::git;
use healhost_core::handover::Setback;
use healhost_core::verdict::Run;
use healhost_core::{Outcome, State};

/// A candidate on which the check was seen to pass. Only this module can make one.
pub struct Verified {
    candidate: Candidate,
    pub origin: Origin,
    pub vm: String,
    pub run: Run,
}

impl Verified {
    pub fn candidate(&self) -> &Candidate {
        &self.candidate
    }
}

impl Heal<'_> {
    pub(super) async fn verify(
        &self,
        prepared: &Prepared,
        (candidate, origin): (Candidate, Origin),
    ) -> Step<Verified> {
        let Candidate { commit, tree, .. } = &candidate;
        self.enter(State::Verify, &format!("running the check on tree {tree}"))?;
        let mut workspace = self.restore(prepared, Role::Verify).await?;
        workspace
            .vm
            .put(&format!("{EXCHANGE}/pack"), &candidate.pack)
            .await?;
        let attachments = &self.input.attachments;
        attachments
            .hand_over(&candidate.lfs, &mut workspace.vm)
            .await?;
        let checkout = format!(
            "git unpack-objects -q <{EXCHANGE}/pack
{}
git rev-parse 'HEAD^{{tree}}'",
            switch(commit)
        );
        let (checked_out, seen) = workspace.capture(&checkout, 64 << 10).await?;
        if !checked_out.passed() || git::text(&seen) != *tree {
            let reason = format!(
                "the candidate was not checked out: {}",
                checked_out.explain()
            );
            return Err(Stop::new(Outcome::Unverified, reason));
        }

        let run = workspace.measure().await?;
        self.keep_pictures(&mut workspace).await?;
        workspace.close()?;
        if !run.passed() {
            self.progress.end(&format!("still red: {}", run.describe()));
            let reason = format!("with the patch, in a fresh VM, {}", run.explain());
            if let Some(doubt) = origin.changed_input.as_ref().and(origin.doubt()) {
                return Err(Stop::new(
                    Outcome::NeedsHuman,
                    format!("{reason}, but {doubt}"),
                ));
            }
            let patch = candidate.patch;
            let stop = Stop::new(Outcome::Unverified, reason);
            return Err(stop.teaching(Setback::Unverified { patch, run }));
        }
        self.progress.end("green: the check passed in a fresh VM");
        Ok(Verified {
            vm: workspace.vm.id().to_owned(),
            candidate,
            origin,
            run,
        })
    }
}
