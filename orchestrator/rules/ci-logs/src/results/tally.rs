//! What one runner reported about its tests, over all of its runs in a log.

use std::collections::BTreeMap;
use std::hash::RandomState;

use indexmap::IndexMap;

use super::{Counts, Results, runner::Runner, skips::Skips, words::clean};

/// Bytes for names. Failures have a share of their own, so that passes cannot crowd them out.
const MAX_FAILURE_NAME_BYTES: usize = 2 << 20;
const MAX_OTHER_NAME_BYTES: usize = 12 << 20;
/// What a name costs beyond its text: its share of a half-full table, and its allocation.
const ENTRY_BYTES: usize = 80;
const MAX_RUNS_KEPT: usize = 10_000;
/// Separates a suite's name from its test's. No cleaned name holds it.
pub(super) const SUITE_END: char = '\t';

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum TestOutcome {
    Passed,
    Skipped,
    Failed(Failure),
}

pub(super) const FAILED: TestOutcome = TestOutcome::Failed(Failure::Test);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Failure {
    Test,
    /// Part of a test, which may be said to pass even though that part is skipped.
    Subtest,
    /// A file or class that could not be loaded or set up. Its tests' names start with its own.
    Group,
    /// Named in a way that no green run repeats, so that only counts can vouch for it.
    Unmatched,
}

/// The outcomes of one name. There can be several: after a retry, or if two tests share the name.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct TestOutcomes {
    pub passes: u32,
    pub skips: u32,
    pub failed: Option<Failure>,
    /// No pass came after the last failure.
    pub still_failing: bool,
}

impl TestOutcomes {
    fn of(outcome: TestOutcome) -> Self {
        let failed = match outcome {
            TestOutcome::Failed(failure) => Some(failure),
            _ => None,
        };
        Self {
            passes: u32::from(outcome == TestOutcome::Passed),
            skips: u32::from(outcome == TestOutcome::Skipped),
            failed,
            still_failing: failed.is_some(),
        }
    }

    /// Failures count once, since runners repeat them in their summaries.
    pub fn times_run(&self) -> u32 {
        self.passes.saturating_add(self.failed.is_some().into())
    }

    fn add(&mut self, later: Self) {
        self.passes = self.passes.saturating_add(later.passes);
        self.skips = self.skips.saturating_add(later.skips);
        if self.failed != Some(Failure::Subtest) {
            self.failed = later.failed.or(self.failed);
        }
        self.still_failing = later.still_failing || self.still_failing && later.passes == 0;
    }
}

/// The end of one run.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Summary {
    pub counts: Counts,
    /// The fewest passes that this run should show once its failures are fixed.
    pub due: u64,
    /// The runner named every test that passed, so a test that it did not name did not pass.
    pub names_all: bool,
}

impl Summary {
    /// A run in which each failure is one test.
    pub fn of(passed: u64, failed: u64, skipped: u64) -> Self {
        Self {
            counts: Counts {
                passed,
                failed,
                skipped,
            },
            due: passed.saturating_add(failed),
            ..Self::default()
        }
    }

    /// Counts one entry of a report.
    pub fn count(&mut self, outcome: TestOutcome) {
        self.counts.add(outcome);
        self.due += u64::from(outcome == TestOutcome::Passed || outcome == FAILED);
    }
}

