//! Finds the tests that a patch repaired, and makes their expectations false.

use super::assertions::{self, Assertion};
use super::definitions::{self, FailedTest};
use super::edits::{self, Edit};
use super::{MAX_FILES, PatchedTree, Sabotage, lines};
use crate::failure::{Failure, NamedFile};
use crate::syntax::{Language, MAX_BYTES, Source};
use healhost_ci_logs::digest::Class;
use healhost_gate::diff::{self, Differ};
use healhost_gate::{Entry, PathClass, test_lines};
use std::collections::BTreeSet;
use std::ops::Range;

/// A file that holds tests, as the patch leaves it.
struct TestFile {
    path: Vec<u8>,
    entry: Entry,
    /// The check runs all of it: it is one of its scripts, or a test file that failed to load.
    is_run_whole: bool,
    assertions: Vec<Assertion>,
    /// The lines that the failure names.
    failed_lines: BTreeSet<usize>,
    failed_tests: Vec<FailedTest>,
}

/// Edits to one file, and what they are sure to do.
#[derive(Default)]
struct Falsified {
    edits: Vec<Edit>,
    is_certain: bool,
    failing_tests: Vec<Vec<String>>,
}

pub fn sabotage(tree: &PatchedTree, failure: &Failure) -> Vec<Sabotage> {
    let files = test_files(tree, failure);
    let has_failed_test = files.iter().any(|file| !file.failed_tests.is_empty());
    let has_failed_assertion = files.iter().any(|f| f.failed_assertions().next().is_some());
    let has_failed_helper = files.iter().any(TestFile::has_failed_helper);

    let false_expectations = files.iter().map(|file| {
        if has_failed_test || has_failed_assertion {
            file.falsify_failures(has_failed_helper)
        } else {
            Falsified::of(file.assertions.iter().filter(|_| file.is_run_whole))
        }
    });
    let failing_tests = files.iter().map(TestFile::fail_at_once);
    let first = combine(
        "an expectation in {} made false",
        &files,
        false_expectations,
    );
    let second = combine("a repaired test in {} made to fail", &files, failing_tests);
    let mut sabotages: Vec<_> = first.into_iter().chain(second).collect();
    sabotages.dedup_by(|second, first| second.files == first.files);
    sabotages
}

/// One sabotage from each file's edits.
fn combine(
    what: &str,
    files: &[TestFile],
    edits: impl Iterator<Item = Falsified>,
) -> Option<Sabotage> {
    let mut edited = Vec::new();
    let mut tests = Vec::new();
    let mut is_certain = false;
    for (file, falsified) in files.iter().zip(edits).filter(|(_, f)| !f.edits.is_empty()) {
        let entry = Entry {
            mode: file.entry.mode,
            content: edits::apply(&file.entry.content, falsified.edits),
        };
        edited.push((file.path.clone(), entry));
        tests.extend(falsified.failing_tests);
        is_certain |= falsified.is_certain;
    }
    Some(Sabotage {
        tests,
        may_miss: !is_certain,
        ..Sabotage::new(what, edited)?
    })
}

/// The test files that the failure names, then the scripts that the check executes.
fn test_files(tree: &PatchedTree, failure: &Failure) -> Vec<TestFile> {
    if failure.is_static() {
        return Vec::new();
    }
    let paths = tree.context.base.paths();
    let scripts = tree.context.scripts;
    let mut named = failure.named_files(paths);
    // A spell checker names lines of tests too, without running them.
    if failure.tests.is_empty() && failure.class != Class::Test {
        named.retain(|file| scripts.contains(file.path));
    }
    named.sort_by_key(|file| !tree.is_test_file(file.path));
    named.truncate(MAX_FILES);
    for path in paths.iter().filter(|path| scripts.contains(path)) {
        if named.len() < 2 * MAX_FILES && named.iter().all(|file| file.path != path) {
            let lines = BTreeSet::new();
            named.push(NamedFile { path, lines });
        }
    }
    let files = named
        .iter()
        .filter_map(|file| TestFile::read(tree, file, failure));
    files.collect()
}

