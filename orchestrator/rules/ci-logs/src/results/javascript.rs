//! Jest and Vitest.

use super::Results;
use super::runner::Runner;
use super::tally::{FAILED, Failure, Summary, TestOutcome};
use super::words::{before, clean, number, untimed};

const MAX_DEPTH: usize = 16;
const MAX_FILES: usize = 500;
const UNMATCHED: TestOutcome = TestOutcome::Failed(Failure::Unmatched);

#[derive(Debug, Default)]
pub(super) struct Javascript {
    /// The file whose results Jest is printing, and whether it failed.
    file: Option<(String, bool)>,
    /// The `describe` blocks around the next line of Jest's verbose tree, while that lasts.
    blocks: Option<Vec<String>>,
    /// The only names of failures, under a test runner for Jest that prints no titles.
    red_files: Vec<String>,
    /// Jest's or Vitest's count of failed files, which comes before its count of tests.
    failed_files: Option<u64>,
}

impl Javascript {
    pub fn line(&mut self, line: &str, results: &mut Results) {
        self.jest(line, results);
        self.vitest(line, results);
    }

    fn jest(&mut self, line: &str, results: &mut Results) {
        // With colour, the word is padded on both sides.
        let padded = line.strip_prefix(' ').unwrap_or(line);
        if let Some(word @ ("PASS " | "FAIL ")) = padded.get(..5) {
            let file = padded[5..].trim_start();
            self.file = Some((
                clean(file.split_once(" (").map_or(file, |(file, _)| file)),
                word == "FAIL ",
            ));
            self.blocks = Some(Vec::new());
            if let Some((file, true)) = &self.file
                && self.red_files.len() < MAX_FILES
            {
                self.red_files.push(file.clone());
            }
        } else if let Some(list) = line.strip_prefix("Test Suites: ") {
            (self.failed_files, self.file) = (Some(before(list, &["failed"])), None);
        } else if let Some(list) = line.strip_prefix("Tests: ") {
            self.sum_up(Runner::Jest, list, results);
        } else if let Some((file, failed)) = &self.file {
            let text = line.trim_ascii_start();
            let depth = (line.len() - text.len()) / 2;
            if let Some(title) = line.strip_prefix("  ● ") {
                self.blocks = None;
                match title {
                    _ if !failed || title == "Console" => {}
                    "Test suite failed to run" => results.note(Runner::Jest, file, UNMATCHED),
                    _ => results.note(Runner::Jest, &format!("{file} › {title}"), FAILED),
                }
            } else if let Some(blocks) = self
                .blocks
                .as_mut()
                .filter(|_| (1..MAX_DEPTH).contains(&depth))
            {
                blocks.truncate(depth - 1);
                let skipped = || {
                    text.strip_prefix("○ skipped ")
                        .or_else(|| text.strip_prefix("✎ todo "))
                };
                let (title, outcome) = match text
                    .strip_prefix("✓ ")
                    .map(|title| untimed(title).unwrap_or(title))
                {
                    Some(title) => (title, TestOutcome::Passed),
                    None => match skipped() {
                        Some(title) => (title, TestOutcome::Skipped),
                        None => return blocks.push(clean(text)),
                    },
                };
                let path: String = blocks.iter().flat_map(|block| [block, " › "]).collect();
                results.note(Runner::Jest, &format!("{file} › {path}{title}"), outcome);
            } else {
                self.blocks = None;
            }
        }
    }

    fn vitest(&mut self, line: &str, results: &mut Results) {
        if let Some(name) = line.strip_prefix(" FAIL  ") {
            if name.contains(" > ") {
                results.note(Runner::Vitest, name, FAILED);
            } else if let Some((file, _)) = name.split_once(" [ ") {
                results.note(Runner::Vitest, file, UNMATCHED);
            }
        } else if let Some(list) = line.strip_prefix(" Test Files  ") {
            (self.failed_files, self.file) = (Some(before(list, &["failed"])), None);
        } else if let Some(list) = line.strip_prefix("      Tests  ") {
            self.sum_up(Runner::Vitest, list, results);
        } else if let Some((name, outcome)) = (line
            .strip_prefix(" ✓ ")
            .map(|name| (name, TestOutcome::Passed)))
        .or_else(|| {
            line.strip_prefix(" ↓ ")
                .map(|name| (name, TestOutcome::Skipped))
        }) && name.contains(" > ")
        {
            let timed = name
                .strip_suffix("ms")
                .and_then(|name| name.rsplit_once(' '));
            let timed = timed.filter(|(_, time)| number(time).is_some());
            results.note(
                Runner::Vitest,
                timed.map_or(name, |(name, _)| name),
                outcome,
            );
        }
    }

    fn sum_up(&mut self, runner: Runner, list: &str, results: &mut Results) {
        let Some(failed_files) = self.failed_files.take() else {
            return;
        };
        let passed = before(list, &["passed"]);
        let failed = before(list, &["failed"]);
        let red_files = std::mem::take(&mut self.red_files);
        if failed_files > 0 && results.tally(runner).named.failed == 0 {
            for file in red_files {
                results.note(runner, &file, UNMATCHED);
            }
            results.tally(runner).failures_unnamed |= failed > 0;
        }
        let skipped = before(list, &["skipped", "todo", "pending", "expected fail"]);

        // A file whose `afterAll` failed has had all its passes already.
        let summary = Summary {
            due: (passed + failed).max(failed_files.min(1)),

            ..Summary::of(passed, failed.max(failed_files), skipped)
        };
        results.sum_up_listed(runner, summary);
    }
}
