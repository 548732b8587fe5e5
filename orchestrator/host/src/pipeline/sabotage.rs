//! Shows that the check still measures something once the patch is applied: with what the patch
//! repaired broken on purpose, the check must be red again.

use super::measure::{Measured, Subject};
use super::verify::Findings;
use super::{Heal, Prepared, Red, Step};
use crate::candidate::Candidate;
use healhost_analysis::sabotage::{self, Sabotage};
use healhost_core::Outcome;
use healhost_core::secrets::scrubbed_line;

impl Heal<'_> {
    pub(super) async fn sabotage(
        &self,
        prepared: &Prepared,
        red: &Red,
        candidate: &Candidate,
        findings: &mut Findings,
    ) -> Step<()> {
        let changes = candidate.accepted.changes();
        let sabotages = self.input.in_context(false, |context| {
            sabotage::plan(&self.request.policy, context, changes, &red.failure())
        })?;
        let mut doubt = None;
        for sabotage in &sabotages {
            let objects = &self.input.objects;
            let broken = objects.sabotage(candidate, &sabotage.files).await?;
            let survivor = match (self.try_out(prepared, Some(&broken), Subject::Sabotage)).await {
                Ok(measured) => survivor(sabotage, &measured),
                // Setup is run again on files that it reads, and may be the first to fail on them.
                Err(stop) if stop.outcome == Outcome::Unverified => None,
                Err(stop) => return Err(stop),
            };
            let how = &sabotage.description;
            let Some(survivor) = survivor else {
                let evidence = format!("with the patch and {how}, the check failed again");
                findings.evidence.push(evidence);
                return Ok(());
            };
            doubt.get_or_insert(format!(
                "{survivor} still passes with {how}, so the patch may have disarmed it"
            ));
        }
        findings.doubts.extend(doubt);
        Ok(())
    }
}

/// What passed although it should have failed: the whole check, or one of the sabotaged tests.
fn survivor(sabotage: &Sabotage, measured: &Measured) -> Option<String> {
    if measured.run.passed() {
        return Some("the check".to_owned());
    }
    let has_passed = |name: &String| measured.digest.tests.passed(name);
    let test = (sabotage.tests.iter()).find(|cases| cases.iter().all(has_passed))?;
    Some(scrubbed_line(test.first()?, 120, &[]))
}
