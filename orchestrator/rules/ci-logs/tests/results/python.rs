use crate::{compares, counts, read};

const START: &str = "=== test session starts ===\n";
const SHORT: &str = "=== short test summary info ===\n";

/// `pytest -q -rpfE`
fn pytest(listed: &[&str], counts: &str) -> String {
    format!("{SHORT}{}\n{counts} in 0.03s\n", listed.join("\n"))
}

fn red() -> String {
    pytest(
        &["PASSED t.py::a", "FAILED t.py::b - assert 1 == 2"],
        "1 failed, 1 passed",
    )
}

fn unittest(headings: &[&str], ran: u32, verdict: &str) -> String {
    let (double, single) = ("=".repeat(70), "-".repeat(70));
    let details = headings
        .iter()
        .map(|heading| format!("{double}\n{heading}\n{single}\nAssertionError\n\n"));
    format!(
        "{}{single}\nRan {ran} tests in 0.001s\n\n{verdict}\n",
        details.collect::<String>()
    )
}

#[test]
fn a_mended_test_is_kept_in_any_order_and_beside_new_tests_and_skips() {
    let green = pytest(
        &["PASSED t.py::c", "PASSED t.py::b", "PASSED t.py::a"],
        "3 passed, 2 skipped",
    );
    compares(
        &red(),
        &green,
        "Kept: t.py::b failed on the base and passed with the patch, compared by name",
    );
}

#[test]
fn another_pass_does_not_make_up_for_a_lost_test() {
    let without = |kept| pytest(&[kept, "PASSED t.py::c"], "2 passed, 1 skipped");
    compares(
        &red(),
        &without("PASSED t.py::a"),
        "Lost: t.py::b failed on the base and is now skipped or missing",
    );
    compares(
        &red(),
        &without("PASSED t.py::b"),
        "Lost: t.py::a passed on the base",
    );
}

#[test]
fn verbose_and_distributed_runs_name_their_skips() {
    for line in [
        "t.py::b SKIPPED (no way)   [100%]",
        "t.py::b XFAIL",
        "[gw1] [100%] SKIPPED t.py::b ",
    ] {
        let green =
            format!("{START}t.py::a PASSED  [ 50%]\n{line}\n=== 1 passed, 1 skipped in 0.1s ===");
        compares(
            &red(),
            &green,
            "Lost: t.py::b failed on the base and is now skipped\"",
        );
    }
}

#[test]
fn without_names_only_the_same_total_and_no_skip_will_do() {
    compares(&red(), "2 passed in 0.01s", "Kept: by count");
    compares(
        &red(),
        "1 passed, 1 xfailed in 0.01s",
        "Lost: 2 tests ran on the base and 1 with the patch",
    );
    for counts in [
        "3 passed in 61.00s (0:01:01)",
        "2 passed, 1 skipped in 0.1s",
    ] {
        compares(&red(), counts, "Unsure: run the tests with `-v`");
    }
    compares("1 failed in 0.1s", "2 passed in 0.1s", "Unsure: 1 test");
    let twice = "2 passed in 0.1s\n7 passed, 1 skipped in 0.1s";
    compares(&red(), twice, "Kept: by count");
}

#[test]
fn a_run_that_exits_0_early_or_in_spite_of_failures_is_lost() {
    compares(&red(), START, "Lost: printed no summary");
    compares(
        &red(),
        &format!("{START}t.py::a PASSED\nt.py::b PASSED"),
        "Lost: printed no summary",
    );
    compares(&red(), "no tests ran in 0.01s", "Lost");
    compares("", &red(), "Lost: t.py::b failed with the patch");
    compares(
        "",
        "1 failed in 0.01s",
        "Lost: 1 test failed with the patch",
    );
}

#[test]
fn a_command_that_runs_its_tests_again_is_not_held_to_both_runs() {
    let green = pytest(&["PASSED t.py::a", "PASSED t.py::b"], "2 passed");
    compares(&red().repeat(2), &green, "Kept");
    compares(&red(), &(red() + &green), "Kept");
}

