//! TAP, and `node --test` with either its TAP or its spec reporter.

use super::runner::Runner::Tap as TAP;
use super::tally::{FAILED, Failure, Summary, TestOutcome};
use super::words::{clean, is_script, number, untimed};
use super::{Counts, Results};

const MAX_DEPTH: usize = 16;

#[derive(Debug, Default)]
pub(super) struct Tap {
    /// The tests that are not subtests.
    points: Counts,
    planned: bool,
    /// The counts that Node and tape end with, which leave suites out.
    totals: Option<Counts>,
    /// The open suites, each with its indentation.
    suites: Vec<(usize, String)>,
    /// The spec reporter is listing its failures again, without their suites.
    recapping: bool,
}

impl Tap {
    pub fn line(&mut self, line: &str, results: &mut Results) {
        let text = line.trim_ascii_start();
        let indent = line.len() - text.len();
        if let Some(title) = text.strip_prefix("# Subtest: ") {
            self.open_suite(indent, title);
        } else if let Some(total) = line.strip_prefix("# ").or_else(|| line.strip_prefix("ℹ ")) {
            self.total(total, results);
        } else if let Some(rest) = text.strip_prefix("ok ") {
            self.point(rest, TestOutcome::Passed, indent, results);
        } else if let Some(rest) = text.strip_prefix("not ok ") {
            self.point(rest, FAILED, indent, results);
        } else if line.starts_with("TAP version ") {
            self.end(results);
        } else if line.strip_prefix("1..").and_then(number).is_some() {
            if self.planned {
                self.end(results);
            }
            self.planned = true;
        } else if !text.is_empty() && text.as_bytes()[0] >= 0x80 {
            self.spec(text, indent, results);
        }
    }

    pub fn end(&mut self, results: &mut Results) {
        let Self {
            points,
            planned,
            totals,
            ..
        } = std::mem::take(self);
        let points = Some(points).filter(|points| planned && *points != Counts::default());
        if let Some(counts) = totals.or(points) {
            results.sum_up_listed(
                TAP,
                Summary::of(counts.passed, counts.failed, counts.skipped),
            );
        }
    }

    /// `3 - title # SKIP reason`
    fn point(&mut self, text: &str, outcome: TestOutcome, indent: usize, results: &mut Results) {
        let (index, rest) = text.split_at(text.find(' ').unwrap_or(text.len()));
        if number(index).is_none() {
            return;
        }
        let (title, directive) = rest.split_once(" # ").unwrap_or((rest, ""));
        let outcome = if is_skip(directive) {
            TestOutcome::Skipped
        } else {
            outcome
        };
        if indent == 0 {
            self.points.add(outcome);
        }
        let title = title.trim_start().trim_start_matches("- ");
        // `bats --timing` ends a title with `in 12ms`.
        let timed = title
            .strip_suffix("ms")
            .and_then(|it| it.rsplit_once(" in "));
        let timed = timed.filter(|(_, time)| number(time).is_some());
        if !title.is_empty() {
            self.note(
                indent,
                timed.map_or(title, |(title, _)| title),
                outcome,
                results,
            );
        }
    }

    fn open_suite(&mut self, indent: usize, title: &str) {
        self.suites.retain(|(outer, _)| *outer < indent);
        if self.suites.len() < MAX_DEPTH {
            self.suites.push((indent, clean(title)));
        }
    }

    fn note(&mut self, indent: usize, title: &str, outcome: TestOutcome, results: &mut Results) {
        self.suites.retain(|(outer, _)| *outer < indent);
        let suites: Vec<&str> = self.suites.iter().map(|(_, title)| &**title).collect();
        let outcome = match outcome {
            FAILED if is_crash(title) => TestOutcome::Failed(Failure::Unmatched),
            outcome => outcome,
        };
        results.note_in(TAP, &suites.join(" › "), title, outcome);
    }

    /// `pass 3`
    fn total(&mut self, text: &str, results: &mut Results) {
        let Some((label, count)) = text.split_once(' ') else {
            return;
        };
        match (label, number(count.trim_start()), &mut self.totals) {
            ("tests", Some(_), None) => self.totals = Some(Counts::default()),
            ("pass", Some(count), Some(totals)) => totals.passed = count,
            ("fail" | "cancelled", Some(count), Some(totals)) => {
                totals.failed = totals.failed.saturating_add(count)
            }
            ("skip" | "skipped" | "todo", Some(count), Some(totals)) => {
                totals.skipped = totals.skipped.saturating_add(count)
            }
            ("duration_ms", _, Some(_)) => self.end(results),
            _ => {}
        }
    }

    /// `✔ title (1.2ms)`. Mocha prints the same tick, but no fraction of a millisecond.
    fn spec(&mut self, text: &str, indent: usize, results: &mut Results) {
        let Some((mark @ ("▶" | "✔" | "✖" | "﹣" | "⚠"), rest)) = text.split_once(' ')
        else {
            return;
        };
        let (timed, directive) = rest
            .rsplit_once(" # ")
            .filter(|(timed, _)| timed.ends_with("ms)"))
            .unwrap_or((rest, ""));
        let title = untimed(timed)
            .filter(|title| timed[title.len()..].contains('.') && timed.ends_with("ms)"));
        let (title, outcome) = match (mark, title) {
            ("▶", None) => return self.open_suite(indent, rest),
            ("✖", None) if rest == "failing tests:" => {
                // The `dot` reporter names its failures nowhere else.
                self.recapping = results.tally(TAP).has_named_a_failure();
                return;
            }
            ("▶", _) | (_, None) => return,
            // A reason takes the place of the word SKIP or TODO.
            (_, Some(title)) if !directive.is_empty() => (title, TestOutcome::Skipped),
            ("✔", Some(title)) => (title, TestOutcome::Passed),
            ("✖", Some(title)) => (title, FAILED),
            (_, Some(title)) => (title, TestOutcome::Skipped),
        };
        self.recapping &= outcome != TestOutcome::Passed;
        if !self.recapping {
            self.note(indent, title, outcome, results);
        }
    }
}

/// Whether a failure is titled by a file or an error, since no test could be blamed.
fn is_crash(title: &str) -> bool {
    let first_word = title.split(' ').next().unwrap_or(title);
    is_script(title)
        || first_word.ends_with("Error:")
        || title == "plan != count"
        || title.starts_with("test exited without ending")
}

fn is_skip(directive: &str) -> bool {
    let word = directive.get(..4).unwrap_or_default();
    word.eq_ignore_ascii_case("skip") || word.eq_ignore_ascii_case("todo")
}
