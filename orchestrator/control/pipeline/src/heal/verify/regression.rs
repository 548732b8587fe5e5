//! A failure that no check shows. The check must be green on the base, and red once the patch's
//! tests are added without its fix. Verify then holds the whole patch to that red run.

use super::{Examination, refusal};
use crate::heal::measure::Subject;
use crate::heal::{Red, Step, fresh_vms, no_runs};
use futures_util::TryStreamExt;
use healhost_domain::verdict::{Purpose, Reproduction};

impl<'a> Examination<'a> {
    /// Returns the runs of the patch's tests alone, and their tree.
    pub async fn fail_first(&mut self) -> Step<Red<'a>> {
        let tests = self.gated.hunks.tests();
        if tests.is_empty() {
            return Err(refusal("the patch adds no regression test".to_owned()));
        } else if self.gated.hunks.others().is_empty() {
            return Err(refusal("the patch changes nothing but tests".to_owned()));
        }
        let alone = self.heal.part(self.gated, &tests).await?.map_err(|why| {
            refusal(format!(
                "the regression test cannot be run without the fix: {why}"
            ))
        })?;
        let mut first = None;
        let mut results = Vec::new();
        let prepared = self.red.prepared;
        let runs = prepared.runs()?;
        prepared.expect(runs + 1);
        let mut all = prepared.run_patch_in(runs, &alone.candidate, Subject::AddedTests);
        while let Some(measured) = all.try_next().await? {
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
        let run = first.ok_or_else(no_runs)?;
        let names_tests = self.red.tests.iter().any(|tests| tests.counts().is_some());
        let names_a_failure = results.iter().all(|tests| !tests.failed().is_empty());
        if run.purpose == Purpose::Build || (names_tests && !names_a_failure) {
            self.findings.doubts.push(format!(
                "without the fix {}, but no test is seen to fail",
                run.describe()
            ));
        }
        let vms = fresh_vms(runs);
        self.findings.evidence.push(format!(
            "the check passed in {vms} on the base, failed in {vms} with the regression test \
             alone, and passed in {vms} with the whole patch"
        ));
        self.findings.red_tree = Some(alone.candidate.tree.clone());
        Ok(Red {
            run,
            tests: results,
            ..self.red.clone()
        })
    }
}
