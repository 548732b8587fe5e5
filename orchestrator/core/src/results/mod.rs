//! Which tests ran and how they fared, from a runner's output or its JUnit report.
//!
//! Each runner's parser writes to a tally of its own, and a tally is only ever compared with the
//! same runner's, since two runners (or a runner and its report) name and count tests differently.

mod cargo;
mod compare;
mod go;
mod javascript;
mod junit;
mod jvm;
mod names;
mod others;
mod pytest;
mod tally;
mod tap;
mod unittest;
mod words;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use tally::{Room, Runner, Tally};

/// Reads a log's lines, in bounded memory.
#[derive(Debug, Default)]
pub struct Reader {
    results: Results,
    pytest: pytest::Pytest,
    unittest: unittest::Unittest,
    cargo: cargo::Cargo,
    nextest: cargo::Nextest,
    go: go::Go,
    javascript: javascript::Javascript,
    tap: tap::Tap,
    maven: jvm::Maven,
    ctest: others::Ctest,
}

impl Reader {
    /// `line` has no colour, timestamp or line break.
    pub fn line(&mut self, line: &str) {
        let (line, results) = (line.trim_ascii_end(), &mut self.results);
        // A runner that has the floor may be quoting what a test printed, which no other may read.
        if line.starts_with("##[group]Run ") {
            self.end_step();
        } else if self.pytest.has_floor() {
            self.pytest.line(line, results);
        } else if self.unittest.has_floor() {
            self.unittest.line(line, results);
        } else if self.cargo.has_floor() {
            self.cargo.line(line, results);
        } else if self.nextest.has_floor() {
            self.nextest.line(line, results);
        } else if self.ctest.has_floor() {
            self.ctest.line(line, results);
        } else {
            self.javascript.line(line, results);
            if line.is_empty() {
                return;
            }
            self.pytest.line(line, results);
            self.unittest.line(line, results);
            self.cargo.line(line, results);
            self.nextest.line(line, results);
            self.go.line(line, results);
            self.tap.line(line, results);
            self.maven.line(line, results);
            self.ctest.line(line, results);
            jvm::gradle(line, results);
            others::line(line, results);
        }
    }

    pub fn finish(mut self) -> Results {
        self.end_step();

        self.results
    }

    /// Closes what a runner that crashed, or prints no summary, has left open.
    fn end_step(&mut self) {
        let mut results = std::mem::take(&mut self.results);
        self.pytest.end(&mut results);
        self.javascript.end(&mut results);
        self.tap.end(&mut results);
        self.maven.end(&mut results);
        *self = Self {
            results,
            ..Self::default()
        };
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Results {
    tallies: BTreeMap<Runner, Tally>,
    room: Room,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub passed: u64,
    pub failed: u64,
    pub skipped: u64,
}

impl Counts {
    fn plus(self, other: Self) -> Self {
        Self {
            passed: self.passed.saturating_add(other.passed),
            failed: self.failed.saturating_add(other.failed),
            skipped: self.skipped.saturating_add(other.skipped),
        }
    }
}

/// What a green run shows of the tests of a red one. Each holds a clause for a person.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Comparison {
    Kept(String),
    /// The red run told of no tests.
    ExitCodeAlone,
    Unsure(String),
    Lost(String),
}

impl Results {
    /// The names of the tests that failed, sorted. Reports speak only if the output names none.
    pub fn failed(&self) -> Vec<&str> {
        let from = |reports: bool| -> Vec<&str> {
            let tallies = self.tallies.iter();
            tallies
                .filter(|(runner, _)| (**runner == Runner::Reports) == reports)
                .filter(|(runner, _)| **runner != Runner::GoPackages)
                .flat_map(|(_, tally)| tally.failures().map(|(name, _)| name))
                .collect()
        };
        let mut names = from(false);
        if names.is_empty() {
            names = from(true);
        }
        names.sort_unstable();
        names.dedup();
        names
    }

    /// The sum of the output's summaries or, if it has none, of the reports.
    pub fn counts(&self) -> Option<Counts> {
        let from = |reports: bool| {
            let tallies = self.tallies.iter();
            tallies
                .filter(|(runner, _)| (**runner == Runner::Reports) == reports)
                .filter(|(runner, tally)| **runner != Runner::GoPackages && tally.runs > 0)
                .map(|(_, tally)| tally.counts)
                .reduce(Counts::plus)
        };
        from(false).or_else(|| from(true))
    }

    /// Takes in one JUnit report. One that is refused changes nothing.
    pub fn add_junit(&mut self, xml: &[u8]) -> Result<(), String> {
        junit::add(xml, self)
    }

    /// Finds the skips whose reasons are written in the base's tests. `base` gives a file's text.
    pub fn confirm_skips(&mut self, base: impl FnMut(&str) -> Option<String>) {
        if let Some(tally) = self.tallies.get_mut(&Runner::Pytest) {
            tally.skips.confirm(base);
        }
    }

    /// `self` is a run that exited 0, and `base` the red run of the same check.
    pub fn compare_with_base(&self, base: &Self) -> Comparison {
        compare::compare(self, base)
    }
}
