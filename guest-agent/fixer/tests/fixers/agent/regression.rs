//! A fault that no test shows yet: the patch must bring its own.

use super::*;

const SUITE: &str = "for test in tests/*.sh; do sh $test; done";

/// A green checkout, whose suite misses the bug.
fn unnoticed() -> Case {
    let mut case = Case::new();
    case.repo.commit(&[("tests/old.sh", "test -f app\n")]);
    case.job.check = SUITE.to_owned();
    case.goal = Goal::RegressionTest;
    case
}

fn write_test(script: &str) -> Reply {
    shell(&format!("echo '{script}' > tests/new.sh"))
}

#[test]
fn only_a_fix_with_a_test_that_fails_without_it_is_accepted() {
    let case = unnoticed();
    let run = case.run([
        write_test("! grep bug app"),
        finish("fixed"),
        shell("rm tests/new.sh; sed -i s/bug/mended/ app"),
        finish("fixed"),
        write_test("true"),
        finish("fixed"),
        write_test("! grep bug app"),
        finish("fixed"),
    ]);
    run.assert_told(1, "(rounds left: 3): the check fails");
    run.assert_told(3, "(rounds left: 2): the patch adds no test");
    run.assert_told(5, "(rounds left: 1): the check passes with the new tests");
    run.assert_ends(Outcome::Patched, "My view.", 8);
    assert_eq!(run.report.added_tests, ["tests/new.sh"]);
    assert_eq!(case.repo.status(), " M app\n?? tests/new.sh");
    assert_eq!(case.repo.read("app"), "one\nmended\nthree\n");
    let sent = run.requests[0].body.to_string();
    assert!(sent.contains("regression test") && !sent.contains("CI check fails"));
}

#[test]
fn edits_that_prove_nothing_are_no_fix_and_are_left_for_the_host_to_judge() {
    for (edits, words) in [(fix(), "adds no test"), (write_test("true"), "only tests")] {
        let case = unnoticed();
        case.run([edits, spent()])
            .assert_ends(Outcome::NoFix, words, 2);
        assert_ne!(case.repo.status(), "");
    }
}

#[test]
fn a_check_that_is_red_already_can_show_no_new_fault() {
    let mut case = Case::new();
    case.goal = Goal::RegressionTest;
    case.run([])
        .assert_ends(Outcome::NoFix, "failed before any edit", 0);
}

#[test]
fn a_cache_that_goes_by_size_and_second_does_not_hide_the_fault() {
    let mut case = unnoticed();
    let compile =
        "key=../cache-$(stat -c %s-%Y app); test -f $key || cp app $key; cp $key ../built";
    case.job.build = vec![compile.to_owned()];
    case.repo.sh("touch -d 2020-01-01 app");
    case.heal_after([shell("echo '! grep bug ../built' >> tests/old.sh")]);
}
