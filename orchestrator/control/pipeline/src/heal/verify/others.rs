//! The repository's other checks, none of which the patch may make worse.
//!
//! One is run on the base only if it fails with the patch, since most pass.

use super::{Findings, refusal};
use crate::heal::measure::{Measured, Subject};
use crate::heal::{Heal, Prepared, Request, Step, Stop};
use futures_util::{StreamExt, TryStreamExt, stream};
use healhost_base::Error;
use healhost_base::text::one_line;
use healhost_domain::Outcome;
use healhost_domain::red_on_both::{Failure, Finding, compare};
use healhost_git::candidate::Candidate;
use healhost_secrets::scrub;

/// Leaves room for the gateway's advice.
const MAX_CLAUSE: usize = 1500;

impl Heal<'_> {
    pub async fn keep_others_green(&self, candidate: &Candidate, at_once: usize) -> Step<Findings> {
        let others = stream::iter(&self.request.others).map(async |request| {
            let mut findings = Findings::default();
            Box::pin(self.keep_one_green(request, candidate, &mut findings)).await?;
            Step::Ok(findings)
        });
        let mut all = Findings::default();
        for findings in others.buffered(at_once).try_collect::<Vec<_>>().await? {
            all.add(findings);
        }
        Ok(all)
    }

    pub async fn keep_one_green(
        &self,
        request: &Request,
        candidate: &Candidate,
        findings: &mut Findings,
    ) -> Step<()> {
        let name = request.check.name.as_deref().unwrap_or("");
        let name = format!("the check {name:?}");
        let scratch = self.new_scratch()?;
        let mirror = self.input.mirror.clone();
        match self.nested(request, mirror, scratch.path()).await {
            Ok(other) => other.keep_green(&name, candidate, findings).await?,
            Err(Error::InvalidInput(why)) => {
                findings.doubts.push(format!("{name} was not run: {why}"));
            }
            Err(fault) => return Err(fault.into()),
        }
        Ok(())
    }

    async fn keep_green(
        &self,
        name: &str,
        candidate: &Candidate,
        findings: &mut Findings,
    ) -> Step<()> {
        let prepared = match self.prepare(Default::default()).await {
            Err(stop) if stop.outcome == Outcome::Environment => {
                let why = self.quotable(&stop.reason);
                findings.doubts.push(format!("{name} was not run: {why}"));
                return Ok(());
            }
            prepared => prepared?,
        };
        let stale = prepared.stale_input(candidate).await?;
        let result = match prepared.first_failure(name, candidate).await? {
            None => "passes with the patch",
            Some(patched) => match prepared.compare_with_base(name, &patched).await? {
                Finding::NoWorse => "fails with the patch, as it does on the base",
                Finding::Worse(how) => {
                    let how = self.quotable(&how);
                    return Err(refusal(format!("{name} fails on the base too, but {how}")));
                }
                Finding::Unsure(why) => {
                    let why = self.quotable(&why);
                    (findings.doubts).push(format!("{name} does not vouch for the patch: {why}"));
                    return Ok(());
                }
            },
        };
        let evidence = format!("{name} {result}");
        let script = candidate.changed(|path| self.input.scripts.contains(path));
        let script = script.map(|path| format!("the patch changes {path:?}, which it executes"));
        let doubt = script.or(stale);
        (findings.doubts).extend(doubt.map(|doubt| format!("{evidence}, although {doubt}")));
        self.progress.note(&evidence);
        findings.evidence.push(evidence);
        Ok(())
    }

    fn quotable(&self, clause: &str) -> String {
        one_line(&scrub(clause, &self.request.secrets()), MAX_CLAUSE)
    }
}

impl Prepared<'_> {
    async fn first_failure(&self, name: &str, candidate: &Candidate) -> Step<Option<Measured>> {
        let named = |stop: Stop| match stop.outcome {
            Outcome::Unverified => refusal(format!("for {name}, {}", stop.reason)),
            _ => stop,
        };
        self.expect(self.heal.request.runs);
        let mut runs = self.run_patch_in(self.heal.request.runs, candidate, Subject::Patch);
        while let Some(patched) = runs.try_next().await.map_err(named)? {
            if !patched.run.passed() {
                return Ok(Some(patched));
            }
        }
        Ok(None)
    }

    /// The worst that any run on the base shows. A single red run there could be a flake.
    async fn compare_with_base(&self, name: &str, patched: &Measured) -> Step<Finding> {
        let mut worst = Finding::NoWorse;
        let runs = (0..self.heal.request.runs).map(|_| self.run_base(Subject::Base));
        let mut runs = self.in_batches(runs);
        while let Some(base) = runs.try_next().await? {
            if base.run.passed() {
                let failure = self.heal.quotable(&patched.run.explain());
                return Err(refusal(format!(
                    "{name} passes on the base, but with the patch {failure}"
                )));
            }
            worst = worst.max(compare(failure(&base), failure(patched)));
        }
        Ok(worst)
    }
}

fn failure(Measured { run, digest, .. }: &Measured) -> Failure<'_> {
    Failure { run, digest }
}
