//! pytest: progress, then the details of failures, then the short summary, then the counts.

mod shapes;

use super::Results;
use super::runner::Runner::Pytest as PYTEST;
use super::tally::{FAILED, Failure, Summary, TestOutcome};
use super::words::{before, clean};
use shapes::{are_letters, is_counts, split_id};

const MAX_HEADINGS: usize = 500;

#[derive(Debug, Default, Clone, Copy, PartialEq)]
enum Part {
    /// With `-q`, nothing announces a run.
    #[default]
    Unannounced,
    Progress,
    Details,
    ShortSummary,
}

#[derive(Debug, Default)]
pub(super) struct Pytest {
    part: Part,
    /// How many runs are open inside what a test printed.
    nested: u32,
    saw_failures: bool,
    saw_errors: bool,
    /// Progress letters, which are all the counts that `-qq` gives.
    dots: u64,
    skips: u64,
    reached_the_end: bool,
    /// Stands for the unnamed tests of the file whose letters are being printed.
    in_file: Option<String>,
    verbose_passes: u64,
    listed_passes: u64,
    listed_failures: u64,
    listed_subtests: u64,
    last_listed: String,
    subtest_headings: u64,
    setup_errors: u64,
    collection_failed: bool,
    /// The only names of failures, if `-r` leaves them out of the short summary.
    headings: Vec<String>,
}

impl Pytest {
    pub fn is_mid_run(&self) -> bool {
        matches!(self.part, Part::Progress | Part::Details)
    }

    pub fn line(&mut self, line: &str, results: &mut Results) {
        let Some(first) = line.bytes().next() else {
            return;
        };
        if first == b'=' {
            if line.ends_with('=') {
                self.banner(line.trim_matches('=').trim(), results);
            }
            return;
        }
        if (first.is_ascii_digit() || first == b'n') && is_counts(line) {
            return self.counts(line, results);
        }
        match self.part {
            _ if self.nested > 0 => {}
            Part::Details if first == b'_' => self.heading(line),
            Part::Details => {}
            Part::Progress if line.ends_with("%]") && !line.contains("::") => {
                self.file_letters(line, results)
            }
            Part::Progress => self.verbose(line, results),
            _ if line.ends_with("%]") => self.letters(line, results),
            Part::ShortSummary => self.listed(line, results),
            Part::Unannounced => {}
        }
    }

    /// Ends a run that printed no counts.
    pub fn end(&mut self, results: &mut Results) {
        if self.part == Part::ShortSummary || self.reached_the_end {
            let failed = self.listed_failures + self.listed_subtests;
            let passed = self.dots.max(self.listed_passes);
            let errors = self.setup_errors + u64::from(self.collection_failed);
            self.sum_up(passed, failed, errors, self.skips, results);
        }
        *self = Self::default();
    }

    fn banner(&mut self, title: &str, results: &mut Results) {
        let quoted = self.part == Part::Details;
        match title {
            "test session starts" if quoted => self.nested = self.nested.saturating_add(1),
            "test session starts" => {
                self.end(results);
                self.part = Part::Progress;
            }
            _ if is_counts(title) => self.counts(title, results),
            _ if self.nested > 0 => {}
            "FAILURES" | "ERRORS" if quoted && self.saw_failures => self.nested = 1,
            "FAILURES" | "ERRORS" | "PASSES" => {
                if self.part == Part::ShortSummary {
                    self.end(results);
                }
                self.saw_failures |= title == "FAILURES";
                self.saw_errors |= title == "ERRORS";
                self.part = Part::Details;
            }
            "short test summary info" => self.part = Part::ShortSummary,
            _ => {}
        }
    }

    fn counts(&mut self, line: &str, results: &mut Results) {
        let list = line.rsplit_once(" in ").map_or(line, |(list, _)| list);
        let failed = before(list, &["failed"]);
        let errors = before(list, &["error", "errors"]);
        let quoted = self.part == Part::Details && (self.saw_failures || self.saw_errors);
        if self.nested > 0 {
            self.nested -= 1;
        } else if !quoted || failed + errors > 0 {
            let skipped = before(
                list,
                &[
                    "skipped",
                    "xfailed",
                    "xpassed",
                    "deselected",
                    "subtests skipped",
                ],
            );
            let confirmed = &mut results.tally(PYTEST).skips.confirmed;
            *confirmed = confirmed.saturating_add(before(list, &["deselected"]));
            self.sum_up(before(list, &["passed"]), failed, errors, skipped, results);
            *self = Self::default();
        }
    }

    fn sum_up(&self, passed: u64, failed: u64, errors: u64, skipped: u64, results: &mut Results) {
        if failed + errors > 0 && results.tally(PYTEST).named.failed == 0 {
            for name in &self.headings {
                results.note(PYTEST, name, TestOutcome::Failed(Failure::Unmatched));
            }
            results.tally(PYTEST).failures_unnamed = true;
        }
        // A subtest counts beside its test, and so does an error in teardown.
        let subtests = self.listed_subtests.max(self.subtest_headings);
        let failed_tests = match self.listed_failures {
            0 => failed.saturating_sub(subtests),
            listed => listed.min(failed),
        };
        let due = passed + failed_tests + self.setup_errors.min(errors);
        let summary = Summary {
            due: due.max(u64::from(failed + errors > 0)),
            names_all: self.verbose_passes.max(self.listed_passes) >= passed,
            ..Summary::of(passed, failed + errors, skipped)
        };
        results.sum_up(PYTEST, summary);
    }