impl Counts {
    pub(super) fn add(&mut self, outcome: TestOutcome) {
        match outcome {
            TestOutcome::Passed => self.passed += 1,
            TestOutcome::Skipped => self.skipped += 1,
            TestOutcome::Failed(_) => self.failed += 1,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Tally {
    /// In the order in which they were first seen.
    names: IndexMap<Box<str>, TestOutcomes, RandomState>,
    /// The names from this index on may yet be given a suite.
    awaiting_suite: usize,
    pub runs: u64,
    pub counts: Counts,
    /// What `counts` was after each run.
    history: Vec<Counts>,
    pub due: u64,
    pub most_due_in_a_run: u64,
    /// The outcomes named since the last summary.
    pub named: Counts,
    /// Failures that a summary counted in a run that named none.
    pub nameless_failures: u64,
    /// A name may be missing although its test passed.
    pub passes_unnamed: bool,
    /// A name may be missing although its test failed.
    pub failures_unnamed: bool,
    /// A name may be missing although its test was skipped.
    pub skips_unnamed: bool,
    pub skips: Skips,
    /// The runner prints nothing when all is well.
    pub quiet: bool,
    /// The first run with a failure. If the same name fails in a later one, that may be a retry.
    first_failure: Option<(Box<str>, u64)>,
    pub failed_again: bool,
}

pub(super) type Sorted<'a> = BTreeMap<&'a str, TestOutcomes>;

impl Tally {
    fn add(&mut self, name: &str, outcomes: TestOutcomes, room: &mut NameBytes) {
        let (spent, most) = room.share(&outcomes);
        if let Some(known) = self.names.get_mut(name) {
            known.add(outcomes);
        } else if *spent < most && !name.is_empty() {
            *spent += name.len() + ENTRY_BYTES;
            self.names.insert(name.into(), outcomes);
        } else {
            self.passes_unnamed |= outcomes.passes > 0;
            self.skips_unnamed |= outcomes.skips > 0;
            self.failures_unnamed |= outcomes.failed.is_some();
        }
    }

    pub fn sorted_names(&self) -> Sorted<'_> {
        (self
            .names
            .iter()
            .map(|(name, outcomes)| (&**name, *outcomes)))
        .collect()
    }

    /// Each name without its suite.
    pub fn own_names(&self) -> impl Iterator<Item = (&str, &TestOutcomes)> {
        (self.names.iter()).map(|(name, outcomes)| (without_suite(name), outcomes))
    }

    pub fn failures(&self) -> impl Iterator<Item = (&str, Failure)> {
        (self.own_names()).filter_map(|(name, outcomes)| Some((name, outcomes.failed?)))
    }

    /// Leaves out the tests for which `is_it` holds, as if they had never run.
    pub fn forget(&mut self, is_it: &dyn Fn(&str) -> bool) {
        let mut gone = Counts::default();
        self.names.retain(|name, outcomes| {
            let is_gone = is_it(without_suite(name));
            if is_gone {
                gone.passed += u64::from(outcomes.passes);
                gone.failed += u64::from(outcomes.failed.is_some());
            }
            !is_gone
        });
        for counts in self.history.iter_mut().chain([&mut self.counts]) {
            counts.passed = counts.passed.saturating_sub(gone.passed);
            counts.failed = counts.failed.saturating_sub(gone.failed);
        }
        for due in [&mut self.due, &mut self.most_due_in_a_run] {
            *due = due.saturating_sub(gone.passed + gone.failed);
        }
    }

    pub fn has_named_a_failure(&self) -> bool {
        self.first_failure.is_some()
    }

    /// How many tests failed, whether they were counted or only named.
    pub fn failed(&self) -> u64 {
        match self.counts.failed {
            0 => self.failures().count() as u64,
            counted => counted,
        }
    }

    pub fn counts_after(&self, runs: u64) -> Counts {
        let last = runs.checked_sub(1).and_then(|it| usize::try_from(it).ok());
        *last
            .and_then(|it| self.history.get(it))
            .unwrap_or(&self.counts)
    }

    pub fn has_unconfirmed_skips(&self) -> bool {
        self.skips.confirmed < self.counts.skipped
    }
}

pub(super) fn without_suite(name: &str) -> &str {
    name.split_once(SUITE_END).map_or(name, |(_, own)| own)
}

/// The bytes spent on names.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct NameBytes {
    failures: usize,
    others: usize,
}

impl NameBytes {
    /// The bytes spent on such names, and the most that may be.
    fn share(&mut self, outcomes: &TestOutcomes) -> (&mut usize, usize) {
        match outcomes.failed {
            Some(_) => (&mut self.failures, MAX_FAILURE_NAME_BYTES),
            None => (&mut self.others, MAX_OTHER_NAME_BYTES),
        }
    }
}

impl Results {
    pub(super) fn tally(&mut self, runner: Runner) -> &mut Tally {
        self.tallies.entry(runner).or_default()
    }

