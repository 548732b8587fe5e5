//! Changed lines that remove, empty or switch off a test. Other changes are left to a person.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Range;

use super::inventory::{Inventory, Test};
use super::language::Language;
use crate::rejection::Reason;

/// How many new tests are tried as the new name of an old one.
const MAX_RENAMES: usize = 256;

/// What starts a snapshot, scenario or assertion in a file whose language is not known here.
const ENTRIES: &[&str] = &[
    "exports[",
    "snapshots[",
    "# name:",
    "Scenario",
    ">>>",
    "assert",
    "expect_",
    "@test",
    "it(",
    "test_that(",
    "(deftest",
];

/// Skips on the `inserted` lines of `new` are not looked at, since other rules hold for those.
pub(super) fn check(
    language: Option<Language>,
    old: &str,
    new: &str,
    inserted: &[Range<usize>],
) -> Result<(), Reason> {
    if new.trim().is_empty() && !old.trim().is_empty() {
        return Err(Reason::TestChanged("is emptied"));
    }
    let Some(language) = language else {
        return check_data(old, new);
    };
    let old = Inventory::of(language, old, &[]);
    let new = Inventory::of(language, new, inserted);
    let mut pairs = pair(&old.tests, &new.tests)?;
    pairs.push((&old.rest, &new.rest));
    for (before, after) in &pairs {
        check_skips(before, after)?;
        let is_test = !before.name.is_empty() || old.tests.is_empty();
        if is_test && before.statements > 0 && after.statements == 0 {
            return Err(weakened("is emptied", before));
        } else if after.assertions < before.assertions {
            return Err(weakened(
                "loses an assertion, or makes one always hold",
                before,
            ));
        }
    }
    // A table of cases may move between a test and the top of the file.
    let (before, after): (Vec<_>, Vec<_>) = pairs.iter().map(|(a, b)| (a.cases, b.cases)).unzip();
    match pairs
        .iter()
        .find(|(before, after)| after.cases < before.cases)
    {
        Some((test, _)) if after.iter().sum::<usize>() < before.iter().sum() => {
            Err(weakened("loses a case", test))
        }
        _ => Ok(()),
    }
}

fn weakened(how: &'static str, test: &Test) -> Reason {
    let line = test.line + 1;
    Reason::TestWeakened { how, line }
}

fn check_data(old: &str, new: &str) -> Result<(), Reason> {
    let is_entry = |line: &&str| ENTRIES.iter().any(|start| line.starts_with(start));
    let entries = |text: &str| text.lines().map(str::trim_start).filter(is_entry).count();
    if entries(new) < entries(old) {
        return Err(Reason::TestChanged("loses a snapshot or a test"));
    }
    Ok(())
}

/// Finds each old test among the new: by its name, or else as a new name with much the same body.
fn pair<'a>(old: &'a [Test], new: &'a [Test]) -> Result<Vec<(&'a Test, &'a Test)>, Reason> {
    let mut named: HashMap<&str, VecDeque<&Test>> = HashMap::new();
    for test in new {
        named.entry(&test.name).or_default().push_back(test);
    }
    let mut pairs = Vec::new();
    let mut lost = Vec::new();
    for test in old {
        match named.get_mut(&*test.name).and_then(VecDeque::pop_front) {
            Some(same) => pairs.push((test, same)),
            None => lost.push(test),
        }
    }
    let mut free: Vec<&Test> = named.into_values().flatten().collect();
    free.sort_by_key(|test| test.line);
    for test in lost {
        let mut candidates = free.iter().take(MAX_RENAMES);
        let renamed = candidates.position(|other| is_mostly_in(&test.body, &other.body));
        let renamed = renamed.ok_or(Reason::TestRemoved(test.line + 1))?;
        pairs.push((test, free.remove(renamed)));
    }
    Ok(pairs)
}

fn is_mostly_in(old: &HashSet<String>, new: &HashSet<String>) -> bool {
    !old.is_empty() && old.intersection(new).count() * 3 >= old.len() * 2
}

fn check_skips(old: &Test, new: &Test) -> Result<(), Reason> {
    let mut known: HashMap<&str, usize> = HashMap::new();
    for skip in &old.skips {
        *known.entry(&skip.spelling).or_default() += 1;
    }
    for skip in &new.skips {
        let left = known.entry(&skip.spelling).or_default();
        *left = left.checked_sub(1).ok_or_else(|| Reason::TestDisabled {
            how: format!("`{}`", skip.marker),
            line: skip.line + 1,
        })?;
    }
    Ok(())
}
