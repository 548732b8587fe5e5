//! The part of a check that is enough for a probe. No verdict ever rests on it.

use crate::heal::{Red, Step};
use healhost_domain::verdict::Run;
use healhost_jobs::ci::{Part, StepResult};

/// With fewer passes for each failure, leaving them out would not repay the run that tries it.
const MIN_PASSES_PER_FAILURE: u64 = 10;
const MAX_TESTS: usize = 50;

pub struct Shortcut {
    pub steps: Part,
    /// How the head fails in those steps, with all their tests.
    pub head: Run,
    /// The only tests to run, unless there are none.
    pub tests: Vec<String>,
    /// How they failed on the head, with no others.
    pub alone: Option<Run>,
}

impl Shortcut {
    pub fn whole_check(red: &Red) -> Self {
        Self {
            steps: Part::default(),
            head: red.run.clone(),
            tests: Vec::new(),
            alone: None,
        }
    }

    /// The tests must yet be seen to fail alone.
    pub async fn for_failure(red: &Red<'_>) -> Step<Self> {
        let results = &red.digest.tests;
        let failed = results.failed();
        let passed = results.counts().map_or(0, |counts| counts.passed);
        let is_worth_it =
            failed.len() <= MAX_TESTS && passed >= MIN_PASSES_PER_FAILURE * failed.len() as u64;
        let tests = failed.into_iter().filter(|_| is_worth_it);
        let part = red.red_part().await?.clone();
        let mut steps = part.steps;
        let has_later_steps = red.steps.with(StepResult::NotRun).next().is_some();
        steps.last_step.take_if(|_| !has_later_steps);
        Ok(Self {
            steps,
            head: part.run,
            tests: tests.map(str::to_owned).collect(),
            alone: None,
        })
    }

    pub fn is_whole_check(&self) -> bool {
        self.tests.is_empty() && self.steps == Part::default()
    }

    pub fn run_all_tests(&mut self) {
        (self.tests, self.alone) = (Vec::new(), None);
    }

    /// The failure that a probe is compared with.
    pub fn failure(&self) -> &Run {
        self.alone.as_ref().unwrap_or(&self.head)
    }
}
