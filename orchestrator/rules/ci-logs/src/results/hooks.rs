//! The report that healhost's hooks write from inside a runner: one line of JSON for each run.

use serde::Deserialize;

use super::Results;
use super::runner::{Hooked, Runner};
use super::tally::{FAILED, Failure, Summary, TestOutcome};
use healhost_base::text::one_line;

#[derive(Deserialize)]
struct Run {
    runner: Hooked,
    tests: Vec<Test>,
}

#[derive(Deserialize)]
struct Test {
    name: String,
    outcome: Outcome,
    /// Where a skip was asked for, and why.
    skip: Option<(String, String)>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Outcome {
    Passed,
    Skipped,
    Failed,
    /// A file or class could not be loaded or set up.
    Broken,
    /// Something failed outside of any test.
    Error,
}

pub(super) fn add(report: &[u8], results: &mut Results) -> Result<(), String> {
    // A test's name may be cut in the middle of a character.
    let report = String::from_utf8_lossy(report);
    for run in serde_json::Deserializer::from_str(&report).into_iter::<Run>() {
        let run = run.map_err(|error| one_line(&error.to_string(), 120))?;
        let runner = Runner::Hook(run.runner);
        let mut summary = Summary::default();
        for test in run.tests {
            let outcome = match test.outcome {
                Outcome::Passed => TestOutcome::Passed,
                Outcome::Skipped => TestOutcome::Skipped,
                Outcome::Failed => FAILED,
                Outcome::Broken => TestOutcome::Failed(Failure::Group),
                Outcome::Error => TestOutcome::Failed(Failure::Unmatched),
            };
            summary.count(outcome);
            results.note(runner, &test.name, outcome);
            if let (TestOutcome::Skipped, Some((file, reason))) = (outcome, test.skip) {
                results.tally(runner).skips.add(&file, &reason);
            }
        }
        results.sum_up_report(runner, summary);
    }
    Ok(())
}
