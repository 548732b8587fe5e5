//! The part of a check that is enough for a probe. No verdict ever rests on it.

use crate::heal::job::Variables;
use crate::heal::{Prepared, Red};
use healhost_domain::verdict::Run;
use healhost_jobs::ci::{Settings, StepResult};

/// With fewer passes for each failure, leaving them out would not repay the run that tries it.
const MIN_PASSES_PER_FAILURE: u64 = 10;
const MAX_TESTS: usize = 50;

/// By default, the whole check.
#[derive(Default)]
pub struct Shortcut {
    /// The only tests to run, unless there are none.
    pub tests: Vec<String>,
    /// How they failed on the head, with no others.
    pub alone: Option<Run>,
    last_step: Option<String>,
}

impl Shortcut {
    /// The tests must yet be seen to fail alone.
    pub fn for_failure(red: &Red) -> Self {
        let results = &red.digest.tests;
        let failed = results.failed();
        let passed = results.counts().map_or(0, |counts| counts.passed);
        let is_worth_it =
            failed.len() <= MAX_TESTS && passed >= MIN_PASSES_PER_FAILURE * failed.len() as u64;
        let has_later_steps = red.steps.with(StepResult::NotRun).next().is_some();
        Self {
            tests: Vec::from_iter(
                failed
                    .into_iter()
                    .filter(|_| is_worth_it)
                    .map(str::to_owned),
            ),
            alone: None,
            last_step: red.step().filter(|_| has_later_steps).map(str::to_owned),
        }
    }

    pub fn is_whole_check(&self) -> bool {
        self.tests.is_empty() && self.last_step.is_none()
    }

    pub fn run_all_tests(&mut self) {
        (self.tests, self.alone) = (Vec::new(), None);
    }

    /// The failure that a probe is compared with.
    pub fn head<'a>(&'a self, red: &'a Red) -> &'a Run {
        self.alone.as_ref().unwrap_or(&red.run)
    }

    pub fn variables(&self, prepared: &Prepared) -> Variables {
        let settings = Settings {
            set_aside: prepared.set_aside(),
            last_step: self.last_step.clone(),
            ..Settings::default()
        };
        (prepared.heal.input).job_settings(prepared.heal.request, settings)
    }
}
