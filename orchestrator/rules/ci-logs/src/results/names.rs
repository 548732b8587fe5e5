//! Follows each test of a red run into a green one, by its name.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Bound;

use super::runner::Runner;
use super::tally::{Failure, SUITE_END, Sorted, Tally, TestOutcomes, without_suite};
use healhost_base::text::one_line;

const NAMES_SHOWN: usize = 3;
const NAME_SHOWN: usize = 120;
/// What follows the name of a file, class or test in the names of its members.
pub(super) const SEPARATORS: [&str; 6] = ["::", ".", "/", "[", " › ", " > "];
const DOCTESTS: &str = "doctests";

/// What became of a test that the base ran, worst first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Change {
    FailedNowSkipped,
    FailedNowMissing,
    PassedNowSkipped,
    PassedNowMissing,
    /// A failed case is gone, and its test has as many others.
    Replaced,
    /// Several tests have the name, and the one that passes may not be the one that failed.
    Ambiguous,
    EmptyGroup,
    /// The base never reached its tests, so nothing says whether it would have skipped them.
    GroupWithSkips,
    /// It failed, and the green run does not name its passes.
    Unseen,
    /// It failed under a name that no green run repeats.
    Unmatched,
    Fixed,
}

/// The tests that the base named, by what became of them.
pub(super) struct Names<'a>(BTreeMap<Change, Vec<&'a str>>);

impl<'a> Names<'a> {
    pub fn loss(&self) -> Option<String> {
        self.0.iter().find_map(|(change, names)| {
            let (then, now) = match change {
                Change::FailedNowSkipped => ("failed", "skipped"),
                Change::FailedNowMissing => ("failed", "skipped or missing"),
                Change::PassedNowSkipped => ("passed", "skipped"),
                Change::PassedNowMissing => ("passed", "skipped or missing"),
                _ => return None,
            };
            let is = if names.len() == 1 { "is" } else { "are" };
            Some(format!(
                "{} {then} on the base and {is} now {now}",
                list(names)
            ))
        })
    }

    pub fn doubt(&self) -> Option<String> {
        self.0.iter().find_map(|(change, names)| {
            let now = match change {
                Change::Replaced => "only cases with other names pass with the patch",
                Change::Ambiguous => "what passes may be another test of the same name",
                Change::EmptyGroup => "no test there is seen to pass",
                Change::GroupWithSkips => "tests there may now be skipped",
                _ => return None,
            };
            Some(format!("{} failed on the base, and {now}", list(names)))
        })
    }

    /// The failed tests of which the green run says nothing, as a list for a person.
    pub fn unseen(&self) -> Option<String> {
        self.0.get(&Change::Unseen).map(|names| list(names))
    }

    pub fn has_unmatched(&self) -> bool {
        self.0.contains_key(&Change::Unmatched)
    }

    pub fn all_mended(&self) -> Option<String> {
        let mended = self.0.get(&Change::Fixed).filter(|_| self.0.len() == 1)?;
        Some(format!(
            "{} failed on the base and passed with the patch, compared by name",
            list(mended)
        ))
    }

    pub fn compare(runner: Runner, green: &Tally, base: &'a Tally) -> Self {
        let before = base.sorted_names();
        let runs = Runs::new(runner, green, base, &before);
        let mut names = BTreeMap::<_, Vec<_>>::new();
        for (name, then) in before.iter().filter(|(_, then)| then.times_run() > 0) {
            let now = runs.after.get(name).copied().unwrap_or_default();
            let change = match then.failed {
                Some(failure) => Some(runs.of_failed(name, failure, then, &now)),
                None => runs.of_passed(name, then, &now),
            };
            if let Some(change) = change {
                names.entry(change).or_default().push(*name);
            }
        }
        Self(names)
    }
}

/// What is known of both runs as a whole.
struct Runs<'a> {
    runner: Runner,
    green: &'a Tally,
    after: Sorted<'a>,
    more_skips: bool,
    /// Every failure on the base was followed by a pass of the same name, and yet it was red.
    base_ends_in_passes: bool,
    /// The tests with as many passing cases as the base ran.
    whole_families: HashSet<&'a str>,
    /// The items whose doctests pass in a place where the base had none.
    new_doctests: HashSet<&'a str>,
}

impl<'a> Runs<'a> {
    fn new(runner: Runner, green: &'a Tally, base: &Tally, before: &Sorted) -> Self {
        let after = green.sorted_names();
        let cases_then = cases(before, TestOutcomes::times_run);
        let whole_families = (cases(&after, |outcomes| outcomes.passes).into_iter())
            .filter(|(family, now)| cases_then.get(family).is_none_or(|then| now >= then))
            .map(|(family, _)| family)
            .collect();
        let new_doctests = (after.iter())
            .filter(|(name, outcomes)| outcomes.passes > 0 && !before.contains_key(*name))
            .filter_map(|(name, _)| documented_item(name))
            .collect();
        Self {
            runner,
            green,
            after,
            more_skips: green.counts.skipped > base.counts.skipped,
            base_ends_in_passes: !before.values().any(|outcomes| outcomes.still_failing),
            whole_families,
            new_doctests,
        }
    }