    pub(super) fn note(&mut self, runner: Runner, name: &str, outcome: TestOutcome) {
        self.note_in(runner, "", name, outcome);
    }

    pub(super) fn note_in(
        &mut self,
        runner: Runner,
        suite: &str,
        name: &str,
        outcome: TestOutcome,
    ) {
        let tally = self.tallies.entry(runner).or_default();
        tally.named.add(outcome);
        let name = clean(name);
        let key = match clean(suite) {
            suite if suite.is_empty() || name.is_empty() => name,
            suite => format!("{suite}{SUITE_END}{name}"),
        };
        tally.add(&key, TestOutcomes::of(outcome), &mut self.room);
        if matches!(outcome, TestOutcome::Failed(_)) {
            match &tally.first_failure {
                Some((first, run)) => tally.failed_again |= **first == *key && *run < tally.runs,
                None => tally.first_failure = Some((key.into(), tally.runs)),
            }
        }
    }

    /// Puts the tests that were named without a suite since the last call into `suite`.
    pub(super) fn name_suite(&mut self, runner: Runner, suite: &str) {
        let Some(tally) = self.tallies.get_mut(&runner) else {
            return;
        };
        let suite = clean(suite);
        for (name, outcomes) in tally.names.split_off(tally.awaiting_suite) {
            let (spent, _) = self.room.share(&outcomes);
            *spent = spent.saturating_sub(name.len() + ENTRY_BYTES);
            if name.contains(SUITE_END) {
                tally.add(&name, outcomes, &mut self.room);
            } else {
                tally.add(
                    &format!("{suite}{SUITE_END}{name}"),
                    outcomes,
                    &mut self.room,
                );
            }
        }
        tally.awaiting_suite = tally.names.len();
    }

    pub(super) fn sum_up(&mut self, runner: Runner, summary: Summary) {
        let tally = self.tally(runner);
        let named = std::mem::take(&mut tally.named);
        let failed = summary.counts.failed;
        if named.failed == 0 {
            tally.nameless_failures = tally.nameless_failures.saturating_add(failed);
            tally.failures_unnamed |= failed > 0;
        }
        tally.runs += 1;
        tally.counts = tally.counts.plus(summary.counts);
        if tally.history.len() < MAX_RUNS_KEPT {
            tally.history.push(tally.counts);
        }
        tally.due = tally.due.saturating_add(summary.due);
        tally.most_due_in_a_run = tally.most_due_in_a_run.max(summary.due);
        tally.passes_unnamed |= !summary.names_all;
        tally.skips_unnamed |= named.skipped < summary.counts.skipped;
    }

    /// Ends a run that may have listed its passes: it did if it named as many as it counted.
    pub(super) fn sum_up_listed(&mut self, runner: Runner, mut summary: Summary) {
        summary.names_all = self.tally(runner).named.passed >= summary.counts.passed;
        self.sum_up(runner, summary);
    }

    /// Ends a run whose counts come from the tests that it named.
    pub(super) fn sum_up_names(&mut self, runner: Runner) {
        let named = self.tally(runner).named;
        self.sum_up_listed(
            runner,
            Summary::of(named.passed, named.failed, named.skipped),
        );
    }

    /// Ends a report. If only a file or class failed in it, one test is still due.
    pub(super) fn sum_up_report(&mut self, runner: Runner, mut summary: Summary) {
        summary.due = summary.due.max(summary.counts.failed.min(1));
        self.sum_up_listed(runner, summary);
    }
}
