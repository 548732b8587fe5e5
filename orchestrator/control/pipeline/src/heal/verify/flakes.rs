//! Spends more runs where luck could explain both the red runs and the green ones.
//!
//! A check that fails with probability p gives r red runs and then g green ones with probability
//! pʳ(1-p)ᵍ. With 6 red runs, and 5 green ones for the first patch and one more for each later
//! patch, the sum over any number of patches is p⁵(1-p)⁵. That is at most 1/1024, whatever p is.

use super::Examination;
use crate::heal::measure::Subject;
use crate::heal::{Step, fresh_vms};
use healhost_analysis::relevance::is_tied;
use std::collections::BTreeSet;

const RED_RUNS: u32 = 6;
const FIRST_GREEN_RUNS: u32 = 5;

impl Examination<'_> {
    /// The candidate has passed the usual number of runs, on `workers` if there is a fleet.
    pub async fn rule_out_luck(&mut self, workers: BTreeSet<String>) -> Step<()> {
        let heal = self.heal;
        let red = self.red;
        let Some(why) = self.reason_to_suspect_luck()? else {
            return Ok(());
        };
        heal.progress.note(&format!("more runs, since {why}"));
        let green_runs = FIRST_GREEN_RUNS + red.failed_patches.get();
        let made = red.prepared.runs()?;
        let more_green_runs = green_runs.saturating_sub(made);
        red.prepared
            .expect(RED_RUNS.saturating_sub(red.runs.get()) + more_green_runs);
        let runs = made..green_runs;
        let green = red.green(&self.gated.candidate, Subject::Patch, runs, workers);
        // Runs at the same time share whatever luck the clock brings, so the two kinds are mixed.
        let ((), green) = red.prepared.both(red.confirm(RED_RUNS), green).await?;
        if let Some(doubt) = green.doubt {
            self.findings.doubts.push(doubt);
            return Ok(());
        }
        let vms = fresh_vms(made + more_green_runs);
        self.findings.evidence.push(format!(
            "since {why}, more runs were made: in all, it failed in {} and passed in {vms}",
            red.runs.get()
        ));
        Ok(())
    }

    fn reason_to_suspect_luck(&self) -> Step<Option<&'static str>> {
        let heal = self.heal;
        // To ask for one run is to say that the check never flakes.
        if heal.request.runs == 1 {
            return Ok(None);
        } else if (heal.state.ledger).has_flaked(&heal.input.incident.repo, &self.red.digest)? {
            return Ok(Some("this failure has been flaky before"));
        }
        // A formatter may be red in a check that goes on, and then fails for something else.
        let (origin, named) = (&self.gated.origin, self.red.named_files());
        let is_named = self
            .gated
            .candidate
            .changed(|it| named.contains(it))
            .is_some();
        if origin.is_a_tools_own_fix && (is_named || !origin.is_formatter) {
            return Ok(None);
        }
        let changes = self.gated.candidate.accepted.changes();
        let is_tied =
            (heal.input.tree).consult(|base| is_tied(&self.red.failure(), base, changes))?;
        Ok((!is_tied).then_some("nothing ties the patch to the failure"))
    }
}