    fn of_failed(
        &self,
        name: &str,
        failure: Failure,
        then: &TestOutcomes,
        now: &TestOutcomes,
    ) -> Change {
        let newly_skipped = now.skips > then.skips;
        let one_pass_short = now.passes < then.times_run();
        if now.passes > 0 {
            // A retry, and pytest's error in teardown, give one test both a pass and a failure.
            let is_shared = failure == Failure::Test
                && self.runner != Runner::Pytest
                && (then.still_failing || self.base_ends_in_passes);
            return match (newly_skipped, one_pass_short) {
                (true, true) => Change::FailedNowSkipped,
                (true, false) => Change::Ambiguous,
                (false, true) if is_shared => Change::Ambiguous,
                (false, _) => Change::Fixed,
            };
        }
        if failure == Failure::Unmatched {
            Change::Unmatched
        } else if now.skips > 0 {
            Change::FailedNowSkipped
        } else if failure == Failure::Group && self.has_member(name, |outcomes| outcomes.passes) {
            let may_hold_skips =
                self.green.skips_unnamed || self.has_member(name, |outcomes| outcomes.skips);
            if may_hold_skips && self.green.has_unconfirmed_skips() {
                Change::GroupWithSkips
            } else {
                Change::Fixed
            }
        } else if self.may_be_unnamed() {
            Change::Unseen
        } else if self.may_be_renamed(name) {
            match documented_item(name) {
                Some(item) if self.new_doctests.contains(item) => Change::Fixed,
                _ => Change::Replaced,
            }
        } else if self.has_member(name, |outcomes| outcomes.passes) {
            // A test that failed before it came to its cases.
            if self.has_member(name, |outcomes| outcomes.skips) {
                Change::GroupWithSkips
            } else {
                Change::Fixed
            }
        } else if failure == Failure::Group && !self.more_skips {
            // A helper module that failed to load has no test that could pass.
            Change::EmptyGroup
        } else {
            Change::FailedNowMissing
        }
    }

    fn of_passed(&self, name: &str, then: &TestOutcomes, now: &TestOutcomes) -> Option<Change> {
        if now.skips > then.skips && now.passes < then.passes {
            return Some(Change::PassedNowSkipped);
        }
        let is_excused = now.passes > 0
            || self.may_be_unnamed()
            || self.may_be_renamed(name)
            || self.runner.computes_titles();
        (!is_excused).then_some(Change::PassedNowMissing)
    }

    fn may_be_unnamed(&self) -> bool {
        self.green.passes_unnamed || self.green.runs == 0
    }

    fn may_be_renamed(&self, name: &str) -> bool {
        family(name).is_some_and(|family| self.whole_families.contains(family))
    }

    fn has_member(&self, group: &str, times: impl Fn(&TestOutcomes) -> u32) -> bool {
        SEPARATORS.iter().any(|separator| {
            let start = format!("{group}{separator}");
            let from = (self.after).range::<str, _>((Bound::Included(&*start), Bound::Unbounded));
            let mut members = from.take_while(|(name, _)| name.starts_with(&start));
            members.any(|(_, outcomes)| times(outcomes) > 0)
        })
    }
}

/// `f`, of the Rust doctest `src/a.rs - a::f`
fn documented_item(name: &str) -> Option<&str> {
    name.split_once(".rs - ")?.1.rsplit("::").next()
}

/// What a test is a case of, if its name is made from data or source that a fix may change.
fn family(name: &str) -> Option<&str> {
    if documented_item(name).is_some() {
        return Some(DOCTESTS);
    }
    let own = without_suite(name);
    let go_subtest = own.find('/').filter(|_| own.starts_with("Test"));
    let end = go_subtest.or_else(|| own.find(['[', '(']))?;
    Some(&name[..name.len() - own.len() + end])
}

fn cases<'a>(names: &Sorted<'a>, times: impl Fn(&TestOutcomes) -> u32) -> HashMap<&'a str, u64> {
    let mut cases = HashMap::new();
    for (name, outcomes) in names {
        if let Some(family) = family(name) {
            *cases.entry(family).or_default() += u64::from(times(outcomes));
        }
    }
    cases
}

pub(super) fn list(names: &[&str]) -> String {
    let show = |name: &&str| match name.split_once(SUITE_END) {
        Some((suite, own)) if !own.starts_with(suite) => format!("{own} (in {suite})"),
        _ => without_suite(name).to_owned(),
    };
    let shown = names.iter().take(NAMES_SHOWN).map(show);
    let mut parts: Vec<String> = shown.map(|name| one_line(&name, NAME_SHOWN)).collect();
    if names.len() > NAMES_SHOWN {
        parts.push(format!("{} more", names.len() - NAMES_SHOWN));
    }
    match parts.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => parts.concat(),
    }
}
