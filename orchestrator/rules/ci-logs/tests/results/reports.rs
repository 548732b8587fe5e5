use healhost_ci_logs::results::Results;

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
    results.add_junit("r.xml", xml.as_bytes());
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
fn a_report_that_cannot_be_read_is_a_doubt_on_either_side() {
    let deep = format!("<testsuite>{}", "<a>".repeat(100));
    let many = format!("<testsuite>{}</testsuite>", "<testcase/>".repeat(200_001));
    for (xml, reason) in [
        ("<testsuite/><project/>", "second root"),
        ("<testsuite><testcase name='a'/>", "ends inside"),
        ("<testsuite><testcase name='a'/></other>", "not well-formed"),
        (&deep, "nests"),
        (&many, "more than 200000"),
    ] {
        let unread = report(xml);
        assert_eq!(unread.counts(), None);
        let doubt = unread.compare_with_base(&run("", &[("a", FAILURE)]));
        says(&doubt, "Unsure: with the patch, the test report r.xml");
        says(&doubt, &format!("Unsure: {reason}"));
        let doubt = Results::default().compare_with_base(&unread);
        says(&doubt, "Unsure: on the base, the test report r.xml");
    }
}

fn report(xml: &str) -> Results {
    let mut results = Results::default();
    results.add_junit("r.xml", xml.as_bytes());
    results
}

#[test]
fn xml_of_another_kind_is_ignored() {
    for xml in ["", "<phpunit><testsuite name='a'/></phpunit>"] {
        assert_eq!(report(xml), Results::default());
    }
}

#[test]
fn a_case_belongs_to_the_suites_around_it_whatever_their_timestamps() {
    let suites = |first: &str, time: u64| {
        let inner =
            |body| format!("<testsuite name='io'><testcase name='b'>{body}</testcase></testsuite>");
        report(&format!(
            "<testsuites><testsuite name='first-{time}'>{}</testsuite><testsuite name='second'>{}</testsuite></testsuites>",
            inner(first),
            inner("")
        ))
    };
    let base = suites(FAILURE, 20_300_101_120_000);
    assert_eq!(base.failed(), ["b"]);
    assert_eq!(counts(&base), Some([1, 1, 0]));
    for (first, expected) in [("", "Kept: by name"), ("<skipped/>", "Lost: b (in first")] {
        let green = suites(first, 20_300_101_120_009);
        says(&green.compare_with_base(&base), expected);
    }
}

#[test]
fn declared_entities_are_not_expanded() {
    let xml = "<!DOCTYPE t [<!ENTITY a 'long'>]><testsuite><testcase name='&a;'><failure/></testcase></testsuite>";
    let mut results = Results::default();
    results.add_junit("r.xml", xml.as_bytes());
    assert_eq!(results.failed(), ["&a;"]);
}
