//! CTest, GoogleTest and RSpec.

use super::Results;
use super::runner::Runner;
use super::tally::{FAILED, Summary, TestOutcome};
use super::words::{before, leading_number, number, untimed};

#[derive(Debug, Default)]
pub(super) struct Ctest {
    running: bool,
}

impl Ctest {
    pub fn is_mid_run(&self) -> bool {
        self.running
    }

    pub fn line(&mut self, line: &str, results: &mut Results) {
        if line.ends_with(" sec") {
            if let Some((name, outcome)) = ctest_outcome(line) {
                self.running = true;
                results.note(Runner::Ctest, name, outcome);
            }
        } else if self.running
            && line
                .split_once("% tests passed")
                .is_some_and(|(share, _)| number(share).is_some())
        {
            self.running = false;
            results.sum_up_names(Runner::Ctest);
        }
    }
}

/// `1/3 Test #1: name .......***Failed    0.01 sec`
fn ctest_outcome(line: &str) -> Option<(&str, TestOutcome)> {
    let (progress, rest) = line.trim_start().split_once("Test ")?;
    // A repeated test has no progress before it.
    if !progress.is_empty() {
        number(progress.split_once('/')?.0)?;
    }
    let rest = rest.trim_start().strip_prefix('#')?;
    let (name, outcome) = rest.split_once(": ")?.1.rsplit_once(" .")?;
    let outcome = outcome.trim_start_matches(['.', '*', ' ']);
    let outcome = match outcome {
        _ if outcome.starts_with("Passed") => TestOutcome::Passed,
        _ if outcome.starts_with("Skipped") || outcome.contains("(Disabled)") => {
            TestOutcome::Skipped
        }
        _ => FAILED,
    };
    Some((name, outcome))
}

pub(super) fn line(line: &str, results: &mut Results) {
    match line.as_bytes().first() {
        Some(b'[') => gtest(line, results),
        Some(b'0'..=b'9' | b'r') => rspec(line, results),
        _ => {}
    }
}

fn gtest(line: &str, results: &mut Results) {
    let (outcome, rest) = match line.split_at_checked(13) {
        Some(("[       OK ] ", rest)) => (TestOutcome::Passed, rest),
        Some(("[  SKIPPED ] ", rest)) => (TestOutcome::Skipped, rest),
        Some(("[  FAILED  ] ", rest)) => (FAILED, rest),
        Some(("[==========] ", rest)) if rest.contains(" ran.") => {
            // `--gtest_brief` names no passes.
            let ran = leading_number(rest).map_or(0, |(ran, _)| ran);
            let named = results.tally(Runner::Gtest).named;
            let passed = ran.saturating_sub(named.failed + named.skipped);
            let summary = Summary::of(passed, named.failed, named.skipped);
            return results.sum_up_listed(Runner::Gtest, summary);
        }
        _ => return,
    };
    // The list at the end repeats the names, without times.
    if let Some(name) = untimed(rest) {
        results.note(
            Runner::Gtest,
            name.split_once(", where ").map_or(name, |(name, _)| name),
            outcome,
        );
    }
}

fn rspec(line: &str, results: &mut Results) {
    if let Some((_, title)) = line
        .strip_prefix("rspec ./")
        .and_then(|rest| rest.split_once(" # "))
    {
        results.note(Runner::Rspec, title, FAILED);
    } else if let Some((total, rest)) = leading_number(line)
        && (rest.starts_with("examples, ") || rest.starts_with("example, "))
        && rest.contains(" failure")
    {
        let failed = before(rest, &["failure", "failures"]);
        let pending = before(rest, &["pending"]);
        let unloaded = u64::from(rest.ends_with("outside of examples"));
        let passed = total.saturating_sub(failed + pending);
        let due = (passed + failed).max(unloaded);
        results.sum_up(
            Runner::Rspec,
            Summary {
                due,
                ..Summary::of(passed, failed + unloaded, pending)
            },
        );
    }
}
