//! What one runner told of its tests, over all of its runs in a log.

use std::collections::BTreeMap;

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::{Counts, Results, pytest::Skips, words::clean};

/// Bytes for names. Failures have a share of their own, so that passes cannot crowd them out.
const ROOM_FOR_FAILURES: usize = 2 << 20;
const ROOM_FOR_OTHERS: usize = 12 << 20;
/// What a name costs beyond its text: its share of a half-full table, and its allocation.
const ENTRY_BYTES: usize = 80;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Runner {
    Pytest,
    Unittest,
    Cargo,
    Nextest,
    Go,
    /// Without `-v`, packages are all that a green `go test` names.
    GoPackages,
    Jest,
    Vitest,
    Mocha,
    Tap,
    Maven,
    Gradle,
    Rspec,
    Ctest,
    Gtest,
    Dotnet,
    Reports,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    Passed,
    Skipped,
    Failed(Failure),
}

pub(super) const FAILED: Fate = Fate::Failed(Failure::Test);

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

/// One name can meet several fates: in a retry, or as two tests of different binaries.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Fates {
    pub passed: bool,
    pub skipped: bool,
    pub failed: Option<Failure>,
    /// No pass came after the last failure.
    pub still_failing: bool,
}

/// The end of one run.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Summary {
    pub counts: Counts,
    /// The fewest passes that this run would show, once mended.
    pub due: u64,
    /// Every test that passed was named, so that one which was not did not pass.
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
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Tally {
    /// Not a tree, since names share long starts, which make each comparison slow.
    names: IndexMap<Box<str>, Fates, RandomState>,
    pub runs: u64,
    pub counts: Counts,
    pub due: u64,
    pub most_due_in_a_run: u64,
    /// The fates named since the last summary.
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

pub(super) type Sorted<'a> = BTreeMap<&'a str, Fates>;

impl Tally {
    pub fn sorted_names(&self) -> Sorted<'_> {
        (self.names.iter().map(|(name, fates)| (&**name, *fates))).collect()
    }

    pub fn failures(&self) -> impl Iterator<Item = (&str, Failure)> {
        let names = self.names.iter();
        names.filter_map(|(name, fates)| Some((&**name, fates.failed?)))
    }
}

/// The bytes spent on names.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(super) struct Room {
    failures: usize,
    others: usize,
}

impl Results {
    pub(super) fn tally(&mut self, runner: Runner) -> &mut Tally {
        self.tallies.entry(runner).or_default()
    }

    pub(super) fn note(&mut self, runner: Runner, name: &str, fate: Fate) {
        let tally = self.tallies.entry(runner).or_default();
        let (named, spent, room) = match fate {
            Fate::Passed => (
                &mut tally.named.passed,
                &mut self.room.others,
                ROOM_FOR_OTHERS,
            ),
            Fate::Skipped => (
                &mut tally.named.skipped,
                &mut self.room.others,
                ROOM_FOR_OTHERS,
            ),
            Fate::Failed(_) => (
                &mut tally.named.failed,
                &mut self.room.failures,
                ROOM_FOR_FAILURES,
            ),
        };
        *named += 1;
        let name = clean(name);
        let fates = match tally.names.get_mut(&*name) {
            Some(fates) => fates,
            None if *spent < room && !name.is_empty() => {
                *spent += name.len() + ENTRY_BYTES;
                tally.names.entry((*name).into()).or_default()
            }
            None => {
                tally.passes_unnamed |= fate == Fate::Passed;
                tally.skips_unnamed |= fate == Fate::Skipped;
                tally.failures_unnamed |= matches!(fate, Fate::Failed(_));
                return;
            }
        };
        match fate {
            Fate::Passed => (fates.passed, fates.still_failing) = (true, false),
            Fate::Skipped => fates.skipped = true,
            Fate::Failed(failure) => {
                if fates.failed != Some(Failure::Subtest) {
                    fates.failed = Some(failure);
                }
                fates.still_failing = true;
                match &tally.first_failure {
                    Some((first, run)) => {
                        tally.failed_again |= **first == *name && *run < tally.runs
                    }
                    None => tally.first_failure = Some((name.into(), tally.runs)),
                }
            }
        }
    }

    pub(super) fn sum_up(&mut self, runner: Runner, summary: Summary) {
        let tally = self.tally(runner);
        let (named, failed) = (std::mem::take(&mut tally.named), summary.counts.failed);
        if named.failed == 0 {
            tally.nameless_failures = tally.nameless_failures.saturating_add(failed);
            tally.failures_unnamed |= failed > 0;
        }
        tally.runs += 1;
        tally.counts = tally.counts.plus(summary.counts);
        tally.due = tally.due.saturating_add(summary.due);
        tally.most_due_in_a_run = tally.most_due_in_a_run.max(summary.due);
        tally.passes_unnamed |= !summary.names_all;
        tally.skips_unnamed |= named.skipped < summary.counts.skipped;
    }

    /// Ends a run that named each of its tests and printed no counts worth more than those.
    pub(super) fn sum_up_names(&mut self, runner: Runner, names_all: bool) {
        let named = self.tally(runner).named;
        let summary = Summary::of(named.passed, named.failed, named.skipped);
        self.sum_up(
            runner,
            Summary {
                names_all,
                ..summary
            },
        );
    }
}
