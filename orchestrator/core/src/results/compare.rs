//! Whether a green run still has the tests of a red one: by name where it can, else by count.

use super::names::{Names, list};
use super::tally::{Failure, Runner, Tally};
use super::{Comparison, Results};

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
    // Gradle prints a failure that it retries, but not the pass, which only its reports hold.
    let reported = [green, base]
        .iter()
        .all(|run| run.tallies.contains_key(&Runner::Reports));
    let heeded = |(runner, _): &(&Runner, &Tally)| !(reported && **runner == Runner::Gradle);
    let mut green_tallies = green.tallies.iter().filter(heeded);
    if let Some(clause) = green_tallies.find_map(|(_, tally)| still_failing(tally)) {
        return Comparison::Lost(clause);
    }
    let judge = |runner: Runner, base: &Tally| match green.tallies.get(&runner) {
        _ if !has_tests(base) => None,
        Some(green) if green.runs > 0 => Some(judge(runner, green, base)),
        // A script may print TAP's test lines and never a plan.
        Some(green)
            if (base.quiet || runner == Runner::Tap && base.runs == 0)
                && let Some(finding) = by_names_alone(green, base) =>
        {
            Some(finding)
        }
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
    let findings = base
        .tallies
        .iter()
        .filter(heeded)
        .filter_map(|(runner, tally)| {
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
    let names = green.sorted_names();
    let failing = names.iter().filter(|(_, fates)| fates.still_failing);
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

fn by_names_alone(green: &Tally, base: &Tally) -> Option<Finding> {
    let names = Names::compare(green, base, false);
    let kept = || names.all_mended().map(Finding::KeptByName);
    names.loss().map(Finding::LostByName).or_else(kept)
}

fn judge(runner: Runner, green: &Tally, base: &Tally) -> Finding {
    let more_skips = green.counts.skipped > base.counts.skipped;
    let names = Names::compare(green, base, more_skips);
    if let Some(clause) = names.loss() {
        return Finding::LostByName(clause);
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

    if more_skips && !names.groups_with_skips.is_empty() {
        let groups = list(&names.groups_with_skips);
        return Finding::Unsure(format!(
            "{groups} failed on the base, and tests there may now be skipped"
        ));
    }
    let has_subtests = base.failures().any(|(_, kind)| kind == Failure::Subtest);

    if more_skips && (has_subtests || names.unseen) {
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
            "{all} passed, compared by package: go test shows skips only with -v"
        ))
    } else if let Some(clause) = names.all_mended() {
        Finding::KeptByName(clause)
    } else {
        Finding::KeptByCount(format!(
            "{all} passed with the patch and none was lost, compared by count"
        ))
    }
}

fn counted(count: u64, unit: &str) -> String {
    format!("{count} {unit}{}", if count == 1 { "" } else { "s" })
}
