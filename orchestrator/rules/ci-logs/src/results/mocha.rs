//! Mocha: the `spec` reporter's tree of passes, then the counts, then the failures.

use super::Results;
use super::runner::Runner::Mocha as MOCHA;
use super::tally::{FAILED, Failure, Summary, TestOutcome};
use super::words::{clean, leading_number, number, untimed};

const MAX_DEPTH: usize = 16;
const MAX_TITLE: usize = 300;

#[derive(Debug, Default)]
pub(super) struct Mocha {
    /// The latest line at each depth. Those above a test are the titles of its suites.
    suites: [String; MAX_DEPTH],
    /// A test is printing an object, whose lines are indented as titles are.
    in_object: bool,
    /// The failures that are still to be described.
    undescribed: u64,
    /// The title of one of those, which runs over several lines.
    title: Option<String>,
    /// The passes and skips, until the lines of the summary end.
    summary: Option<Summary>,
}

impl Mocha {
    pub fn line(&mut self, line: &str, results: &mut Results) {
        if !line.starts_with(' ') {
            self.in_object = line.ends_with(['{', '[']);
        }
        let text = line.strip_prefix("  ").unwrap_or_default();
        match (leading_number(text), &mut self.summary) {
            (Some((count, rest)), _) if rest.starts_with("passing (") => {
                self.end(results);
                self.summary = Some(Summary::of(count, 0, 0));
            }
            (Some((count, "pending")), Some(summary)) => summary.counts.skipped = count,
            (Some((count, "failing")), Some(summary)) => {
                *summary = Summary::of(summary.counts.passed, count, summary.counts.skipped);
                self.undescribed = count;
            }
            (_, None) => self.tree(text, results),
            _ if self.undescribed == 0 && self.title.is_none() => self.end(results),
            _ => self.failure(text, results),
        }
    }

    pub fn end(&mut self, results: &mut Results) {
        if let Some(summary) = self.summary.take() {
            results.sum_up_listed(MOCHA, summary);
        }
    }

    /// A suite's title, or `✔ title (52ms)`, two spaces deeper than its suite.
    fn tree(&mut self, line: &str, results: &mut Results) {
        let text = line.trim_ascii_start();
        let depth = (line.len() - text.len()) / 2;
        if text.is_empty() || depth >= MAX_DEPTH || text.len() > MAX_TITLE {
            return;
        }
        let Some(title) = text.strip_prefix("✔ ").or_else(|| text.strip_prefix("✓ ")) else {
            let is_stack_frame = text.starts_with("at ") && text.contains(':');
            if !self.in_object && !is_stack_frame {
                text.clone_into(&mut self.suites[depth]);
            }
            return;
        };
        let suites = self.suites[..depth].join(" ");
        let name = format!("{suites} {}", untimed(title).unwrap_or(title));
        results.note(MOCHA, &name, TestOutcome::Passed);
    }

    /// `1) suite`, then the inner suites and the test on lines of their own, up to a colon.
    fn failure(&mut self, text: &str, results: &mut Results) {
        let title = match (self.title.take(), text.split_once(") ")) {
            (Some(title), _) => clean(&format!("{title} {}", text.trim())),
            (None, Some((index, title))) if number(index).is_some() => {
                self.undescribed = self.undescribed.saturating_sub(1);
                title.to_owned()
            }
            _ => return,
        };
        if !text.is_empty() && !text.ends_with(':') {
            self.title = Some(title);
            return;
        }
        // A hook that fails after its tests is counted beside them.
        if let Some(summary) = self.summary.as_mut().filter(|_| title.contains("\"after ")) {
            summary.due = summary.due.saturating_sub(1);
        }
        let outcome = if title.contains("\" hook") || title.ends_with("outside test suite:") {
            TestOutcome::Failed(Failure::Unmatched)
        } else {
            FAILED
        };
        results.note(MOCHA, title.trim_end_matches(':'), outcome);
    }
}