    /// `..F.s   [ 40%]`
    fn letters(&mut self, line: &str, results: &mut Results) {
        let letters = line
            .rsplit_once('[')
            .map_or("", |(letters, _)| letters.trim_end());
        if !are_letters(letters) {
            return;
        }
        if self.part == Part::ShortSummary || self.reached_the_end {
            self.end(results);
        }
        self.dots += letters.matches('.').count() as u64;
        self.skips += letters.matches(['s', 'x', 'X']).count() as u64;
        self.reached_the_end = line.ends_with("[100%]");
    }

    /// `a.py ..s.   [ 40%]`, which says in which file a skip is.
    fn file_letters(&mut self, line: &str, results: &mut Results) {
        let text = line
            .rsplit_once('[')
            .map_or("", |(text, _)| text.trim_end());
        let (file, letters) = text.rsplit_once(' ').unwrap_or(("", text));
        if !are_letters(letters) {
            return;
        }
        if !file.is_empty() {
            self.in_file = Some(format!("{}::", clean(file)));
        }
        if let Some(name) = &self.in_file {
            letters
                .matches(['s', 'x', 'X'])
                .for_each(|_| results.note(PYTEST, name, TestOutcome::Skipped));
        }
    }

    /// `a.py::test PASSED [ 40%]`, or from xdist `[gw0] [ 40%] PASSED a.py::test`
    fn verbose(&mut self, line: &str, results: &mut Results) {
        let found = if line.starts_with("[gw") {
            let rest = line.split_once("] ").map_or("", |(_, rest)| rest);
            let progress = rest
                .strip_prefix('[')
                .and_then(|rest| rest.split_once("] "));
            progress.map_or(rest, |(_, rest)| rest).split_once(' ')
        } else if line.contains("::") {
            let (id, rest) = split_id(line, " ");
            let mut words = rest.split(' ');
            // `-vv` says where an inherited test is defined: `id <- base.py PASSED`.
            let word = words.nth(if rest.starts_with("<- ") { 2 } else { 0 });
            word.map(|word| (word, id))
        } else {
            None
        };
        let Some((word, id)) = found.filter(|(_, id)| id.contains("::")) else {
            return;
        };
        let outcome = match word {
            "PASSED" => TestOutcome::Passed,
            "FAILED" | "ERROR" => FAILED,
            "SKIPPED" | "XFAIL" | "XPASS" => TestOutcome::Skipped,
            _ => return,
        };
        self.verbose_passes += u64::from(outcome == TestOutcome::Passed);
        results.note(PYTEST, id, outcome);
    }

    /// `____ Class.test (i=0) ____`
    fn heading(&mut self, line: &str) {
        let title = line.trim_matches('_').strip_prefix(' ');
        let Some(title) = title.and_then(|title| title.strip_suffix(' ')) else {
            return;
        };
        let name = if let Some(name) = title.strip_prefix("ERROR at setup of ") {
            self.setup_errors += 1;
            name
        } else if let Some(name) = title.strip_prefix("ERROR collecting ") {
            self.collection_failed = true;
            name
        } else if let Some(name) = title.strip_prefix("ERROR at teardown of ") {
            name
        } else if let Some(name) = title.strip_prefix("[doctest] ") {
            name
        } else {
            let (name, rest) = split_id(title, " ");
            let subtest = rest.starts_with(['(', '[']);
            self.subtest_headings += u64::from(subtest);
            if !subtest && !rest.is_empty() {
                return;
            }
            name
        };
        if self.headings.len() < MAX_HEADINGS {
            self.headings.push(clean(name));
        }
    }

    /// `FAILED a.py::test - AssertionError`
    fn listed(&mut self, line: &str, results: &mut Results) {
        if line.starts_with("SUBFAIL") {
            // The subtest's description comes first, and may hold spaces.
            let head = line.split_once("::").map_or("", |(head, _)| head);
            if let Some(space) = head.rfind(' ') {
                self.listed_subtests += 1;
                let id = split_id(&line[space + 1..], " - ").0;
                results.note(PYTEST, id, TestOutcome::Failed(Failure::Subtest));
            }
            return;
        }
        let Some((word, rest)) = line.split_once(' ') else {
            return;
        };
        let id = || split_id(rest, " - ").0;
        let outcome = match word {
            "PASSED" => TestOutcome::Passed,
            "XFAIL" => TestOutcome::Skipped,
            "FAILED" | "ERROR" if id().contains("::") => FAILED,
            "ERROR" if !id().contains(' ') => TestOutcome::Failed(Failure::Group),
            _ => return,
        };
        self.listed_passes += u64::from(outcome == TestOutcome::Passed);
        self.collection_failed |= outcome == TestOutcome::Failed(Failure::Group);
        if word == "FAILED" && outcome == FAILED && self.last_listed != id() {
            self.listed_failures += 1;
            id().clone_into(&mut self.last_listed);
        }
        results.note(PYTEST, id(), outcome);
    }
}
