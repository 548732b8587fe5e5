//! The repository's other checks, each of which must stay green if it was.
//!
//! One is run on the base only if it fails with the patch, since most pass.

use super::measure::Subject;
use super::verify::{Findings, refusal};
use super::{Heal, Step, Stop};
use crate::candidate::Candidate;
use healhost_core::Outcome;
use healhost_sandbox::Error;

impl Heal<'_> {
    pub(super) async fn keep_others_green(
        &self,
        candidate: &Candidate,
        findings: &mut Findings,
    ) -> Step<()> {
        for request in &self.request.others {
            let name = format!(
                "the check {:?}",
                request.check.name.as_deref().unwrap_or("")
            );
            let scratch = self.new_scratch()?;
            let mirror = self.input.mirror.clone();
            let evidence = match self.aside(request, mirror, scratch.path()).await {
                Ok(other) => other.keep_green(&name, candidate, findings).await?,
                Err(Error::Unusable(why)) => {
                    findings.doubts.push(format!("{name} was not run: {why}"));
                    continue;
                }
                Err(fault) => return Err(fault.into()),
            };
            self.progress.note(&evidence);
            findings.evidence.push(evidence);
        }
        Ok(())
    }

    /// Returns a clause on how this check fared.
    async fn keep_green(
        &self,
        name: &str,
        candidate: &Candidate,
        findings: &mut Findings,
    ) -> Step<String> {
        let prepared = match self.prepare(None).await {
            Err(Stop {
                outcome: Outcome::Environment,
                reason,
                ..
            }) => return Ok(format!("{name} cannot run on the base either: {reason}")),
            prepared => prepared?,
        };
        prepared.expect(self.request.runs);
        for _ in 0..self.request.runs {
            let patched = self
                .try_out(&prepared, Some(candidate), Subject::Patch)
                .await?;
            if patched.run.passed() {
                continue;
            }
            // One red run on the base may be chance, which would excuse anything.
            for _ in 0..self.request.runs {
                if self
                    .try_out(&prepared, None, Subject::Base)
                    .await?
                    .run
                    .passed()
                {
                    let failure = patched.run.explain();
                    return Err(refusal(format!(
                        "{name} passes on the base, but with the patch {failure}"
                    )));
                }
            }
            return Ok(format!(
                "{name} fails with the patch, as it does on the base"
            ));
        }
        let script = candidate.changed(|path| self.input.scripts.contains(path));
        let script = script.map(|path| format!("the patch changes {path:?}, which it executes"));
        let doubt = script.or(self.stale_input(&prepared, candidate).await?);
        (findings.doubts).extend(doubt.map(|doubt| format!("{name} passed, although {doubt}")));
        Ok(format!("{name} passes with the patch"))
    }
}
