//! Gate: apply the policy to a fix, and build its commit on the host.

use super::fix::{Fix, Origin};
use super::{Heal, Input, Red, Step, Stop};
use healhost_base::{Error, Result};
use healhost_domain::fixer_input::AttemptFeedback;
use healhost_domain::{Outcome, State};
use healhost_gate::{Accepted, Hunks, JudgeContext, Leftovers, Policy, Rejection};
use healhost_git::candidate::Candidate;
use healhost_git::command::short;
use healhost_git::patch_file::Proposal;

/// The gate's answer, unless the host failed.
type Judged<T> = Result<std::result::Result<T, Rejection>>;

pub struct Gated {
    pub candidate: Candidate,
    pub hunks: Hunks,
}

impl Heal<'_> {
    pub(super) async fn gate(&self, fix: Fix, red: &Red) -> Step<(Gated, Origin)> {
        let Fix {
            proposal, origin, ..
        } = fix;
        let summary = origin.claim.as_ref().and_then(|it| it.summary.clone());
        let proposed = healhost_ledger::db::Payload::PatchProposed { summary };
        self.enter_with(State::Gate, &origin.summary, &proposed)?;
        let (policy, formatter) = (&self.request.policy, origin.is_formatter);
        let accepted = judge(&self.input, policy, &red.leftovers, proposal, formatter)?;
        let secrets = self.request.secrets();
        let accepted = accepted.and_then(|all| all.check_secrets(&secrets).map(|()| all));
        let gated = self.commit(accepted, &origin).await?.map_err(|rejection| {
            self.progress
                .end(&format!("refused by the rule {}", rejection.rule()));
            let why = rejection.to_string();
            Stop::new(Outcome::Rejected, &why).teaching(AttemptFeedback::Rejected(why))
        })?;
        self.keep(&gated.candidate, &origin)?;
        let Candidate { accepted, tree, .. } = &gated.candidate;
        let (files, tree) = (accepted.changes().len(), short(tree));
        let noun = if files == 1 { "file" } else { "files" };
        self.progress
            .end(&format!("accepted {files} changed {noun}, as tree {tree}"));
        Ok((gated, origin))
    }

    /// Ends a heal whose given patch was refused as it was read, before it costs a VM.
    pub(super) fn refuse_early(&self) -> Step<()> {
        match &self.input.proposal {
            Some(Err(rejection)) => Err(Stop::new(Outcome::Rejected, rejection.to_string())),
            _ => Ok(()),
        }
    }

    /// The given patch, judged before any check has shown what it leaves behind.
    pub(super) async fn gate_unseen(&self) -> Result<Gated> {
        let proposal = self.input.proposal.clone().unwrap_or(Ok(Vec::new()));
        let policy = &self.request.policy;
        let none = (self.input.tree).consult(|base| Leftovers::new(policy, base, &[]))?;
        let accepted = judge(&self.input, policy, &none, proposal, false)?;
        let gated = self.commit(accepted, &Origin::default()).await?;
        gated.map_err(|why| Error::InvalidInput(format!("the gate refuses the patch: {why}")))
    }

    /// Some of a patch's hunks, as a patch that has passed the gate in its own right.
    pub(super) async fn part(
        &self,
        whole: &Gated,
        hunks: &[usize],
        origin: &Origin,
    ) -> Judged<Gated> {
        let (policy, changes) = (&self.request.policy, whole.hunks.select(hunks));
        let judge = |context: &JudgeContext| healhost_gate::judge(policy, context, changes);
        let accepted = self.input.in_context(origin.is_formatter, judge)?;
        self.commit(accepted, origin).await
    }

    async fn commit(
        &self,
        accepted: std::result::Result<Accepted, Rejection>,
        origin: &Origin,
    ) -> Judged<Gated> {
        let (accepted, lfs) = match accepted {
            Err(rejection) => return Ok(Err(rejection)),
            Ok(accepted) => match self.input.attachments.objects_for(&accepted).await? {
                Err(rejection) => return Ok(Err(rejection)),
                Ok(lfs) => (accepted, lfs),
            },
        };
        let cut = |context: &JudgeContext| Hunks::of(&self.request.policy, context, &accepted);
        let hunks = self.input.in_context(origin.is_formatter, cut)?;
        let message = format!("Make the check pass\n\nHeal: {}\n", self.id);
        let candidate = self.input.objects.commit(accepted, lfs, &message).await?;
        Ok(Ok(Gated { candidate, hunks }))
    }
}

/// Drops the ignored files, and judges the rest against the host's own copy of the base.
pub fn judge(
    input: &Input,
    policy: &Policy,
    leftovers: &Leftovers,
    proposal: Proposal,
    formatter: bool,
) -> Judged<Accepted> {
    input.in_context(formatter, |context| {
        let mut edits = proposal?;
        edits.retain(|edit| !leftovers.is_excluded(&edit.path));
        policy.check_size(edits.len(), 0)?;
        let changes = edits.into_iter().map(|edit| edit.against(context.base));
        healhost_gate::judge(policy, context, changes.collect())
    })
}

impl Input {
    pub(super) fn in_context<T>(
        &self,
        formatter: bool,
        work: impl FnOnce(&JudgeContext) -> T,
    ) -> Result<T> {
        let scripts = &self.scripts;
        self.tree.consult(|base| {
            work(&JudgeContext {
                base,
                scripts,
                formatter,
            })
        })
    }
}
