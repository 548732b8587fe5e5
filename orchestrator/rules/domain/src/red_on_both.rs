//! Whether a patch makes a check worse, when the check is red both with and without it.

use crate::verdict::{Purpose, Reproduction, Run};
use healhost_ci_logs::digest::{Class, Digest};
use healhost_ci_logs::results::Counts;
use std::collections::{BTreeSet, HashMap};

/// How a launcher says that the tool it was to start is not installed.
const MISSING_TOOL: [&str; 6] = [
    "No module named",
    "Cannot find module",
    "no such command",
    "is not installed",
    "could not determine executable",
    "ENOTCACHED",
];

/// One red run of a check.
#[derive(Clone, Copy)]
pub struct Failure<'a> {
    pub run: &'a Run,
    pub digest: &'a Digest,
}

/// Each clause can quote the check's output.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Finding {
    NoWorse,
    Unsure(String),
    Worse(String),
}

impl Failure<'_> {
    /// Why the run says nothing about the code, if it does not.
    fn outside_cause(&self) -> Option<String> {
        let run = self.run;
        let digest = self.digest;
        if run.exit.limit.is_some() || run.reproduction() == Reproduction::Environment {
            return Some(run.explain());
        }
        let lacks_a_tool = digest.class == Class::Dependency
            || MISSING_TOOL.iter().any(|sign| digest.text.contains(sign));
        (digest.environment_cause())
            .or_else(|| (lacks_a_tool && self.counts().passed == 0).then(|| run.explain()))
    }

    fn counts(&self) -> Counts {
        self.digest.tests.counts().unwrap_or_default()
    }

    fn does_not_build(&self) -> bool {
        self.run.purpose == Purpose::Build || self.digest.class == Class::Build
    }

    /// Its lines without their digits, since times and line numbers differ between runs.
    fn lines(&self) -> HashMap<String, usize> {
        let mut lines = HashMap::new();
        for line in self.run.output.lines() {
            *lines.entry(line.replace(char::is_numeric, "")).or_default() += 1;
        }
        lines
    }
}

pub fn compare(base: Failure, patched: Failure) -> Finding {
    if let Some(cause) = base.outside_cause() {
        return Finding::Unsure(format!("it cannot run on the base: {cause}"));
    }
    let before = base.counts();
    let after = patched.counts();
    let known: BTreeSet<_> = base.digest.tests.failed().into_iter().collect();
    let failed = patched.digest.tests.failed();
    let failure = patched.run.explain();

    let got_further = base.run.purpose == Purpose::Check && patched.run.purpose == Purpose::Build
        || ran(before) > 0 && after == Counts::default();
    if got_further && patched.does_not_build() {
        return Finding::Worse(format!("with the patch it no longer builds: {failure}"));
    }
    if let Some(test) = failed.iter().find(|test| !known.contains(*test)) {
        let clause = format!("{test} fails only with the patch");
        // If more tests ran with the patch, the base may have stopped before this one.
        let ran_no_more = ran(after) <= ran(before);
        return if before.passed > 0 && ran_no_more {
            Finding::Worse(clause)
        } else {
            Finding::Unsure(clause)
        };
    }
    if after.passed < before.passed {
        let before_passed = before.passed;
        let after_passed = after.passed;
        let clause = format!(
            "{before_passed} of its tests pass on the base, and {after_passed} with the patch"
        );
        return if after.failed > before.failed {
            Finding::Worse(clause)
        } else {
            Finding::Unsure(clause)
        };
    }

    let ends_alike = base.run.exit == patched.run.exit && base.run.purpose == patched.run.purpose;
    let has_only_old_failures = !failed.is_empty() && after.failed <= before.failed;
    let is_same_failure = base.digest.class != Class::Unknown
        && base.digest.fingerprint == patched.digest.fingerprint;
    let old_lines = base.lines();
    let says_nothing_new = (patched.lines().iter())
        .all(|(line, count)| old_lines.get(line).is_some_and(|old| old >= count));
    if ends_alike && (has_only_old_failures || is_same_failure || says_nothing_new) {
        Finding::NoWorse
    } else {
        Finding::Unsure(format!("with the patch it fails differently: {failure}"))
    }
}

fn ran(counts: Counts) -> u64 {
    counts.passed.saturating_add(counts.failed)
}
