use healhost_core::results::Results;

use crate::{counts, read, says};

/// A run with this output, and a report with these cases of the class `T`.
fn run(output: &str, cases: &[(&str, &str)]) -> Results {
    let cases = cases
        .iter()
        .map(|(name, body)| format!("<testcase classname='T' name='{name}'>{body}</testcase>"));
    let cases: String = cases.collect();
    let xml = format!(
        "\u{feff}<?xml version='1.0'?><testsuites><testsuite><testsuite>{cases}</testsuite></testsuite></testsuites>"
    );
    let mut results = read(output);
    assert_eq!(results.add_junit(xml.as_bytes()), Ok(()));
    results
}

const FAILURE: &str = "<failure message='no'><![CDATA[<testcase name='quoted'/>]]></failure>";

#[test]
fn reports_are_compared_by_name() {
    let base = run(
        "",
        &[
            ("a", ""),
            ("b &lt; c", FAILURE),
            ("d", "<error/>"),
            ("e", "<skipped/>"),
        ],
    );
    assert_eq!(base.failed(), ["T.b < c", "T.d"]);
    assert_eq!(counts(&base), Some([1, 2, 1]));
    let green = |body| {
        run("", &[("a", ""), ("b &lt; c", ""), ("d", body), ("f", "")]).compare_with_base(&base)
    };
    says(&green("<flakyFailure/>"), "Kept: by name");
    says(
        &green("<skipped/>"),
        "Lost: T.d failed on the base and is now skipped",
    );
    says(
        &green("<failure/><rerunFailure/>"),
        "Lost: T.d failed with the patch",
    );
}

#[test]
fn a_test_is_not_counted_from_both_output_and_report() {
    let base = run("1 failed, 1 passed in 0.1s", &[("a", ""), ("b", FAILURE)]);
    assert_eq!(counts(&base), Some([1, 1, 0]));
    says(
        &read("2 passed in 0.1s").compare_with_base(&base),
        "Lost: wrote none",
    );
}

#[test]
fn a_report_settles_what_the_counts_leave_open() {
    let base = run("1 failed in 0.1s", &[("b", FAILURE)]);
    let green = run(
        "1 passed, 1 skipped in 0.1s",
        &[("b", ""), ("c", "<skipped/>")],
    );
    says(&green.compare_with_base(&base), "Kept: by name");
}

#[test]
fn gradle_may_retry_a_test_to_a_pass() {
    let output = "T > b FAILED\n2 tests completed, 1 failed";
    let base = run(output, &[("b", FAILURE), ("b", FAILURE)]);
    says(
        &run(output, &[("b", FAILURE), ("b", "")]).compare_with_base(&base),
        "Kept",
    );
}

#[test]
fn a_class_that_failed_as_a_whole_is_mended_by_its_tests() {
    let base = run("", &[("initializationError", FAILURE)]);
    says(&run("", &[("a", "")]).compare_with_base(&base), "Kept");
    says(
        &run("", &[("a", "<skipped/>")]).compare_with_base(&base),
        "Lost",
    );
}

#[test]
fn what_is_no_whole_report_is_refused_and_changes_nothing() {
    let deep = format!("<testsuite>{}", "<a>".repeat(100));
    let many = format!("<testsuite>{}</testsuite>", "<testcase/>".repeat(200_001));
    for (xml, reason) in [
        ("", "no test suite"),
        ("<project><testsuite/></project>", "its root"),
        ("<testsuite><testcase name='a'/>", "ends inside"),
        ("<testsuite><testcase name='a'/></other>", "not well-formed"),
        (&deep, "nests"),
        (&many, "more than 200000"),
    ] {
        let mut results = Results::default();
        let refusal = results.add_junit(xml.as_bytes()).unwrap_err();
        assert!(refusal.contains(reason), "{refusal}");
        assert_eq!(results, Results::default());
    }
}

#[test]
fn declared_entities_are_not_expanded() {
    let xml = "<!DOCTYPE t [<!ENTITY a 'long'>]><testsuite><testcase name='&a;'><failure/></testcase></testsuite>";
    let mut results = Results::default();
    results.add_junit(xml.as_bytes()).unwrap();
    assert_eq!(results.failed(), ["&a;"]);
}
