//! One patch for a red commit: it is held to each other check that CI failed there, and the fixers
//! add to it where it does not mend one.

use super::fix::Proposed;
use super::gate::Gated;
use super::job::Wanted;
use super::{Heal, Red, Request, Step, Stop, Verified};
use healhost_base::Error;
use healhost_base::text::one_line;
use healhost_domain::Outcome;
use healhost_ledger::db::REBUILD;

const MAX_CLAUSE: usize = 400;

impl Heal<'_> {
    /// The patch that an earlier heal made for those checks, if it still applies.
    pub async fn earlier_patch(&self) -> Step<Option<Proposed>> {
        let Some(carried) = &self.request.start_from else {
            return Ok(None);
        };
        let base = (&*self.input.mirror.commit, &self.input.tree);
        let proposal = carried
            .patch
            .propose(&self.input.objects, base, &self.request.policy);
        Ok(Some(Proposed {
            proposal: proposal.await?,
            origin: carried.origin.clone(),
            model_failure: None,
            stands_alone: false,
        }))
    }

    /// `first` mends this heal's own check, and so does the patch that is returned.
    pub async fn mend_the_other_checks(&self, red: &Red<'_>, first: Verified) -> Step<Verified> {
        let others = &self.request.also_red;
        if others.is_empty() {
            return Ok(first);
        }
        let mut patch = first.gated().clone();
        let mut results = Vec::new();
        for request in others {
            let result = unless_a_fault(Box::pin(self.hold_to(request, &patch, true)).await)?;
            let measured = result.as_ref().map_or(&patch, Verified::gated).clone();
            results.push((measured.candidate.tree.clone(), result));
            patch = measured;
        }

        let mut verified = first;
        if patch.candidate.tree != verified.candidate().tree {
            (self.progress).begin("verify", "running the first check with the whole patch");
            let again = async {
                let gated = self.pass_the_gate(patch.proposed(), red).await?;
                self.examine(red, gated).await
            };
            match unless_a_fault(again.await)? {
                Ok(whole) => verified = whole,
                Err(stop) => {
                    (verified.findings.evidence).push(clause("a larger patch was given up", &stop))
                }
            }
        }
        for (request, (tree, mut result)) in others.iter().zip(results) {
            if result.is_ok() && tree != verified.candidate().tree {
                result =
                    unless_a_fault(Box::pin(self.hold_to(request, verified.gated(), false)).await)?;
            }
            self.add_finding(&mut verified, request, result).await?;
        }
        // An offer is made of the last patch that was saved.
        self.save(verified.candidate(), &verified.gated().origin)?;
        Ok(verified)
    }

    /// Reproduces another red check, and verifies `patch` or what the fixers make of it.
    async fn hold_to(&self, request: &Request, patch: &Gated, may_add: bool) -> Step<Verified> {
        (self.progress).begin("verify", &format!("turning to {}", name(request)));
        let scratch = self.new_scratch()?;
        let other = match self
            .nested(request, self.input.mirror.clone(), scratch.path())
            .await
        {
            Err(Error::InvalidInput(why)) => return Err(Stop::new(Outcome::Skipped, why)),
            other => other?,
        };
        other.require_a_runnable_job()?;
        let mut prepared = other.prepare(Wanted::warm_if_possible()).await?;
        let first_try = prepared.reproduce().await;
        let red = match first_try {
            Err(stop) if prepared.could_explain(stop.outcome) => {
                self.note(REBUILD, &stop.reason)?;
                prepared = other.prepare(prepared.another()).await?;
                prepared.reproduce().await?
            }
            red => red?,
        };
        if red.run.passed() {
            return Err(Stop::new(Outcome::AlreadyGreen, "it passes on the base"));
        } else if may_add {
            return Box::pin(other.mend(&red, Some(patch.proposed()))).await;
        }
        let gated = other.gate(patch.proposed(), &red).await?;
        other.verify(&red, gated).await
    }

    async fn add_finding(
        &self,
        verified: &mut Verified,
        request: &Request,
        result: Step<Verified>,
    ) -> Step<()> {
        let candidate = verified.candidate().clone();
        let findings = &mut verified.findings;
        let name = name(request);
        let stop = match result {
            Err(stop) => stop,
            Ok(other) => {
                (findings.evidence).push(format!("{name} went from red to green too"));
                let mut doubts = other.findings.doubts;
                doubts.retain(|doubt| !findings.doubts.contains(doubt));
                findings.doubts.extend(doubts);
                return Ok(());
            }
        };
        match stop.outcome {
            Outcome::Skipped => findings
                .evidence
                .push(clause(&format!("{name} was not run"), &stop)),
            Outcome::Environment => findings
                .doubts
                .push(clause(&format!("{name} was not run"), &stop)),
            Outcome::AlreadyGreen | Outcome::Flaky => {
                let kept = Box::pin(self.keep_one_green(request, &candidate, findings)).await;
                findings
                    .doubts
                    .extend(unless_a_fault(kept)?.err().map(|stop| stop.reason));
            }
            _ => findings
                .doubts
                .push(clause(&format!("{name} stays red"), &stop)),
        }
        Ok(())
    }
}

/// Another check's ending is only a finding, unless it is healhost's own fault.
fn unless_a_fault<T>(result: Step<T>) -> Step<Step<T>> {
    match result {
        Err(stop) if stop.outcome == Outcome::Error => Err(stop),
        result => Ok(result),
    }
}

fn name(request: &Request) -> String {
    let check = &request.check;
    let kind = if check.job.is_some() { "job" } else { "check" };
    format!(
        "the {kind} {:?}",
        check.name.as_deref().unwrap_or(&check.run)
    )
}

fn clause(lead: &str, stop: &Stop) -> String {
    format!("{lead}: {}", one_line(&stop.reason, MAX_CLAUSE))
}
