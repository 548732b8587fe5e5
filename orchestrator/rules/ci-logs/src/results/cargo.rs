//! Rust's test harness, as `cargo test` shows it, and nextest.

use super::Results;
use super::runner::Runner;
use super::tally::{FAILED, Summary, TestOutcome};
use super::words::{before, clean, leading_number, number};

const MAX_NESTING: usize = 8;
const MAX_LISTED: usize = 1000;

#[derive(Debug, Default)]
pub(super) struct Cargo {
    /// The test binary that cargo said it would run next.
    suite: String,
    /// How many tests each open run announced. All but the first are a test's own output.
    open: Vec<u64>,
    in_captured_output: bool,
    /// The names under the latest `failures:`. Only the last such list is the harness's own.
    listed: Option<Vec<String>>,
}

impl Cargo {
    pub fn is_mid_run(&self) -> bool {
        !self.open.is_empty()
    }

    pub fn line(&mut self, line: &str, results: &mut Results) {
        if let Some(rest) = line.strip_prefix("running ") {
            if let Some((count, "test" | "tests")) = leading_number(rest)
                && self.open.len() < MAX_NESTING
            {
                self.open.push(count);
            }
        } else if self.open.is_empty() {
            if let Some(suite) = binary(line) {
                self.suite = suite;
            }
        } else if let Some(rest) = line.strip_prefix("test result: ") {
            self.result(rest, results);
        } else if line == "failures:" || line == "successes:" {
            self.in_captured_output |= self.open.len() == 1;
            self.listed = (line == "failures:").then(Vec::new);
        } else if self.in_captured_output {
            match (line.strip_prefix("    "), &mut self.listed) {
                (Some(name), Some(listed)) if listed.len() < MAX_LISTED => {
                    listed.push(clean(stable(name)))
                }
                (None, _) if !line.is_empty() => self.listed = None,
                _ => {}
            }
        } else if line.starts_with("error: test failed") || binary(line).is_some() {
            // The binary died before its summary.
            results.tally(Runner::Cargo).named = super::Counts::default();
            *self = Self::default();
            self.suite = binary(line).unwrap_or_default();
        } else if self.open.len() == 1
            && let Some((name, outcome)) = outcome(line)
        {
            results.note_in(Runner::Cargo, &self.suite, stable(name), outcome);
        }
    }

    /// `FAILED. 1 passed; 1 failed; 0 ignored; 0 measured; 0 filtered out`
    fn result(&mut self, text: &str, results: &mut Results) {
        let list = text.split_once(". ").map_or("", |(_, list)| list);
        let [passed, failed, ignored, measured] =
            ["passed", "failed", "ignored", "measured"].map(|label| before(list, &[label]));
        let total = passed + failed + ignored + measured;
        let listed = self.listed.take();
        // `--fail-fast` leaves tests unrun, but the list of failures still marks the true end.
        let lists_them = listed
            .as_ref()
            .is_some_and(|names| failed > 0 && names.len() as u64 == failed);
        match self.open.iter().rposition(|announced| *announced == total) {
            Some(depth) if depth > 0 => return self.open.truncate(depth),
            None if !(lists_them && self.open.len() == 1) => return,
            _ => {}
        }
        for name in listed.iter().flatten() {
            results.note_in(Runner::Cargo, &self.suite, name, FAILED);
        }
        results.sum_up_listed(Runner::Cargo, Summary::of(passed, failed, ignored));
        *self = Self::default();
    }
}

/// `shop src/lib.rs`, of `Running unittests src/lib.rs (target/debug/deps/shop-5f3a…)`. The hash
/// is left out, since it changes with the dependencies.
fn binary(line: &str) -> Option<String> {
    if let Some(package) = line.strip_prefix("   Doc-tests ") {
        return Some(clean(package));
    }
    let text = line.strip_prefix("     Running ")?;
    let (source, path) = text.rsplit_once(" (").unwrap_or(("", text));
    let file = path.split(' ').next()?.rsplit('/').next()?;
    let name = file.rsplit_once('-').map_or(file, |(name, _)| name);
    let source = source.trim_start_matches("unittests ");
    Some(clean(&format!("{name} {source}")))
}

fn outcome(line: &str) -> Option<(&str, TestOutcome)> {
    if let Some(name) = line.strip_suffix(" --- FAILED") {
        return Some((name, FAILED));
    }
    let (name, word) = line.strip_prefix("test ")?.split_once(" ... ")?;
    match word.split([' ', ',']).next()? {
        "ok" => Some((name, TestOutcome::Passed)),
        "FAILED" => Some((name, FAILED)),
        "ignored" => Some((name, TestOutcome::Skipped)),
        _ => None,
    }
}

/// Without a doctest's line, which any edit above it moves, or the mode that only some lines give.
fn stable(name: &str) -> &str {
    let name = name.split_once("(line ").map_or(name, |(name, _)| name);
    name.strip_suffix(" - should panic")
        .unwrap_or(name)
        .trim_end()
}

#[derive(Debug, Default)]
pub(super) struct Nextest {
    running: bool,
    /// After the summary, the tests that failed for good are listed again.
    recapping: bool,
}

impl Nextest {
    pub fn is_mid_run(&self) -> bool {
        self.running
    }

    pub fn line(&mut self, line: &str, results: &mut Results) {
        if let Some(rest) = line.strip_prefix("    Starting ") {
            self.running |= leading_number(rest)
                .is_some_and(|(_, rest)| rest.starts_with("test") && rest.contains(" across "));
            return;
        }
        if !self.running && !self.recapping {
            return;
        }
        // The status is right-aligned in twelve columns.
        let status = line.split_at_checked(12).and_then(|(status, rest)| {
            let (_, rest) = rest.strip_prefix(" [")?.split_once("] ")?;
            Some((status.trim_start(), rest))
        });
        let Some((status, rest)) = status else {
            self.recapping &= !line.starts_with("error");
            return;
        };
        let progress = rest
            .strip_prefix('(')
            .and_then(|rest| rest.split_once(") "));
        let name = progress.map_or(rest, |(_, name)| name);
        let retry = status
            .strip_prefix("TRY ")
            .and_then(|rest| rest.split_once(' '));
        let outcome = match retry.map_or(status, |(_, status)| status) {
            "Summary" => return self.summary(rest, results),
            "PASS" | "LEAK" => TestOutcome::Passed,
            "SKIP" => TestOutcome::Skipped,
            _ if retry.is_some() && self.running => return,
            "FAIL" | "TIMEOUT" | "TMT" | "ABORT" | "XFAIL" | "LEAK-FAIL" | "SEGV" | "ABRT" => {
                FAILED
            }
            signal if signal.starts_with("SIG") => FAILED,
            _ => return,
        };
        results.note(Runner::Nextest, name, outcome);
    }

    /// `2/5 tests run: 1 passed (1 flaky), 1 failed, 1 skipped`
    fn summary(&mut self, text: &str, results: &mut Results) {
        let ran = text.split([' ', '/']).next().and_then(number).unwrap_or(0);
        let list = text.split_once(": ").map_or("", |(_, list)| list);
        let passed = before(list, &["passed"]);
        let skipped = before(list, &["skipped"]);
        let summary = Summary::of(passed, ran.saturating_sub(passed), skipped);
        results.sum_up_listed(Runner::Nextest, summary);
        (self.running, self.recapping) = (false, summary.counts.failed > 0);
    }
}
