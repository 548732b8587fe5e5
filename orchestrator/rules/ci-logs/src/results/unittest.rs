//! Python's unittest, and Django's runner, which is built on it.

use super::Results;
use super::runner::Runner::Unittest as UNITTEST;
use super::tally::{FAILED, Failure, Summary, TestOutcome};
use super::words::{after, leading_number};

const RULE_LENGTH: usize = 70;

#[derive(Debug, Default)]
pub(super) struct Unittest {
    after_double_rule: bool,
    in_details: bool,
    /// From `Ran 3 tests in 0.1s`, until the line with the verdict.
    ran: Option<u64>,
    /// With `-v`, the test whose outcome is still to come.
    running: Option<String>,
    outcomes: u64,
    last_failed: String,
    failed_tests: u64,
    failed_imports: u64,
    /// Discovery imports every package. Only a failed import of a test module means that a test is
    /// missing.
    failed_test_imports: u64,
    failed_setups: u64,
}

impl Unittest {
    pub fn is_mid_run(&self) -> bool {
        self.in_details
    }

    pub fn line(&mut self, line: &str, results: &mut Results) {
        let double_rule = line.len() == RULE_LENGTH && line.bytes().all(|byte| byte == b'=');
        if std::mem::replace(&mut self.after_double_rule, double_rule) {
            self.heading(line, results);
        }
        if let Some(rest) = line.strip_prefix("Ran ") {
            let ran = leading_number(rest)
                .filter(|(_, rest)| rest.starts_with("test in ") || rest.starts_with("tests in "));
            self.ran = ran.map(|(count, _)| count);
        } else if let Some(ran) = self.ran {
            self.verdict(ran, line, results);
        } else if !self.in_details {
            self.verbose(line, results);
        }
    }

    /// `test_a (module.Class.test_a) ... ok`, which a docstring or a test's output may split.
    fn verbose(&mut self, line: &str, results: &mut Results) {
        if line.starts_with("test") {
            // Before 3.11, a test with failed subtests leaves its line open for the next test.
            let last = line
                .rsplit_once(" ... test")
                .map(|(head, _)| &line[head.len() + 5..]);
            if let Some((method, place, _)) = last.and_then(described).or_else(|| described(line)) {
                self.running = Some(full_name(method, place));
            }
        }
        let Some(name) = &self.running else {
            return;
        };
        let outcome = match line.rsplit_once(" ... ").map_or(line, |(_, word)| word) {
            "ok" => Some(TestOutcome::Passed),
            "FAIL" | "ERROR" | "unexpected success" => None,
            "expected failure" => Some(TestOutcome::Skipped),
            // An indented skip is a subtest's, and one of `setUp` a class's or a module's.
            _ if line.starts_with("  ") || line.starts_with("setUp") => return,
            word if word.starts_with("skipped '") || word.starts_with("skipped \"") => {
                Some(TestOutcome::Skipped)
            }
            _ => return,
        };
        if let Some(outcome) = outcome {
            results.note(UNITTEST, name, outcome);
        }
        self.outcomes += 1;
        self.running = None;
    }

    /// `FAIL: test_a (module.Class.test_a) (i=0)`
    fn heading(&mut self, line: &str, results: &mut Results) {
        let heading = line.split_once(": ");
        let heading =
            heading.filter(|(word, _)| matches!(*word, "FAIL" | "ERROR" | "UNEXPECTED SUCCESS"));
        let Some((method, place, rest)) = heading.and_then(|(_, rest)| described(rest)) else {
            return;
        };
        self.in_details = true;
        let unmatched = TestOutcome::Failed(Failure::Unmatched);
        if place.starts_with("unittest.loader.") {
            self.failed_imports += 1;
            let module = method.rsplit('.').next().unwrap_or(method);
            self.failed_test_imports += u64::from(module.starts_with("test"));
            results.note(UNITTEST, method, unmatched);
        } else if matches!(method, "setUpClass" | "setUpModule") {
            self.failed_setups += 1;
            results.note(UNITTEST, place, TestOutcome::Failed(Failure::Group));
        } else if matches!(method, "tearDownClass" | "tearDownModule") {
            results.note(UNITTEST, place, unmatched);
        } else {
            let name = full_name(method, place);
            let outcome = if rest.is_empty() {
                FAILED
            } else {
                TestOutcome::Failed(Failure::Subtest)
            };
            results.note(UNITTEST, &name, outcome);
            self.failed_tests += u64::from(name != self.last_failed);
            self.last_failed = name;
        }
    }

    /// `OK (skipped=1)` or `FAILED (failures=3, errors=1)`
    fn verdict(&mut self, ran: u64, line: &str, results: &mut Results) {
        let (word, list) = line.split_once(" (").unwrap_or((line, ""));
        if !matches!(word, "OK" | "FAILED" | "NO TESTS RAN") {
            return;
        }
        if self.in_details && word != "FAILED" {
            // A run that a failed test printed.
            self.ran = None;
            return;
        }
        let count = |label| after(list.trim_end_matches(')'), label);
        let skipped = count("skipped=") + count("expected failures=");
        let problems = count("failures=") + count("errors=") + count("unexpected successes=");
        // The list counts each subtest and class fixture, while `ran` counts only tests.
        let failed = match self.failed_tests + self.failed_imports {
            0 if !self.in_details => problems,
            failed => failed,
        };
        let unskipped = ran.saturating_sub(skipped);
        let groups = self.failed_test_imports + self.failed_setups;
        let due = unskipped.saturating_sub(self.failed_imports) + groups;
        let summary = Summary {
            due: due.max(self.failed_imports.min(1)),
            names_all: self.outcomes >= ran,

            ..Summary::of(
                unskipped.saturating_sub(failed),
                (failed + self.failed_setups).max(problems.min(1)),
                skipped,
            )
        };
        results.sum_up(UNITTEST, summary);
        *self = Self::default();
    }
}

/// The method, its place and what follows, in `test_a (module.Class) …`.
fn described(text: &str) -> Option<(&str, &str, &str)> {
    let (method, rest) = text.split_once(' ')?;
    let (place, rest) = rest.strip_prefix('(')?.split_once(')')?;
    (!place.contains(' ')).then_some((method, place, rest))
}

/// The place ends with the method from Python 3.11 on.
fn full_name(method: &str, place: &str) -> String {
    match place.strip_suffix(method) {
        Some(class) if class.ends_with('.') => place.to_owned(),
        _ => format!("{place}.{method}"),
    }
}
