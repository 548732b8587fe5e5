//! Runs the check without what the patch adds to tests. A patch that needs them may bring a missing
//! fixture, or may replace the code under test, so that is a doubt.

use super::{Examination, Findings, refusal};
use crate::heal::Step;
use crate::heal::measure::Subject;
use healhost_ci_logs::results::Comparison;
use healhost_domain::Outcome;
use healhost_secrets::scrubbed_line;
use std::collections::BTreeSet;

impl Examination<'_> {
    /// Also returns what the runs show of the base's tests, if any were made and passed.
    pub async fn without_added_tests(&self) -> Step<(Findings, Option<Comparison>)> {
        let mut findings = Findings::default();
        let added = self.gated.hunks.tests();
        let others = self.gated.hunks.others();
        if added.is_empty() || others.is_empty() && self.red.run.passed() {
            return Ok((findings, None));
        }
        if let Ok(code) = self.heal.part(self.gated, &others).await? {
            let runs = 0..self.red.prepared.runs()?;
            let green =
                (self.red).green(&code.candidate, Subject::BaseTests, runs, BTreeSet::new());
            match green.await {
                Ok(green) => {
                    findings.add_doubt(green.doubt);
                    let evidence = "it also passed with the base's tests restored";
                    findings.evidence.push(evidence.to_owned());
                    return Ok((findings, Some(green.tests)));
                }
                Err(stop) if stop.outcome == Outcome::Unverified && !stop.blames_warm_layer => {
                    // The base was green without a regression test, so this one hides a break.
                    if self.heal.request.needs_a_test() {
                        return Err(refusal(stop.reason));
                    }
                    findings.evidence.push(stop.reason);
                }
                Err(stop) => return Err(stop),
            }
        }
        let changes = self.gated.hunks.select(&added);
        let paths = changes.into_iter().map(|it| it.path);
        let paths = paths.collect::<Vec<_>>().join(&b", "[..]);
        findings.doubts.push(format!(
            "the check passes only with what the patch adds to tests ({})",
            scrubbed_line(&String::from_utf8_lossy(&paths), 200, &[])
        ));
        Ok((findings, None))
    }
}
