//! Whether a green run still has the tests of a red one, and passes those that failed.

use super::names::{Names, list};
use super::runner::Runner;
use super::tally::{Failure, Tally};
use super::{Comparison, Results};

/// What one runner shows, worst first.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Finding {
    LostByName(String),
    Lost(String),
    Unreadable(String),
    Unsure(String),
    KeptByName(String),
    KeptByCount(String),
    KeptByPackage(String),
}

pub(super) fn compare(green: &Results, base: &Results) -> Comparison {
    // Gradle prints a failure that it retries, but not the pass, which only its reports hold.
    let reported = [green, base].map(|run| run.tallies.contains_key(&Runner::Junit)) == [true; 2];
    let heeded = |(runner, _): &(Runner, &Tally)| !(reported && *runner == Runner::Gradle);
    let mut green_tallies = green.outermost().filter(heeded);
    if let Some(clause) = green_tallies.find_map(|(_, tally)| still_failing(tally)) {
        return Comparison::Lost(clause);
    }
    let mut findings: Vec<_> = (base.outermost().filter(heeded))
        .filter(|(_, tally)| has_tests(tally))
        // What seems to be missing may be in the report that could not be read.
        .filter(|(runner, _)| !(runner.is_report() && green.unreadable.is_some()))
        .map(|(runner, tally)| (runner, tally, find(runner, green, tally)))
        .filter(|(runner, _, finding)| {
            matches!(finding, Finding::Lost(_)) || !is_recorded(*runner, green, base)
        })
        .collect();

    // If the reports show each failure passing, that settles doubts about the same number of
    // failures in the output.
    let by_junit = findings.iter().find_map(|found| match found {
        (Runner::Junit, tally, Finding::KeptByName(_)) => Some(tally.counts.failed),
        _ => None,
    });
    let mut vouched_for = by_junit.unwrap_or(0);
    findings.retain(|(runner, tally, finding)| {
        let is_settled = matches!(finding, Finding::Unsure(_))
            && !runner.is_hook()
            && (1..=vouched_for).contains(&tally.failed());
        if is_settled {
            vouched_for -= tally.failed();
        }
        !is_settled
    });

    // A runner that was green all along says nothing of the one that failed.
    let ranked = findings.into_iter().map(|(_, tally, finding)| {
        let is_kept = matches!(finding, Finding::KeptByName(_) | Finding::KeptByCount(_));
        (is_kept && tally.failed() == 0, finding)
    });
    let unreadable = [(base, "on the base"), (green, "with the patch")].map(|(run, when)| {
        let clause = format!("{when}, {}", run.unreadable.as_ref()?);
        Some((false, Finding::Unreadable(clause)))
    });
    let worst = ranked.chain(unreadable.into_iter().flatten()).min();
    match worst.map(|(_, finding)| finding) {
        Some(Finding::LostByName(clause) | Finding::Lost(clause)) => Comparison::Lost(clause),
        Some(Finding::Unreadable(clause) | Finding::Unsure(clause)) => Comparison::Unsure(clause),
        Some(
            Finding::KeptByName(clause)
            | Finding::KeptByCount(clause)
            | Finding::KeptByPackage(clause),
        ) => Comparison::Kept(clause),
        None => match green.counts().map_or(0, |counts| counts.passed) {
            0 => Comparison::ExitCodeAlone,
            1 => Comparison::Kept("the base ran no tests; 1 passes now".into()),
            passed => Comparison::Kept(format!("the base ran no tests; {passed} pass now")),
        },
    }
}

/// Whether a hook recorded every run that `output` tells of, and so knows its names better.
fn is_recorded(output: Runner, green: &Results, base: &Results) -> bool {
    let runs = |results: &Results, runner| results.tallies.get(&runner).map_or(0, |it| it.runs);
    base.tallies.iter().any(|(hook, tally)| {
        matches!(hook, Runner::Hook(hooked) if hooked.output() == output)
            && has_tests(tally)
            && [green, base].map(|run| runs(run, *hook) >= runs(run, output)) == [true; 2]
    })
}

fn has_tests(tally: &Tally) -> bool {
    let named = |(_, failure)| failure != Failure::Unmatched;
    tally.due > 0 || tally.counts.failed > 0 || tally.failures().any(named)
}

