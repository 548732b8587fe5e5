//! Maven's Surefire and Failsafe, and Gradle. Their reports say more than their output.

use super::Results;
use super::runner::Runner;
use super::tally::{FAILED, Summary, TestOutcome};
use super::words::{after, before, clean, leading_number};

const MAX_PENDING: usize = 1000;

#[derive(Debug, Default)]
pub(super) struct Maven {
    /// `-q` leaves out these lines, and with them the summary of a green run.
    saw_info: bool,
    /// Failures that a rerun may yet turn into passes.
    pending: Vec<String>,
}

impl Maven {
    pub fn line(&mut self, line: &str, results: &mut Results) {
        let text = if let Some(text) = line.strip_prefix("[INFO] ") {
            self.saw_info = true;
            text
        } else {
            let tagged = line
                .strip_prefix("[ERROR] ")
                .or_else(|| line.strip_prefix("[WARNING] "));
            tagged.unwrap_or(line)
        };
        if text.starts_with("Tests run: ") {
            // The line for each class has a time, and the module's total has none.
            if !text.contains("Time elapsed") && text.contains("Errors: ") {
                self.total(text, results);
            }
        } else if (text.ends_with("<<< FAILURE!") || text.ends_with("<<< ERROR!"))
            && let Some((name, _)) = text.split_once(" Time elapsed")
            && self.pending.len() < MAX_PENDING
        {
            self.pending.push(clean(name.trim_end_matches([' ', '-'])));
        }
    }

    pub fn end(&mut self, results: &mut Results) {
        for name in self.pending.drain(..) {
            results.note(Runner::Maven, &name, FAILED);
        }
    }

    fn total(&mut self, list: &str, results: &mut Results) {
        let failed = after(list, "Failures:") + after(list, "Errors:");
        let skipped = after(list, "Skipped:");
        let passed = after(list, "Tests run:").saturating_sub(failed + skipped);
        if failed == 0 {
            self.pending.clear();
        }
        // A failure in a class's teardown is counted as one more test, under the class's name.
        let of_classes = self.pending.iter().filter(|name| is_class(name)).count() as u64;
        self.end(results);
        let due = (passed + failed.saturating_sub(of_classes)).max(failed.min(1));
        results.sum_up(
            Runner::Maven,
            Summary {
                due,
                ..Summary::of(passed, failed, skipped)
            },
        );
        results.tally(Runner::Maven).quiet = !self.saw_info && failed > 0;
    }
}

fn is_class(name: &str) -> bool {
    !name.contains('(')
        && name
            .rsplit('.')
            .next()
            .is_some_and(|last| last.starts_with(char::is_uppercase))
}

/// `Class > test() FAILED`, and `5 tests completed, 1 failed`, which only a red task prints.
pub(super) fn gradle(line: &str, results: &mut Results) {
    if line.ends_with("ED") {
        let (name, outcome) = match line.rsplit_once(' ') {
            Some((name, "FAILED")) => (name, FAILED),
            Some((name, "PASSED")) => (name, TestOutcome::Passed),
            Some((name, "SKIPPED")) => (name, TestOutcome::Skipped),
            _ => return,
        };
        if name.contains(" > ") && !name.starts_with(['>', ' ']) {
            results.note(Runner::Gradle, name, outcome);
            results.tally(Runner::Gradle).quiet = true;
        }
    } else if let Some((total, rest)) = leading_number(line)
        && (rest.starts_with("tests completed, ") || rest.starts_with("test completed, "))
    {
        let failed = before(rest, &["failed"]);
        let skipped = before(rest, &["skipped"]);
        let summary = Summary::of(total.saturating_sub(failed + skipped), failed, skipped);
        results.sum_up(Runner::Gradle, summary);
        results.tally(Runner::Gradle).quiet = true;
    }
}
