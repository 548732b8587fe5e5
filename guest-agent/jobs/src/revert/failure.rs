//! Decides whether a run failed as the head did.
//!
//! Other commits have other tests, line numbers and timings, so whole outputs never match. A
//! failure is reduced to marks: the names of the failed tests if the runner is known, else the
//! lines that speak of an error, else the last line.

use std::collections::BTreeSet;

use super::Run;

/// What starts a failed test's line in pytest, unittest, Go, TAP, Automake, Jest and GoogleTest.
const TEST_PREFIXES: [&str; 9] = [
    "FAILED ",
    "ERROR ",
    "FAIL: ",
    "ERROR: ",
    "--- FAIL: ",
    "not ok ",
    "● ",
    "✕ ",
    "[  FAILED  ] ",
];
const ERROR_WORDS: [&str; 7] = [
    "error",
    "fail",
    "assert",
    "panic",
    "exception",
    "expected",
    "fatal",
];
/// Wrappers that say the same whatever went wrong below them.
const WRAPPERS: [&str; 6] = [
    "##[error]Process completed",
    "make:",
    "make[",
    "ninja:",
    "npm ",
    "error Command failed",
];
/// Signs that the code under test never ran.
const BREAKAGES: [&str; 8] = [
    "ImportError",
    "ModuleNotFoundError",
    "SyntaxError",
    "IndentationError",
    "Cannot find module",
    "command not found",
    "could not compile",
    "undefined reference",
];

/// How a tree fared, compared with the head.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Green,
    /// Shares a failure with the head.
    Red {
        healed_some: bool,
        broke_more: bool,
    },
    /// Shares none, and so says nothing of the head's failure.
    Different,
}

impl Outcome {
    /// For a line of progress.
    pub fn describe(self) -> &'static str {
        match self {
            Outcome::Green => "green",
            Outcome::Red { .. } => "red",
            Outcome::Different => "fails differently",
        }
    }

    /// Fails just as the head does.
    pub const SAME: Outcome = Outcome::Red {
        healed_some: false,
        broke_more: false,
    };
}

/// What is left of a failed run once its incidental details are gone.
pub struct Failure {
    exit_code: Option<i32>,
    timed_out: bool,
    breakages: BTreeSet<&'static str>,
    tests: BTreeSet<String>,
    lines: BTreeSet<String>,
}

impl Failure {
    pub fn of(run: &Run) -> Failure {
        let text = without_colours(&run.output);
        let lines = text.lines().map(str::trim).filter(|line| {
            !line.is_empty() && !WRAPPERS.iter().any(|wrapper| line.starts_with(wrapper))
        });
        let lines: Vec<&str> = lines.collect();
        // A shape has no path, so a repository named http-errors makes no line an error.
        let errors = lines.iter().map(|line| shape(line)).filter(|shape| {
            let shape = shape.to_ascii_lowercase();
            ERROR_WORDS.iter().any(|word| shape.contains(word))
        });
        let mut marks: BTreeSet<String> = errors.collect();
        if marks.is_empty() {
            marks.extend(lines.last().map(|line| shape(line)));
        }
        Failure {
            exit_code: run.exit_code,
            timed_out: run.timed_out,
            breakages: BREAKAGES.into_iter().filter(|b| text.contains(b)).collect(),
            tests: lines.iter().filter_map(|line| failed_test(line)).collect(),
            lines: marks,
        }
    }

    /// The names of the failed tests.
    pub fn tests(&self) -> impl Iterator<Item = &String> {
        self.tests.iter()
    }

    /// As [`Failure::compared_with`], for a failed build. The head may have failed in its build too,
    /// but an exit code is no evidence.
    pub fn of_build_compared_with(&self, head: &Failure) -> Outcome {
        match self.lines.is_empty() {
            true => Outcome::Different,
            false => self.compared_with(head),
        }
    }

    pub fn compared_with(&self, head: &Failure) -> Outcome {
        match (self.timed_out, head.timed_out) {
            (true, true) => return Outcome::SAME,
            (false, false) => {}
            _ => return Outcome::Different,
        }
        if !self.breakages.is_subset(&head.breakages) {
            return Outcome::Different;
        }
        // Some runners exit with the number of failed tests, so names outweigh the exit code.
        let named = !head.tests.is_empty();
        let could_not_start = matches!(self.exit_code, Some(126 | 127));
        if self.exit_code != head.exit_code && (could_not_start || !named) {
            return Outcome::Different;
        }
        let (ours, theirs) = if named {
            (&self.tests, &head.tests)
        } else {
            (&self.lines, &head.lines)
        };
        if ours != theirs && ours.is_disjoint(theirs) {
            return Outcome::Different;
        }
        Outcome::Red {
            healed_some: !theirs.is_subset(ours),
            broke_more: !ours.is_subset(theirs),
        }
    }
}

/// The test that a line reports as failed, without its file, which may have been renamed.
fn failed_test(line: &str) -> Option<String> {
    if let Some(cargo) = line.strip_prefix("test ") {
        return cargo.strip_suffix(" ... FAILED").map(str::to_owned);
    }
    let (prefix, rest) = TEST_PREFIXES
        .into_iter()
        .find_map(|prefix| Some((prefix, line.strip_prefix(prefix)?)))?;
    let rest = match prefix {
        // TAP numbers its tests, and the numbers shift.
        "not ok " => rest.trim_start_matches(|c: char| c.is_ascii_digit() || " -".contains(c)),
        // Anything else that starts so is a total, or a line from a logger.
        "FAILED " | "ERROR " if !rest.contains("::") && !rest.contains(".py") => return None,
        "[  FAILED  ] " if rest.ends_with(':') => return None,
        _ => rest,
    };
    let name = rest.split(" - ").next()?.split(" (").next()?;
    Some(match name.split_once("::") {
        Some((_file, name)) => name.to_owned(),
        None if name.contains(' ') => shape(name),
        None => name.to_owned(),
    })
}

/// A line's words, less those that hold a digit (counts, times, addresses) or are paths.
fn shape(line: &str) -> String {
    let words = line.split(|c: char| !c.is_alphanumeric() && !"_/.".contains(c));
    let stable =
        |word: &&str| !word.is_empty() && !word.contains(|c: char| c.is_numeric() || c == '/');
    words.filter(stable).collect::<Vec<_>>().join(" ")
}

fn without_colours(text: &str) -> String {
    let mut pieces = text.split("\x1b[");
    let start = pieces.next().unwrap_or_default();
    let rest = pieces.map(|piece| {
        let command = piece.split_once(|c: char| c.is_ascii_alphabetic());
        command.map_or("", |(_, text)| text)
    });
    [start].into_iter().chain(rest).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_in_the_checkouts_path_does_not_make_two_failures_alike() {
        let [unused, undefined] = ["unused", "undefined"].map(|fault| {
            Failure::of(&Run {
                exit_code: Some(1),
                timed_out: false,
                duration_ms: 0,
                output: format!("/work/http-errors/index.js\n  1:2  error  a is {fault}\n"),
            })
        });
        assert_eq!(unused.compared_with(&undefined), Outcome::Different);
    }
}