#[test]
fn a_base_that_told_of_no_tests_has_none_to_lose() {
    compares("a.c:1: error: no", "", "ExitCodeAlone");
    compares(
        "a.c:1: error: no",
        "12 passed in 1.00s",
        "Kept: the base ran no tests; 12 pass now",
    );
}

#[test]
fn a_file_that_failed_at_collection_must_have_a_test_that_passes() {
    let base = pytest(&["ERROR t.py - ImportError"], "1 error");
    compares(
        &base,
        &pytest(&["PASSED t.py::a"], "1 passed"),
        "Kept: by name",
    );
    let skipping = |progress| {
        format!(
            "{START}{progress}{}",
            pytest(&["PASSED t.py::a"], "1 passed, 2 skipped")
        )
    };
    compares(
        &base,
        &skipping("t.py .  [ 33%]\nu.py s  [ 66%]\ns  [100%]\n"),
        "Kept: by name",
    );
    compares(
        &base,
        &skipping("t.py .ss  [100%]\n"),
        "Unsure: may now be skipped",
    );
    compares(&base, &skipping(""), "Unsure: may now be skipped");
    compares(
        &base,
        &pytest(&["PASSED u.py::a"], "1 passed, 1 skipped"),
        "Lost: t.py failed",
    );
    compares(
        &base,
        &pytest(&["PASSED u.py::a"], "1 passed"),
        "Unsure: no test there",
    );
    compares(&base, "no tests ran in 0.01s", "Lost: none passed");
}

#[test]
fn subtests_and_teardown_errors_do_not_count_as_more_tests() {
    let listed = [
        "PASSED t.py::a",
        "PASSED t.py::b",
        "SUBFAILED(i=0, j=1) t.py::a - no",
        "SUBFAILED[a b] t.py::a",
        "ERROR t.py::b - OSError",
    ];
    let base = pytest(&listed, "2 failed, 2 passed, 1 error");
    assert_eq!(read(&base).failed(), ["t.py::a", "t.py::b"]);
    compares(
        &base,
        &pytest(&listed[..2], "2 passed, 2 subtests passed"),
        "Kept",
    );
    compares(
        &base,
        &pytest(&listed[..2], "2 passed, 2 skipped"),
        "Lost: subtests",
    );
}

#[test]
fn a_case_that_passed_may_be_renamed_and_one_that_failed_may_not() {
    let base = pytest(
        &["PASSED t.py::a[1]", "FAILED t.py::a[2 - 1] - no"],
        "1 failed, 1 passed",
    );
    assert_eq!(read(&base).failed(), ["t.py::a[2 - 1]"]);
    compares(
        &base,
        &pytest(&["PASSED t.py::a[1]", "PASSED t.py::a[3]"], "2 passed"),
        "Unsure: t.py::a[2 - 1] failed on the base, and only cases with other names",
    );
    compares(
        &base,
        &pytest(&["PASSED t.py::a[0]", "PASSED t.py::a[2 - 1]"], "2 passed"),
        "Kept: by name",
    );
    compares(
        &base,
        &pytest(&["PASSED t.py::a[1]", "PASSED t.py::z"], "2 passed"),
        "Lost",
    );
}

#[test]
fn an_address_is_no_part_of_a_name() {
    let base = pytest(&["FAILED t.py::a[<X at 0x7f12ab34cd56>-0xff]"], "1 failed");
    assert_eq!(read(&base).failed(), ["t.py::a[<X at 0x…>-0xff]"]);
}

#[test]
fn the_quietest_pytest_is_counted_by_its_letters() {
    let base = format!(".Fs    [100%]\n=== FAILURES ===\n{SHORT}FAILED t.py::b - no");
    assert_eq!(counts(&read(&base)), Some([1, 1, 1]));
    compares(&base, "..     [100%]", "Kept");
    compares(&base, ".ss    [100%]", "Lost");
}

