//! Failures of format, lint and type checks.

use crate::repo::{Repo, assert_doubts, assert_refuses, assert_sure};

/// Fails silently on two spaces inside a line, and is named like a formatter.
const FORMAT: &str = "myfmt() { ! grep -q '[^ ]  ' a.py; }; myfmt";
const FEATURE: (&str, &str) = ("b.py", "first()\n«¦second()\n»");

fn culprit(content: &str) -> Repo {
    Repo::with_culprit("Work", &[("a.py", content), FEATURE])
}

#[test]
fn badly_formatted_code_is_not_deleted() {
    for content in [
        "first()\n«¦def f():\n    return  1\n»",
        "run(a«¦,  b»)\n",
        "«run(a, b)¦a()\nb(1  )»\n",
    ] {
        assert_refuses(&culprit(content).heal(FORMAT), "--formatter");
    }
}

#[test]
fn code_that_a_linter_or_a_type_checker_faults_is_not_deleted() {
    for complaint in [
        "a.py:2:1: F821 undefined name",
        "a.ts(2,1): error TS2304: Cannot find name",
    ] {
        let check = format!("if grep -q bug a.py; then echo '{complaint}'; exit 1; fi");
        let report = culprit("first()\n«¦bug()\n»").heal(&check);
        assert_refuses(&report, "will not delete");
    }
}

#[test]
fn a_silent_formatter_is_found_in_the_checks_script() {
    let files = [("a.py", "first()\n«¦a  = 1\n»"), ("ci.sh", FORMAT)];
    let repo = Repo::with_culprit("Work", &files);
    let mut job = repo.job("bash ci.sh");
    job.scripts = serde_json::from_str(r#"{"paths": ["ci.sh"]}"#).unwrap();
    assert_refuses(&repo.run(&job), "--formatter");
}

#[test]
fn a_lines_earlier_layout_is_restored() {
    assert_sure(&culprit("run(a,« ¦  »b)\n").heal(FORMAT));
}

#[test]
fn a_change_of_code_that_is_undone_for_its_layout_is_doubted() {
    assert_doubts(&culprit("run(x,« y¦  z»)\n").heal(FORMAT), "formatting it");
}
