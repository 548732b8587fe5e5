//! `dotnet test`: VSTest at minimal and at normal verbosity, and Microsoft.Testing.Platform.

use super::runner::Runner;
use super::tally::{FAILED, Summary, TestOutcome};
use super::words::{after, number};
use super::{Counts, Results};

#[derive(Debug, Default)]
pub(super) struct Dotnet {
    /// The runner whose summary is being printed, one count to a line.
    in_summary: Option<Runner>,
    /// Assemblies run in parallel, so a summary may come before those of tests already named.
    counted: Counts,
}

impl Dotnet {
    pub fn line(&mut self, line: &str, results: &mut Results) {
        let starts = ["Passed!  - ", "Failed!  - ", "Skipped! - "];
        if let Some(list) = starts.iter().find_map(|start| line.strip_prefix(start)) {
            self.counted = self.counted.plus(Counts {
                passed: after(list, "Passed:"),
                failed: after(list, "Failed:"),
                skipped: after(list, "Skipped:"),
            });
            self.summary_ends(Runner::Dotnet, results);
        } else if line
            .strip_prefix("Total tests: ")
            .and_then(number)
            .is_some()
        {
            self.in_summary = Some(Runner::Dotnet);
        } else if line.starts_with("Test run summary: ") {
            self.in_summary = Some(Runner::DotnetPlatform);
        } else if let Some((runner, name, outcome)) = outcome(line) {
            results.note(runner, name, outcome);
        } else if let Some(runner) = self.in_summary
            && let Some((label, value)) = line.trim_ascii_start().split_once(": ")
        {
            let count = match label {
                "Passed" | "succeeded" => &mut self.counted.passed,
                "Failed" | "failed" => &mut self.counted.failed,
                "Skipped" | "skipped" => &mut self.counted.skipped,
                "Total time" | "duration" => return self.summary_ends(runner, results),
                _ => return,
            };
            *count = count.saturating_add(number(value).unwrap_or(0));
        }
    }

    pub fn end(&mut self, results: &mut Results) {
        if self.counted != Counts::default() {
            self.sum_up(self.in_summary.unwrap_or(Runner::Dotnet), results);
        }
        // Any program may print `failed x (1ms)`, so such lines count only once a summary follows.
        (results.tallies)
            .retain(|runner, tally| *runner != Runner::DotnetPlatform || tally.runs > 0);
    }

    fn summary_ends(&mut self, runner: Runner, results: &mut Results) {
        let named = results.tally(runner).named;
        let all_counted =
            self.counted.passed >= named.passed && self.counted.failed >= named.failed;
        if all_counted || runner == Runner::DotnetPlatform {
            self.sum_up(runner, results);
        }
        self.in_summary = None;
    }

    fn sum_up(&mut self, runner: Runner, results: &mut Results) {
        let counts = std::mem::take(&mut self.counted);
        let summary = Summary::of(counts.passed, counts.failed, counts.skipped);
        results.sum_up_listed(runner, summary);
    }
}

/// `  Failed Shop.Cart.Total [4 ms]`, or the platform's `failed Total (4ms)`
fn outcome(line: &str) -> Option<(Runner, &str, TestOutcome)> {
    let (runner, text, [open, close]) = match line.strip_prefix("  ") {
        Some(text) => (Runner::Dotnet, text, [" [", "s]"]),
        None => (Runner::DotnetPlatform, line, [" (", "s)"]),
    };
    let words = match runner {
        Runner::Dotnet => ["Passed ", "Failed ", "Skipped "],
        _ => ["passed ", "failed ", "skipped "],
    };
    let mut outcomes = words
        .into_iter()
        .zip([TestOutcome::Passed, FAILED, TestOutcome::Skipped]);
    let (rest, outcome) =
        outcomes.find_map(|(word, outcome)| Some((text.strip_prefix(word)?, outcome)))?;
    match rest.strip_suffix(close).and_then(|it| it.rsplit_once(open)) {
        Some((name, _)) => Some((runner, name, outcome)),
        // A test that took no measurable time has none printed.
        None => (outcome != FAILED).then_some((runner, rest, outcome)),
    }
}
