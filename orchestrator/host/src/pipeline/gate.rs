//! Gate: apply the policy to a fix, and build its commit on the host.

use super::fix::{Fix, Origin};
use super::{Heal, Input, Red, Step, Stop};
use crate::candidate::Candidate;
use crate::git::short;
use crate::patch_file::Proposal;
use healhost_core::gate::{self, Accepted, Context, Leftovers, Policy, Rejection};
use healhost_core::handover::Setback;
use healhost_core::{Outcome, State};
use healhost_sandbox::Result;

impl Heal<'_> {
    pub(super) async fn gate(&self, fix: Fix, red: &Red) -> Step<(Candidate, Origin)> {
        self.enter(State::Gate, &fix.origin.summary)?;
        let Fix {
            proposal,
            mut origin,
            ..
        } = fix;
        let policy = &self.request.policy;
        let verdict = judge(
            &self.input,
            policy,
            &red.leftovers,
            proposal,
            origin.is_formatter,
        )?;
        let refuse = |rejection: Rejection| {
            self.progress
                .end(&format!("refused by the rule {}", rejection.rule()));
            let why = rejection.to_string();
            Stop::new(Outcome::Rejected, &why).teaching(Setback::Rejected(why))
        };
        let accepted = verdict.map_err(refuse)?;
        let lfs = self.input.attachments.objects_for(&accepted).await?;
        let lfs = lfs.map_err(refuse)?;
        let mut paths = accepted.changes().iter().map(|change| &change.path);
        let input = paths.find(|path| self.input.layer_inputs.contains(path));
        origin.changed_input = input.map(|path| String::from_utf8_lossy(path).into_owned());
        let message = format!("Make the check pass\n\nHeal: {}\n", self.id);
        let candidate = self.input.objects.commit(&accepted, lfs, &message).await?;
        let (files, tree) = (candidate.files, short(&candidate.tree));
        let noun = if files == 1 { "file" } else { "files" };
        self.progress
            .end(&format!("accepted {files} changed {noun}, as tree {tree}"));
        Ok((candidate, origin))
    }
}

/// Drops the leftovers, and judges the rest against the host's own copy of the base.
pub fn judge(
    input: &Input,
    policy: &Policy,
    leftovers: &Leftovers,
    proposal: Proposal,
    formatter: bool,
) -> Result<std::result::Result<Accepted, Rejection>> {
    input.tree.consult(|base| {
        let mut edits = proposal?;
        edits.retain(|edit| !leftovers.contains(&edit.path));
        policy.check_size(edits.len(), 0)?;
        let changes = edits.into_iter().map(|edit| edit.against(base)).collect();
        let scripts = &input.scripts;
        gate::judge(
            policy,
            &Context {
                base,
                scripts,
                formatter,
            },
            changes,
        )
    })
}