#[test]
fn headings_name_the_failures_that_the_short_summary_leaves_out() {
    let base =
        "=== FAILURES ===\n___ A.b ___\n_ _ _ _\n___ A.c (i=0) ___\n2 failed, 1 passed in 0.1s";
    assert_eq!(read(base).failed(), ["A.b", "A.c"]);
    compares(base, "2 passed in 0.1s", "Kept");
}

#[test]
fn what_a_failed_test_printed_is_not_a_result() {
    let inner = pytest(&["FAILED inner.py::x"], "1 failed, 7 passed");
    let printed = format!(
        "--- FAIL: TestX (0.00s)\n9 passed in 0.1s\n{START}{inner}=== FAILURES ===\n{inner}"
    );
    let results = read(&format!("=== FAILURES ===\n___ b ___\n{printed}{}", red()));
    assert_eq!(results.failed(), ["t.py::b"]);
    assert_eq!(counts(&results), Some([1, 1, 0]));
}

#[test]
fn a_crashed_runner_does_not_silence_the_next_step() {
    let log =
        format!("{START}t.py ..Segmentation fault\n##[group]Run go test\n--- FAIL: TestX (0.00s)");
    assert_eq!(read(&log).failed(), ["TestX"]);
}

#[test]
fn unittest_names_are_the_same_in_every_version_and_subtests_count_once() {
    for place in ["m.A", "m.A.test_b"] {
        let headings = [0, 1].map(|i| format!("FAIL: test_b ({place}) (i={i})"));
        let base = unittest(
            &[&headings[0], &headings[1]],
            3,
            "FAILED (failures=2, skipped=1)",
        );
        assert_eq!(read(&base).failed(), ["m.A.test_b"]);
        assert_eq!(counts(&read(&base)), Some([1, 1, 1]));
        compares(&base, &unittest(&[], 3, "OK (skipped=1)"), "Unsure: `-v`");
        compares(&base, &unittest(&[], 3, "OK (skipped=2)"), "Lost");
        compares(
            &base,
            &unittest(&[], 3, "OK (skipped=1, expected failures=1)"),
            "Lost",
        );
    }
}

#[test]
fn verbose_unittest_is_followed_across_docstrings_and_output() {
    let base = unittest(&["FAIL: test_b (m.A)"], 1, "FAILED (failures=1)");
    let green = |word, verdict| {
        format!(
            "test_b (m.A.test_b)\nDoc. ... hello\n{word}\ntest_c (m.A.test_c) ... ok\n{}",
            unittest(&[], 2, verdict)
        )
    };
    compares(&base, &green("ok", "OK"), "Kept: by name");
    compares(&base, &green("hellook", "OK"), "Unsure");
    compares(
        &base,
        &green("skipped 'no'", "OK (skipped=1)"),
        "Lost: m.A.test_b failed on the base and is now skipped",
    );
}

#[test]
fn a_test_module_that_failed_to_import_owes_a_test_and_a_plain_package_none() {
    let base = |module| {
        unittest(
            &[&format!(
                "ERROR: {module} (unittest.loader._FailedTest.{module})"
            )],
            3,
            "FAILED (errors=1)",
        )
    };
    compares(&base("shop"), &unittest(&[], 2, "OK"), "Kept");
    compares(
        &base("test_shop"),
        &unittest(&[], 3, "OK (skipped=1)"),
        "Lost",
    );
    compares(&base("test_shop"), &unittest(&[], 9, "OK"), "Kept");
}

#[test]
fn a_class_that_failed_to_set_up_owes_a_test_and_one_that_failed_to_tear_down_none() {
    let base = |fixture| {
        unittest(
            &[&format!("ERROR: {fixture} (m.A)")],
            2,
            "FAILED (errors=1)",
        )
    };
    compares(&base("tearDownClass"), &unittest(&[], 2, "OK"), "Kept");
    compares(&base("setUpClass"), &unittest(&[], 2, "OK"), "Lost");
    compares(&base("setUpClass"), &unittest(&[], 3, "OK"), "Kept");
}
