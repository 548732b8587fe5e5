//! TAP, and `node --test` with either its TAP or its spec reporter.

use super::tally::{FAILED, Fate, Runner::Tap as TAP, Summary};
use super::words::{number, untimed};
use super::{Counts, Results};

#[derive(Debug, Default)]
pub(super) struct Tap {
    /// The tests that are not subtests.
    points: Counts,
    planned: bool,
    /// The counts that Node and tape end with, which leave suites out.
    totals: Option<Counts>,
}

impl Tap {
    pub fn line(&mut self, line: &str, results: &mut Results) {
        let text = line.trim_ascii_start();
        let outermost = text.len() == line.len();
        if let Some(total) = line.strip_prefix("# ").or_else(|| line.strip_prefix("ℹ ")) {
            self.total(total, results);
        } else if let Some(rest) = text.strip_prefix("ok ") {
            self.point(rest, Fate::Passed, outermost, results);
        } else if let Some(rest) = text.strip_prefix("not ok ") {
            self.point(rest, FAILED, outermost, results);
        } else if line.starts_with("TAP version ") {
            self.end(results);
        } else if line.strip_prefix("1..").and_then(number).is_some() {
            if self.planned {
                self.end(results);
            }
            self.planned = true;
        } else if !text.is_empty() && text.as_bytes()[0] >= 0x80 {
            spec(text, results);
        }
    }

    pub fn end(&mut self, results: &mut Results) {
        let Self {
            points,
            planned,
            totals,
        } = std::mem::take(self);
        let points = Some(points).filter(|points| planned && *points != Counts::default());
        if let Some(counts) = totals.or(points) {
            results.sum_up(
                TAP,
                Summary::of(counts.passed, counts.failed, counts.skipped),
            );
        }
    }

    /// `3 - title # SKIP reason`
    fn point(&mut self, text: &str, fate: Fate, outermost: bool, results: &mut Results) {
        let (index, rest) = text.split_at(text.find(' ').unwrap_or(text.len()));
        if number(index).is_none() {
            return;
        }
        let (title, directive) = rest.split_once(" # ").unwrap_or((rest, ""));
        let fate = if is_skip(directive) {
            Fate::Skipped
        } else {
            fate
        };
        if outermost {
            match fate {
                Fate::Passed => self.points.passed += 1,
                Fate::Skipped => self.points.skipped += 1,
                Fate::Failed(_) => self.points.failed += 1,
            }
        }
        let title = title.trim_start().trim_start_matches("- ");
        if !title.is_empty() {
            results.note(TAP, title, fate);
        }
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
}

/// `✔ title (1.2ms)`. Mocha prints the same tick, but no fraction of a millisecond.
fn spec(text: &str, results: &mut Results) {
    let Some((mark @ ("✔" | "✖" | "﹣" | "⚠"), rest)) = text.split_once(' ') else {
        return;
    };
    let (timed, directive) = rest
        .rsplit_once(" # ")
        .filter(|(timed, _)| timed.ends_with("ms)"))
        .unwrap_or((rest, ""));
    if let Some(title) =
        untimed(timed).filter(|title| timed[title.len()..].contains('.') && timed.ends_with("ms)"))
    {
        let fate = match mark {
            // A reason takes the place of the word SKIP or TODO.
            _ if !directive.is_empty() => Fate::Skipped,
            "✔" => Fate::Passed,
            "✖" => FAILED,
            _ => Fate::Skipped,
        };
        results.note(TAP, title, fate);
    }
}

fn is_skip(directive: &str) -> bool {
    let word = directive.get(..4).unwrap_or_default();
    word.eq_ignore_ascii_case("skip") || word.eq_ignore_ascii_case("todo")
}
