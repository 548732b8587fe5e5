//! The steps of a CI job that a fixer has to run. No verdict ever rests on so few.
//!
//! They end with the red step. Slow tests before it are left out too, once it has been seen to fail
//! in the same way without them.

use crate::heal::ci_job::output_of_the_red_step;
use crate::heal::job::{Job, Measure, Role, Variables};
use crate::heal::measure::{Measured, Subject};
use crate::heal::{Prepared, Red, Step};
use healhost_ci_logs::digest::Digest;
use healhost_domain::verdict::Run;
use healhost_jobs::ci::{Part, Report, Settings, Step as JobStep, StepResult};

/// Quicker tests would not repay the run that tries the job without them.
const SLOW_SECS: u64 = 8;

#[derive(Clone)]
pub struct RedPart {
    /// The default, for a written check.
    pub steps: Part,
    /// How the check fails with only those.
    pub run: Run,
}

impl Red<'_> {
    /// The first call may cost a VM.
    pub(super) async fn red_part(&self) -> Step<&RedPart> {
        if let Some(part) = self.part.get() {
            return Ok(part);
        }
        let found = match self.without_slow_tests().await? {
            Some(part) => part,
            None => RedPart {
                steps: self.up_to_the_red_step(),
                run: self.run.clone(),
            },
        };
        Ok(self.part.get_or_init(|| found))
    }

    pub(super) fn up_to_the_red_step(&self) -> Part {
        Part {
            last_step: self.step().map(str::to_owned),
            left_out: Vec::new(),
        }
    }

    async fn without_slow_tests(&self) -> Step<Option<RedPart>> {
        let prepared = self.prepared;
        let steps = Part {
            left_out: slow_tests(&self.steps),
            ..self.up_to_the_red_step()
        };
        if steps.left_out.is_empty() {
            return Ok(None);
        }
        let job = prepared.probe_job(&steps);
        let subject = Subject::FailedPart;
        let trial = match &self.foundation {
            Some(gated) => (prepared.measure_candidate(job, &gated.candidate, subject)).await?,
            None => (prepared.measure(&job, subject, &prepared.heal.input.base_tree)).await?,
        };
        if !self.is_shown_by(&trial) {
            return Ok(None);
        }
        let note = "the step fails without the tests before it too, so fixers leave those out";
        prepared.heal.progress.note(note);
        let run = trial.run;
        Ok(Some(RedPart { steps, run }))
    }

    fn is_shown_by(&self, other: &Measured) -> bool {
        let fingerprint = |output: &str| Digest::of(output.as_bytes(), 0).fingerprint;
        let output = output_of_the_red_step(&other.run, &other.steps);
        other.steps.failures().next().map(|step| &*step.name) == self.step()
            && fingerprint(output) == fingerprint(self.output())
    }
}

impl Prepared<'_> {
    /// A job that runs those steps on the base, and is no evidence.
    pub(super) fn probe_job(&self, steps: &Part) -> Job<Measure> {
        let mut job = self.measure_job(Role::Reproduce);
        job.is_evidence = false;
        job.task.variables = self.variables_for(steps);
        job
    }

    pub(super) fn variables_for(&self, steps: &Part) -> Variables {
        (self.heal.input).job_settings(self.heal.request, self.settings_for(steps))
    }

    pub(super) fn settings_for(&self, steps: &Part) -> Settings {
        Settings {
            set_aside: self.set_aside(),
            part: steps.clone(),
            ..Settings::default()
        }
    }
}

/// The steps that ran tests before the first failed one, if they took most of the time up to its end.
fn slow_tests(report: &Report) -> Vec<String> {
    let is_red = |step: &JobStep| step.result == StepResult::Failed;
    let Some(red) = report.steps.iter().position(is_red) else {
        return Vec::new();
    };
    let tests = report.steps[..red].iter().filter(|step| step.ran_tests);
    let add = |sum: u64, step: &JobStep| sum.saturating_add(step.seconds);
    let saved = tests.clone().fold(0, add);
    let whole = report.steps[..=red].iter().fold(0, add);
    let is_worth_it = saved >= SLOW_SECS && saved > whole / 2;
    Vec::from_iter(tests.filter(|_| is_worth_it).map(|step| step.name.clone()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use StepResult::{Failed, Passed};

    #[test]
    fn tests_are_left_out_only_before_the_red_step_and_if_they_take_most_of_the_time() {
        let left_out = |steps: &[(&str, StepResult, u64)]| {
            let steps = steps.iter().map(|&(name, result, seconds)| JobStep {
                name: name.to_owned(),
                ran_tests: name.starts_with("test"),
                result,
                seconds,
                ..Default::default()
            });
            let steps = steps.collect();
            slow_tests(&Report {
                steps,
                ..Report::default()
            })
            .join(" ")
        };
        let (test, lint) = (("test", Passed, 20), ("lint", Failed, 5));
        assert_eq!(left_out(&[("install", Passed, 9), test, lint]), "test");
        assert_eq!(left_out(&[("install", Passed, 30), test, lint]), "");
        assert_eq!(left_out(&[("test", Passed, 7), ("lint", Failed, 0)]), "");
        assert_eq!(left_out(&[lint, test]), "");
        assert_eq!(left_out(&[("test", Failed, 20)]), "");
    }
}
