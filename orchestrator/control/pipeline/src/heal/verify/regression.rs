//! A failure that no check shows. The check must be green on the base, and red once the patch's
//! tests are added without its fix. Verify then holds the whole patch to that red run.

use super::{Findings, refusal};
use crate::heal::gate::Gated;
use crate::heal::measure::Subject;
use crate::heal::{Heal, Red, Step, Stop, fresh_vms};
use healhost_domain::Outcome;
use healhost_domain::verdict::{Purpose, Reproduction};

impl Heal<'_> {
    /// Returns the runs of the patch's tests alone, and their tree.
    pub async fn fail_first<'p>(
        &self,
        base: &Red<'p>,
        gated: &Gated,
        findings: &mut Findings,
    ) -> Step<Red<'p>> {
        let tests = gated.hunks.tests();
        if tests.is_empty() {
            return Err(refusal("the patch adds no regression test".to_owned()));
        } else if gated.hunks.others().is_empty() {
            return Err(refusal("the patch changes nothing but tests".to_owned()));
        }
        let alone = self.part(gated, &tests).await?.map_err(|why| {
            refusal(format!(
                "the regression test cannot be run without the fix: {why}"
            ))
        })?;
        let mut first = None;
        let mut results = Vec::new();
        base.prepared.expect(self.request.runs + 1);
        for _ in 0..self.request.runs {
            let measured = self.run_patch(base.prepared, &alone.candidate, Subject::AddedTests);
            let measured = measured.await?;
            match measured.run.reproduction() {
                Reproduction::Red => results.push(measured.digest.tests),
                Reproduction::Green => {
                    let why = "the regression test passes on the base, or the check does not run \
                               it, so it shows nothing";
                    return Err(refusal(why.to_owned()));
                }
                Reproduction::Environment => {
                    let failure = measured.run.explain();
                    return Err(refusal(format!(
                        "without the fix the regression test does not fail, but cannot run: {failure}"
                    )));
                }
            }
            first.get_or_insert(measured.run);
        }
        let run = first.ok_or_else(|| Stop::new(Outcome::Error, "no run was asked for"))?;
        let names_tests = base.tests.iter().any(|tests| tests.counts().is_some());
        let names_a_failure = results.iter().all(|tests| !tests.failed().is_empty());
        if run.purpose == Purpose::Build || (names_tests && !names_a_failure) {
            findings.doubts.push(format!(
                "without the fix {}, but no test is seen to fail",
                run.describe()
            ));
        }
        let vms = fresh_vms(self.request.runs);
        findings.evidence.push(format!(
            "the check passed in {vms} on the base, failed in {vms} with the regression test \
             alone, and passed in {vms} with the whole patch"
        ));
        findings.red_tree = Some(alone.candidate.tree);
        Ok(Red {
            run,
            tests: results,
            ..base.clone()
        })
    }
}