fn still_failing(green: &Tally) -> Option<String> {
    let names = green.sorted_names();
    let failing = names.iter().filter(|(_, outcomes)| outcomes.still_failing);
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

fn find(runner: Runner, green: &Results, base: &Tally) -> Finding {
    match green.tallies.get(&runner) {
        Some(green) if green.runs > 0 => judge(runner, green, base),
        // A script may print TAP's test lines and never a plan.
        Some(green)
            if (base.quiet || runner == Runner::Tap && base.runs == 0)
                && let Some(finding) = by_names_alone(runner, green, base) =>
        {
            finding
        }
        _ if base.quiet => Finding::Unsure(format!(
            "tests failed on the base, and the patched run gave no summary or report: {}",
            runner.how_to_get_names()
        )),
        _ => Finding::Lost(String::from(match runner {
            Runner::Junit => "the base wrote a test report and the patched run wrote none",
            Runner::Hook(_) => {
                "the test runner came to its end on the base, and not with the patch"
            }
            _ => "the base printed test results and the patched run printed no summary",
        })),
    }
}

fn by_names_alone(runner: Runner, green: &Tally, base: &Tally) -> Option<Finding> {
    let names = Names::compare(runner, green, base);
    let mended = names.all_mended().filter(|_| !base.failures_unnamed);
    (names.loss().map(Finding::LostByName))
        .or_else(|| names.doubt().map(Finding::Unsure))
        .or(mended.map(Finding::KeptByName))
}

fn judge(runner: Runner, green: &Tally, base: &Tally) -> Finding {
    let names = Names::compare(runner, green, base);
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
    if let Some(clause) = names.doubt() {
        return Finding::Unsure(clause);
    }

    let has_subtests = base.failures().any(|(_, kind)| kind == Failure::Subtest);
    let more_skips = green.counts.skipped > base.counts.skipped;
    let skips = format!(
        "the patched run skips {} and the base skipped {}",
        counted(green.counts.skipped, unit),
        base.counts.skipped
    );
    // If only the expected number passed, the new skips cannot be tests that were added or not
    // reached before.
    if more_skips && has_subtests && passed == due {
        return Finding::Lost(format!("subtests failed on the base; {skips}"));
    }
    let unnamed = || (base.failures_unnamed).then(|| counted(base.failed(), unit));
    if let Some(failed) = names.unseen().or_else(unnamed) {
        return if totals_match(green, base, due) {
            Finding::KeptByCount(format!(
                "{} ran on the base and as many passed with the patch, compared by count",
                counted(due, unit)
            ))
        } else {
            Finding::Unsure(format!(
                "{failed} failed on the base, and neither names nor totals show a pass with the \
                 patch: {}",
                runner.how_to_get_names()
            ))
        };
    }
    if more_skips && green.has_unconfirmed_skips() && (has_subtests || names.has_unmatched()) {
        return Finding::Unsure(format!("{skips}, and they may be among what failed"));
    }
    let all = counted(passed, unit);
    if runner == Runner::GoPackages {
        Finding::KeptByPackage(format!("{all} passed, compared by package"))
    } else if let Some(clause) = names.all_mended() {
        Finding::KeptByName(clause)
    } else {
        Finding::KeptByCount(format!(
            "{all} passed with the patch and none was lost, compared by count"
        ))
    }
}

/// Whether exactly the tests that are due passed, and no failed one can be among the skips.
fn totals_match(green: &Tally, base: &Tally, due: u64) -> bool {
    let skipped_before = base.sorted_names();
    let same_skips: u64 = (green.sorted_names().iter())
        .filter_map(|(name, now)| Some(now.skips.min(skipped_before.get(name)?.skips)))
        .map(u64::from)
        .sum();
    // A red command stops at its first failed run, and a green one goes on.
    [green.counts, green.counts_after(base.runs)]
        .iter()
        .any(|counts| counts.passed == due && counts.skipped <= same_skips)
}

fn counted(count: u64, unit: &str) -> String {
    format!("{count} {unit}{}", if count == 1 { "" } else { "s" })
}
