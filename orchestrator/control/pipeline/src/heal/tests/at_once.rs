//! Jobs that run side by side, and the probes of a slow check.

use super::scripted::Reply::Slow;
use super::*;

const TWO_AT_ONCE: Case = Case {
    at_once: 2,
    ..ONE_FIXER
};
const REVERT: Case = Case {
    fixers: &["revert"],
    more_history: "put notes 1; put notes 2",
    ..ONE_FIXER
};

const SUITE_RED: Reply = Slow(
    1,
    ">       assert add(1, 2) == 3\ntest_calc.py:4: AssertionError\n\
     === short test summary info ===\nFAILED test_calc.py::test_sum - assert -1 == 3\n1 failed, 99 passed in 10.00s\n",
);
const ALONE: Reply = Check(
    1,
    "=== short test summary info ===\nFAILED test_calc.py::test_sum - assert -1 == 3\n1 failed in 0.01s\n",
);
const SUITE_GREEN: Reply = Slow(0, "100 passed in 10.00s\n");
const OTHER_RED: Reply = Slow(
    1,
    "=== short test summary info ===\nFAILED test_calc.py::test_other\n1 failed, 99 passed in 10.00s\n",
);
const LOW_COVERAGE: Reply = Check(
    1,
    "FAIL Required test coverage not reached\n1 passed in 0.01s\n",
);

impl Ended {
    /// For each job, `1` if it ran only the failed test, and `*` if it ran them all.
    fn scopes(&self) -> String {
        let scope = |job: &Value| match job["task"]["only_tests"].as_array().unwrap()[..] {
            [] => '*',
            _ => '1',
        };
        self.jobs.iter().map(scope).collect()
    }
}

#[tokio::test]
async fn runs_are_made_at_once_if_there_is_room_and_give_the_same_evidence() {
    let script = [RED, RED, FIX, GREEN, GREEN, RED];
    let [one, two] = [
        ONE_FIXER.heal(&script).await,
        TWO_AT_ONCE.heal(&script).await,
    ];
    two.is(Outcome::Healed, "the check went from red to green");
    assert_eq!(two.record.evidence, one.record.evidence);
    assert!(one.most_at_once == 1 && two.most_at_once > 1);
    assert_eq!(two.jobs[2]["pool_depth"], 2);
}

#[tokio::test]
async fn a_disagreement_within_one_batch_is_seen() {
    (TWO_AT_ONCE.heal(&[RED, GREEN]).await).is(Outcome::Flaky, "passed in 1 of 2");
    let ended = TWO_AT_ONCE.heal(&[RED, RED, FIX, GREEN, RED]).await;
    ended.is(Outcome::Unverified, "passed in a fresh VM, but then");
}

#[tokio::test]
async fn probes_run_only_the_failed_test_and_the_verdict_rests_on_all() {
    let search = [ALONE, ALONE, GREEN, FIX];
    let verify = [SUITE_GREEN, SUITE_GREEN, SUITE_RED];
    let ended = REVERT
        .heal(&[&[SUITE_RED; 2], &search[..], &verify].concat())
        .await;
    ended.is(Outcome::Healed, "the check went from red to green");
    assert_eq!(ended.scopes(), "**1111***");
    assert_eq!(
        ended.subjects(),
        "base base failed-part ancestor ancestor patch patch sabotage"
    );
}

#[tokio::test]
async fn a_test_that_passes_alone_gets_no_shortcut() {
    let script = [SUITE_RED, SUITE_RED, GREEN, SUITE_GREEN, NoEdit];
    assert_eq!(REVERT.heal(&script).await.scopes(), "**1**");
}

#[tokio::test]
async fn a_commit_that_may_fail_for_its_few_tests_is_tried_again_with_all() {
    let script = [
        SUITE_RED,
        SUITE_RED,
        ALONE,
        LOW_COVERAGE,
        SUITE_GREEN,
        NoEdit,
    ];
    let ended = REVERT.heal(&script).await;
    assert_eq!(ended.scopes(), "**11**");
    assert_eq!(
        ended.jobs[3]["checkout"]["commit"],
        ended.jobs[4]["checkout"]["commit"]
    );
}

#[tokio::test]
async fn a_commit_on_which_the_test_had_another_name_is_not_taken_for_green() {
    let none = Check(0, "no tests ran in 0.01s\n");
    let script = [SUITE_RED, SUITE_RED, ALONE, none, SUITE_RED, GREEN, NoEdit];
    assert_eq!(REVERT.heal(&script).await.scopes(), "**11*11");
}

#[tokio::test]
async fn a_commit_that_the_host_cannot_check_out_leaves_the_search_to_the_guest() {
    let script = [SUITE_RED, SUITE_RED, ALONE, NoCheckout, NoEdit];
    assert_eq!(REVERT.heal(&script).await.scopes(), "**11*");
}

#[tokio::test]
async fn a_reversal_that_breaks_another_test_is_searched_for_again_with_all_of_them() {
    let misled = [SUITE_RED, SUITE_RED, ALONE, GREEN, WRONG_FIX, OTHER_RED];
    let thorough = [FIX, SUITE_GREEN, SUITE_GREEN, SUITE_RED];
    let ended = REVERT.heal(&[&misled[..], &thorough].concat()).await;
    ended.is(Outcome::Healed, "the check went from red to green");
    assert_eq!(ended.scopes(), "**111*****");

    let ended = REVERT.heal(&[&misled[..], &[NoEdit]].concat()).await;
    assert_eq!(ended.record.outcome, Some(Outcome::NoFix));
}
