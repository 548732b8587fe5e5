use healhost_ci_logs::results::Results;
use serde_json::{Value, json};

use crate::{counts, read, says};

/// A line of the hooks' report. Each test is its outcome, a space and its name.
fn line(runner: &str, tests: &[&str]) -> String {
    let test = |test: &&str| {
        let (outcome, name) = test.split_once(' ').unwrap_or_default();
        json!({"name": name, "outcome": outcome})
    };
    let tests: Vec<Value> = tests.iter().map(test).collect();
    format!("{}\n", json!({"runner": runner, "tests": tests}))
}

fn run(output: &str, report: &str) -> Results {
    let mut results = read(output);
    results.add_hook_report("tests.jsonl", report.as_bytes());
    results
}

fn pytest(output: &str, tests: &[&str]) -> Results {
    run(output, &line("pytest", tests))
}

const RED: &str =
    "= short test summary info =\nFAILED t.py::b[x] - no\n1 failed, 1 skipped in 0.1s\n";
const GREEN: &str = "1 passed, 1 skipped in 0.1s\n";

fn red() -> Results {
    pytest(RED, &["failed t.py::b[x]", "skipped t.py::c"])
}

#[test]
fn a_hook_names_the_passes_that_the_output_only_counts() {
    assert_eq!(counts(&red()), Some([0, 1, 1]));
    for (tests, expected) in [
        (["passed t.py::b[x]", "skipped t.py::c"], "Kept: by name"),
        (["skipped t.py::b[x]", "passed t.py::c"], "Lost: skipped"),
        (["passed t.py::d", "skipped t.py::c"], "Lost: missing"),
        (
            ["passed t.py::b[y]", "skipped t.py::c"],
            "Unsure: other names",
        ),
    ] {
        let green = pytest(GREEN, &tests);
        says(&green.compare_with_base(&red()), expected);
        assert_eq!(green.passed("t.py::b[x]"), expected.starts_with("Kept"));
    }
}

#[test]
fn a_summary_without_the_hooks_report_is_lost() {
    says(&run(GREEN, "").compare_with_base(&red()), "Lost: its end");
}

#[test]
fn a_hook_does_not_answer_for_a_run_that_it_missed() {
    let base = pytest(&format!("1 passed in 0.1s\n{RED}"), &["passed u.py::a"]);
    let green = pytest(&format!("1 passed in 0.1s\n{GREEN}"), &["passed u.py::a"]);
    says(&green.compare_with_base(&base), "Unsure: with `-v`");
}

#[test]
fn a_runner_that_another_runners_test_started_may_fail() {
    let tap = |word| pytest(&format!("1..1\n{word} 1 - b"), &["failed t.py::inner"]);
    says(
        &tap("ok").compare_with_base(&tap("not ok")),
        "Kept: b failed",
    );
}

#[test]
fn a_hook_tells_of_tests_whose_output_is_hidden() {
    let hidden = |test| run("", &line("jest", &[test]));
    let base = hidden("failed a.js › b");
    assert_eq!(base.failed(), ["a.js › b"]);
    says(&hidden("passed a.js › c").compare_with_base(&base), "Lost");
}

#[test]
fn a_damaged_hook_report_is_a_doubt() {
    says(
        &run(GREEN, "{\"runner\":").compare_with_base(&red()),
        "Unsure: with the patch, the test report tests.jsonl could not be read",
    );
}

#[test]
fn a_skip_that_the_bases_tests_ask_for_is_no_doubt_after_a_failure_to_load() {
    let base = pytest("1 error in 0.1s", &["broken test_t.py"]);
    let source = "skipif(WIN, reason='Unix only')\nimportorskip(\"yaml\")";
    for (file, reason, expected) in [
        ("test_t.py", "Unix only", "Kept"),
        ("test_t.py", "could not import 'yaml': no", "Kept"),
        ("test_t.py", "Unix", "Unsure"),
        ("test_t.py", "unconditional skip", "Unsure"),
        ("test_t.py", "expectedFailure", "Unsure"),
        ("shop.py", "Unix only", "Unsure"),
    ] {
        let report = json!({"runner": "pytest", "tests": [
            {"name": "test_t.py::a", "outcome": "passed"},
            {"name": "test_t.py::b", "outcome": "skipped", "skip": [file, reason]},
        ]});
        let mut green = run(GREEN, &report.to_string());
        green.confirm_skips(|_| Some(source.to_owned()));
        says(&green.compare_with_base(&base), expected);
        assert!(green.passed("test_t.py"));
    }
}