impl PatchedTree<'_> {
    fn is_test_file(&self, path: &[u8]) -> bool {
        let scripts = self.context.scripts;
        scripts.contains(path) || self.policy.classify(path, scripts) == PathClass::Test
    }

    /// Where `lines` of the base's file are in the patched one.
    fn follow(&self, path: &[u8], lines: &BTreeSet<usize>) -> BTreeSet<usize> {
        let Some((old, new)) = self
            .change(path)
            .and_then(|c| c.old.as_ref().zip(c.new.as_ref()))
        else {
            return lines.clone();
        };
        let [old, new] = [old, new].map(|entry| diff::lines(&entry.content));
        let edits = Differ::default().edits(&old, &new);
        let mut followed = BTreeSet::new();
        for &line in lines {
            match edits[..edits.partition_point(|edit| edit.old.start <= line)].last() {
                None => followed.extend([line]),
                Some(edit) if line >= edit.old.end => {
                    followed.extend([edit.new.end + (line - edit.old.end)]);
                }
                // The patch rewrote the line. Its first new line stands for it.
                Some(edit) => followed.extend([edit.new.start]),
            }
        }
        followed
    }
}

impl TestFile {
    fn read(tree: &PatchedTree, file: &NamedFile, failure: &Failure) -> Option<Self> {
        let path = file.path;
        let entry = tree.read(path).filter(|e| e.content.len() <= MAX_BYTES)?;
        let embedded = (!tree.is_test_file(path)).then(|| test_lines(path, &entry.content));
        let is_in_tests = |line: usize| {
            (embedded.as_ref()).is_none_or(|tests| tests.iter().any(|test| test.contains(&line)))
        };
        let language = Language::of(path, &entry.content);
        let mut assertions = lines::find(language, &entry.content);
        let mut failed_tests = Vec::new();
        if let Some(source) = Source::parse(path, &entry.content) {
            if source.language != Language::Shell {
                assertions.extend(assertions::find(&source));
            }
            failed_tests = definitions::find(&source, &failure.tests);
        }
        assertions.retain(|assertion| is_in_tests(assertion.lines.start));
        failed_tests.retain(|test| is_in_tests(test.first_line));
        let is_run_whole = match tree.policy.classify(path, tree.context.scripts) {
            PathClass::Test => !failure.tests.is_empty(),
            // A Makefile's assertions may all belong to other targets.
            PathClass::Sensitive => false,
            _ => tree.context.scripts.contains(path),
        };
        Some(Self {
            path: path.to_vec(),
            is_run_whole,
            failed_lines: tree.follow(path, &file.lines),
            entry,
            assertions,
            failed_tests,
        })
    }

    /// The assertions on lines that the failure names.
    fn failed_assertions(&self) -> impl Iterator<Item = &Assertion> {
        let is_named =
            |lines: &Range<usize>| self.failed_lines.range(lines.clone()).next().is_some();
        self.assertions.iter().filter(move |it| is_named(&it.lines))
    }

    /// Whether an assertion failed outside any failed test, as in a function that tests share.
    fn has_failed_helper(&self) -> bool {
        let is_in_a_test = |it: &Assertion| self.failed_tests.iter().any(|test| test.holds(it));
        !self.failed_assertions().all(is_in_a_test)
    }

    /// Falsifies the assertions that failed. A test that failed elsewhere, as by an exception, has
    /// all of its own falsified, unless a failed helper may be what it asserts with.
    fn falsify_failures(&self, has_failed_helper: bool) -> Falsified {
        let mut all = Falsified::of(self.failed_assertions());
        for test in &self.failed_tests {
            let mut own = Falsified::of(self.failed_assertions().filter(|it| test.holds(it)));
            if own.edits.is_empty() && !has_failed_helper {
                own = Falsified::of(self.assertions.iter().filter(|it| test.holds(it)));
                own.is_certain &= !test.can_return_early;
                if own.edits.is_empty() {
                    own.edits.push(test.fail_at_once.clone());
                    own.is_certain = true;
                }
                all.edits.extend(own.edits);
            }
            if own.is_certain {
                all.is_certain = true;
                all.failing_tests.push(test.names.clone());
            }
        }
        all
    }

    fn fail_at_once(&self) -> Falsified {
        let tests = self.failed_tests.iter();
        Falsified {
            edits: tests
                .clone()
                .map(|test| test.fail_at_once.clone())
                .collect(),
            is_certain: true,
            failing_tests: tests.map(|test| test.names.clone()).collect(),
        }
    }
}

impl Falsified {
    fn of<'a>(assertions: impl Iterator<Item = &'a Assertion>) -> Self {
        let mut falsified = Self::default();
        for assertion in assertions {
            falsified.edits.push(assertion.edit.clone());
            falsified.is_certain |= !assertion.is_conditional;
        }
        falsified
    }
}
