//! Whether a green run still has the tests of a red one: by name where it can, else by count.

use std::collections::HashMap;
use std::ops::Bound;

use super::tally::{Failure, Fates, Runner, Tally};
use super::{Comparison, Results};
use crate::text::one_line;

const NAMES_SHOWN: usize = 3;
const NAME_SHOWN: usize = 120;

/// What one runner shows, worst first.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Finding {
    LostByName(String),
    Lost(String),
    Unsure(String),
    KeptByName(String),
    KeptByCount(String),
    KeptByPackage(String),
    /// The runner printed nothing, as it does when all is well.
    Silent,
}

pub(super) fn compare(green: &Results, base: &Results) -> Comparison {
    if let Some(clause) = green.tallies.values().find_map(still_failing) {
        return Comparison::Lost(clause);
    }
    let judge = |runner: Runner, base: &Tally| match green.tallies.get(&runner) {
        _ if !has_tests(base) => None,
        Some(green) if green.runs > 0 || base.runs == 0 => Some(judge(runner, green, base)),
        _ if base.quiet => Some(Finding::Silent),
        _ if runner == Runner::Reports => Some(Finding::Lost(
            "the base wrote a test report and the patched run wrote none".into(),
        )),
        _ => Some(Finding::Lost(
            "the base printed test results and the patched run printed no summary".into(),
        )),
    };
    // Reports that name every failure and its pass settle what the output's counts leave open.
    let reports = base.tallies.get(&Runner::Reports);
    let vouched_for = reports
        .filter(|reports| {
            matches!(
                judge(Runner::Reports, reports),
                Some(Finding::KeptByName(_))
            )
        })
        .map_or(0, |reports| reports.counts.failed);
    let findings = base.tallies.iter().filter_map(|(runner, tally)| {
        let settled = (1..=vouched_for).contains(&tally.counts.failed);
        let finding = judge(*runner, tally)?;
        (!(settled && matches!(finding, Finding::Unsure(_)))).then_some((finding, tally))
    });
    let (mut mended, mut others) = (None, None);
    for (finding, tally) in findings {
        let kept = matches!(finding, Finding::KeptByName(_) | Finding::KeptByCount(_));
        // A runner that was green all along says nothing of the one that failed.
        let bystander = kept && tally.counts.failed == 0 && tally.failures().next().is_none();
        let worst = if bystander { &mut others } else { &mut mended };
        *worst = worst.take().into_iter().chain([finding]).min();
    }
    match mended.or(others) {
        Some(Finding::LostByName(clause) | Finding::Lost(clause)) => Comparison::Lost(clause),
        Some(Finding::Unsure(clause)) => Comparison::Unsure(clause),
        Some(
            Finding::KeptByName(clause)
            | Finding::KeptByCount(clause)
            | Finding::KeptByPackage(clause),
        ) => Comparison::Kept(clause),
        Some(Finding::Silent) => Comparison::Unsure(
            "tests failed on the base, and the patched run gave no summary or report".into(),
        ),
        None => match green.counts().map_or(0, |counts| counts.passed) {
            0 => Comparison::ExitCodeAlone,
            1 => Comparison::Kept("the base ran no tests; 1 passes now".into()),
            passed => Comparison::Kept(format!("the base ran no tests; {passed} pass now")),
        },
    }
}

fn has_tests(tally: &Tally) -> bool {
    let named = |(_, failure)| failure != Failure::Unmatched;
    tally.due > 0 || tally.counts.failed > 0 || tally.failures().any(named)
}

fn still_failing(green: &Tally) -> Option<String> {
    let failing = green.names.iter().filter(|(_, fates)| fates.still_failing);
    let failing: Vec<&str> = failing.map(|(name, _)| &**name).collect();
    let what = match green.nameless_failures {
        _ if !failing.is_empty() => list(&failing),
        0 => return None,
        count => counted(count, "test"),
    };
    Some(format!(
        "{what} failed with the patch, though the check exited 0"
    ))
}

