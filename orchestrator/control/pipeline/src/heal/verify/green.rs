//! The runs in which a candidate must pass, and lose no test.

use super::{StillRed, refusal};
use crate::heal::ci_job::{miss, unmended_step};
use crate::heal::measure::{Measured, Subject};
use crate::heal::{Red, Step, Stop, fresh_vms};
use futures_util::TryStreamExt;
use healhost_ci_logs::results::Comparison;
use healhost_domain::Outcome;
use healhost_domain::fixer_input::AttemptFeedback;
use healhost_git::candidate::Candidate;
use healhost_jobs::ci::Report;
use healhost_secrets::scrub;
use std::collections::BTreeSet;
use std::ops::Range;

/// What the runs showed.
pub struct Green {
    /// The weakest of their comparisons with the red runs.
    pub tests: Comparison,
    /// The steps of each, if the check is a CI job.
    pub reports: Vec<Report>,
    /// Where they passed, in a fleet.
    pub workers: BTreeSet<String>,
    /// Why those workers are not enough to be believed.
    pub doubt: Option<String>,
}

impl Red<'_> {
    /// Requires each of the numbered `runs` to pass and lose no test. In a fleet, a run that fails
    /// on one worker and not on another is a doubt instead. `workers` have seen it pass before.
    pub(super) async fn green(
        &self,
        candidate: &Candidate,
        subject: Subject,
        runs: Range<u32>,
        mut workers: BTreeSet<String>,
    ) -> Step<Green> {
        let with = match subject {
            Subject::BaseTests => "with the patch and the base's tests restored",
            _ => "with the patch",
        };
        let fleet = self
            .prepared
            .runner
            .on_workers()
            .filter(|_| runs.start == 0);
        let mut comparisons = Vec::new();
        let mut reports = Vec::new();
        let witnesses = fleet.map(|it| it.witnesses()).transpose()?;
        let mut doubt = None;
        let mut earlier = runs.start;
        let mut runs =
            self.prepared
                .run_patch_in(runs.end.saturating_sub(runs.start), candidate, subject);
        while let Some(mut measured) = runs.try_next().await? {
            if let Some(worker) = measured.worker.clone().filter(|_| !measured.run.passed()) {
                let failure = measured.run.explain();
                let disagree = |other: &str| {
                    format!(
                        "workers disagree: {with}, the check passed on {other}, but on {worker} {failure}"
                    )
                };
                if let Some(other) = workers.first().filter(|_| !workers.contains(&worker)) {
                    doubt = Some(disagree(other));
                    break;
                } else if workers.is_empty()
                    && witnesses.as_ref().is_some_and(|it| it.runs() > 1)
                    && let Some(green) = runs.try_next().await?
                    && green.run.passed()
                    && green.worker.as_ref() != Some(&worker)
                {
                    doubt = green.worker.as_deref().map(disagree);
                    measured = green;
                }
            }
            if !measured.run.passed() && self.prepared.may_be_too_old_for(&measured.steps) {
                let reason = format!(
                    "{with}, the job did what its green commit did not: {}",
                    measured.run.explain()
                );
                return Err(Stop {
                    blames_warm_layer: true,
                    ..refusal(reason)
                });
            } else if let Some(miss) = measured.steps.failures().next().and_then(miss) {
                let reason = format!("the job could not be finished {with}: {miss}");
                return Err(refusal(reason));
            } else if !measured.run.passed() {
                let failure = measured.run.explain();
                let reason = match earlier {
                    0 => format!("{with}, in a fresh VM, {failure}"),
                    _ => format!(
                        "{with}, the check passed in {}, but then {failure}",
                        fresh_vms(earlier)
                    ),
                };
                let patch = candidate.patch.clone();
                let run = measured.run.clone();
                let mut stop = Stop::new(Outcome::Unverified, reason);
                if earlier == 0 && subject == Subject::Patch {
                    let recorded = self.prepared.layer.recorded.clone();
                    stop.still_red = Some(Box::new(StillRed { measured, recorded }));
                }
                return Err(stop.with_feedback(AttemptFeedback::Unverified { patch, run }));
            }
            if let Some(step) = unmended_step(&self.steps, &measured.steps) {
                let reason =
                    format!("{with}, the step {step:?}, which was red, did not run and pass");
                return Err(refusal(reason));
            }
            reports.push(measured.steps.clone());
            workers.extend(measured.worker.clone());
            match self.compare(&measured) {
                // The gate has seen that no test is removed, so one that is missing was renamed.
                Comparison::Lost(loss)
                    if !candidate.accepted.test_changes().is_empty()
                        && self.has_no_more_tests_than(&measured) =>
                {
                    comparisons.push(Comparison::Unsure(loss));
                }
                Comparison::Lost(loss) => {
                    return Err(refusal(format!("{with}, the check exited 0, but {loss}")));
                }
                comparison => comparisons.push(comparison),
            }
            if doubt.is_some() {
                break;
            }
            earlier += 1;
        }
        if let (None, Some((fleet, before))) = (&doubt, fleet.zip(witnesses)) {
            // A worker that came or went meanwhile could not be asked.
            let mut witnesses = fleet.witnesses()?;
            witnesses.eligible.retain(|it| before.eligible.contains(it));
            doubt = witnesses.doubt(&workers);
        }
        Ok(Green {
            tests: weakest(comparisons),
            reports,
            workers,
            doubt,
        })
    }

    /// Whether `green` passes as many tests as any red run ran, and fails and skips no more.
    fn has_no_more_tests_than(&self, green: &Measured) -> bool {
        self.tests.iter().all(|base| {
            (base.counts().zip(green.digest.tests.counts())).is_some_and(|(base, green)| {
                green.passed >= base.passed + base.failed
                    && green.failed == 0
                    && green.skipped <= base.skipped
            })
        })
    }

    /// What a green run shows of the tests of all red ones.
    pub(super) fn compare(&self, green: &Measured) -> Comparison {
        let compare = |base| green.digest.tests.compare_with_base(base);
        // A test's name can hold its arguments.
        let clear = |clause: String| scrub(&clause, &[]);
        match weakest(self.tests.iter().map(compare)) {
            Comparison::Kept(clause) => Comparison::Kept(clear(clause)),
            Comparison::Unsure(clause) => Comparison::Unsure(clear(clause)),
            Comparison::Lost(clause) => Comparison::Lost(clear(clause)),
            Comparison::ExitCodeAlone => Comparison::ExitCodeAlone,
        }
    }
}

fn weakest(comparisons: impl IntoIterator<Item = Comparison>) -> Comparison {
    let strength = |comparison: &Comparison| match comparison {
        Comparison::Lost(_) => 0,
        Comparison::Unsure(_) => 1,
        Comparison::ExitCodeAlone => 2,
        Comparison::Kept(_) => 3,
    };
    (comparisons.into_iter().min_by_key(strength)).unwrap_or(Comparison::ExitCodeAlone)
}
