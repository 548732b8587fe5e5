//! Follows each test of a red run into a green one, by its name.

use std::collections::HashMap;
use std::ops::Bound;

use super::tally::{Failure, Fates, Sorted, Tally};
use crate::text::one_line;

const NAMES_SHOWN: usize = 3;
const NAME_SHOWN: usize = 120;

/// What became of the tests that the base named.
#[derive(Default)]
pub(super) struct Names<'a> {
    mended: Vec<&'a str>,
    failed_now_skipped: Vec<&'a str>,
    failed_now_missing: Vec<&'a str>,
    passed_now_skipped: Vec<&'a str>,
    passed_now_missing: Vec<&'a str>,
    pub empty_groups: Vec<&'a str>,
    /// The base never reached their tests, so nothing says whether it would have skipped them.
    pub groups_with_skips: Vec<&'a str>,
    /// The names do not say what became of some failure.
    pub unseen: bool,
}

impl<'a> Names<'a> {
    pub fn loss(&self) -> Option<String> {
        let losses = [
            (
                &self.failed_now_skipped,
                "failed on the base and {} now skipped",
            ),
            (
                &self.failed_now_missing,
                "failed on the base and {} now skipped or missing",
            ),
            (
                &self.passed_now_skipped,
                "passed on the base and {} now skipped",
            ),
            (
                &self.passed_now_missing,
                "passed on the base and {} now skipped or missing",
            ),
        ];
        let (lost, how) = losses.iter().find(|(lost, _)| !lost.is_empty())?;
        let how = how.replace("{}", if lost.len() == 1 { "is" } else { "are" });
        Some(format!("{} {how}", list(lost)))
    }

    pub fn all_mended(&self) -> Option<String> {
        let clause = || {
            format!(
                "{} failed on the base and passed with the patch, compared by name",
                list(&self.mended)
            )
        };
        (!self.unseen && !self.mended.is_empty()).then(clause)
    }

    pub fn compare(green: &Tally, base: &'a Tally, more_skips: bool) -> Self {
        let ran = |fates: &Fates| fates.passed || fates.failed.is_some();
        let (before, after) = (base.sorted_names(), green.sorted_names());
        let (cases_then, cases_now) = (cases(&before, ran), cases(&after, |fates| fates.passed));
        let renamed = |name| family(name).is_some_and(|of| cases_now.get(of) >= cases_then.get(of));
        let mut names = Self {
            unseen: base.failures_unnamed,
            ..Self::default()
        };
        for (name, then) in before.iter().filter(|(_, fates)| ran(fates)) {
            let (name, failed) = (*name, then.failed.is_some());
            let now = after.get(name).copied().unwrap_or_default();
            let list = match then.failed {
                Some(_) if now.passed => &mut names.mended,
                None if now.passed => continue,
                Some(Failure::Unmatched) => {
                    names.unseen = true;
                    continue;
                }
                Some(_) if now.skipped => &mut names.failed_now_skipped,
                None if now.skipped => &mut names.passed_now_skipped,
                Some(_) if has_member(&after, name, |fates| fates.passed) => {
                    if green.skips.confirmed < green.counts.skipped
                        && (green.skips_unnamed || has_member(&after, name, |fates| fates.skipped))
                    {
                        names.groups_with_skips.push(name);
                    }
                    &mut names.mended
                }
                _ if green.passes_unnamed || green.runs == 0 || renamed(name) => {
                    names.unseen |= failed;
                    continue;
                }
                // A helper module that failed to load has no test that could pass.
                Some(Failure::Group) if !more_skips => &mut names.empty_groups,
                Some(_) => &mut names.failed_now_missing,
                None => &mut names.passed_now_missing,
            };
            list.push(name);
        }
        names
    }
}

/// What a test is a case of, if its name is made from data or source that a fix may change.
fn family(name: &str) -> Option<&str> {
    if name.contains(".rs - ") {
        return Some("doctests");
    }
    let go_subtest = || name.split_once('/').filter(|_| name.starts_with("Test"));
    go_subtest()
        .or_else(|| name.split_once('['))
        .map(|(family, _)| family)
}

fn cases<'a>(names: &Sorted<'a>, wanted: impl Fn(&Fates) -> bool) -> HashMap<&'a str, usize> {
    let mut cases = HashMap::new();
    let names = names.iter().filter(|(_, fates)| wanted(fates));
    for family in names.filter_map(|(name, _)| family(name)) {
        *cases.entry(family).or_default() += 1;
    }
    cases
}

fn has_member(names: &Sorted, group: &str, wanted: impl Fn(&Fates) -> bool) -> bool {
    ["::", ".", "/", "["].iter().any(|separator| {
        let start = format!("{group}{separator}");
        let from = names.range::<str, _>((Bound::Included(&*start), Bound::Unbounded));
        let mut members = from.take_while(|(name, _)| name.starts_with(&start));
        members.any(|(_, fates)| wanted(fates))
    })
}

pub(super) fn list(names: &[&str]) -> String {
    let shown = names.iter().take(NAMES_SHOWN);
    let mut parts: Vec<String> = shown.map(|name| one_line(name, NAME_SHOWN)).collect();
    if names.len() > NAMES_SHOWN {
        parts.push(format!("{} more", names.len() - NAMES_SHOWN));
    }
    match parts.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => parts.concat(),
    }
}