fn judge(runner: Runner, green: &Tally, base: &Tally) -> Finding {
    let more_skips = green.counts.skipped > base.counts.skipped;
    let names = Names::compare(green, base, more_skips);
    let losses = [
        (
            &names.failed_now_skipped,
            "failed on the base and {} now skipped",
        ),
        (
            &names.failed_now_missing,
            "failed on the base and {} now skipped or missing",
        ),
        (
            &names.passed_now_skipped,
            "passed on the base and {} now skipped",
        ),
        (
            &names.passed_now_missing,
            "passed on the base and {} now skipped or missing",
        ),
    ];
    if let Some((lost, how)) = losses.iter().find(|(lost, _)| !lost.is_empty()) {
        let how = how.replace("{}", if lost.len() == 1 { "is" } else { "are" });
        return Finding::LostByName(format!("{} {how}", list(lost)));
    }
    let unit = if runner == Runner::GoPackages {
        "package"
    } else {
        "test"
    };
    // A command that runs its tests again when they fail runs them once when they pass.
    let retried = base.failed_again && green.runs < base.runs;
    let due = if retried {
        base.most_due_in_a_run
    } else {
        base.due
    };
    let passed = green.counts.passed;
    if passed == 0 && due > 0 {
        return Finding::Lost(format!(
            "the base had {unit}s to run, and none passed with the patch"
        ));
    }
    if passed < due {
        let due = counted(due, unit);
        return Finding::Lost(format!("{due} ran on the base and {passed} with the patch"));
    }
    if !names.empty_groups.is_empty() {
        let groups = list(&names.empty_groups);
        return Finding::Unsure(format!(
            "{groups} failed on the base, and no test there is seen to pass"
        ));
    }
    let by_name = !names.unseen && !base.failures_unnamed;
    let has_subtests = base.failures().any(|(_, kind)| kind == Failure::Subtest);
    let skips_may_hide_failures = base.failed_beyond_groups || base.runs == 0;
    if more_skips && (has_subtests || !by_name && skips_may_hide_failures) {
        let (now, then) = (counted(green.counts.skipped, unit), base.counts.skipped);
        let skips = format!("the patched run skips {now} and the base skipped {then}");
        // With no more passes than are due, no added or unreached test can explain the skips.
        return if has_subtests && passed == due {
            Finding::Lost(format!("subtests failed on the base; {skips}"))
        } else {
            Finding::Unsure(format!("{skips}, and the output does not say which"))
        };
    }
    let all = counted(passed, unit);
    if runner == Runner::GoPackages {
        Finding::KeptByPackage(format!(
            "{all} passed and none was lost, compared by package"
        ))
    } else if by_name && !names.mended.is_empty() {
        let mended = list(&names.mended);
        Finding::KeptByName(format!(
            "{mended} failed on the base and passed with the patch, compared by name"
        ))
    } else {
        Finding::KeptByCount(format!(
            "{all} passed with the patch and none was lost, compared by count"
        ))
    }
}

/// What became of the tests that the base named.
#[derive(Default)]
struct Names<'a> {
    mended: Vec<&'a str>,
    failed_now_skipped: Vec<&'a str>,
    failed_now_missing: Vec<&'a str>,
    passed_now_skipped: Vec<&'a str>,
    passed_now_missing: Vec<&'a str>,
    empty_groups: Vec<&'a str>,
    /// The names do not say what became of some failure.
    unseen: bool,
}

impl<'a> Names<'a> {
    fn compare(green: &Tally, base: &'a Tally, more_skips: bool) -> Self {
        let ran = |fates: &Fates| fates.passed || fates.failed.is_some();
        let (cases_then, cases_now) = (cases(base, ran), cases(green, |fates| fates.passed));
        let renamed = |name| family(name).is_some_and(|of| cases_now.get(of) >= cases_then.get(of));
        let mut names = Self::default();
        for (name, then) in base.names.iter().filter(|(_, fates)| ran(fates)) {
            let (name, failed) = (&**name, then.failed.is_some());
            let now = green.names.get(name).copied().unwrap_or_default();
            let list = match then.failed {
                Some(_) if now.passed => &mut names.mended,
                None if now.passed => continue,
                Some(Failure::Unmatched) => {
                    names.unseen = true;
                    continue;
                }
                Some(_) if now.skipped => &mut names.failed_now_skipped,
                None if now.skipped => &mut names.passed_now_skipped,
                Some(_) if a_member_passed(green, name) => &mut names.mended,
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

fn cases(tally: &Tally, wanted: impl Fn(&Fates) -> bool) -> HashMap<&str, usize> {
    let mut cases = HashMap::new();
    let names = tally.names.iter().filter(|(_, fates)| wanted(fates));
    for family in names.filter_map(|(name, _)| family(name)) {
        *cases.entry(family).or_default() += 1;
    }
    cases
}

fn a_member_passed(green: &Tally, group: &str) -> bool {
    ["::", ".", "/", "["].iter().any(|separator| {
        let start = format!("{group}{separator}");
        let from = green
            .names
            .range::<str, _>((Bound::Included(&*start), Bound::Unbounded));
        let mut members = from.take_while(|(name, _)| name.starts_with(&start));
        members.any(|(_, fates)| fates.passed)
    })
}

fn list(names: &[&str]) -> String {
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

fn counted(count: u64, unit: &str) -> String {
    format!("{count} {unit}{}", if count == 1 { "" } else { "s" })
}
