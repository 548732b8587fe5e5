//! Whether what the culprit was for survives.

use healhost_jobs::revert::Report;

use crate::repo::{NO_BUG, Repo, assert_doubts, assert_sure};

const LOGIN: &str = "def login(password):\n    return «True¦bug(password)»\n";
const GREETING: (&str, &str) = ("hello.py", "def greeting():\n    return '«Hi¦Hello»'\n");
const COMMENT: (&str, &str) = ("notes.py", "# «One¦Two»\n");

fn heal(message: &str, others: &[(&str, &str)]) -> Report {
    Repo::with_culprit(message, &[&[("app", LOGIN)], others].concat()).heal(NO_BUG)
}

#[test]
fn undoing_a_whole_commit_is_doubted_whatever_it_says() {
    let report = heal("Tidy up", &[]);
    let id = &report.culprit.as_ref().unwrap()[..7];
    let doubt = format!(
        "either the commit {id} \"Tidy up\" or the test is wrong: the patch undoes the whole commit"
    );
    assert_eq!(report.doubt, Some(doubt));
}

#[test]
fn what_changes_no_behaviour_does_not_keep_a_commits_purpose() {
    for kept in [
        COMMENT,
        ("CHANGELOG.md", "«¦- Stricter\n»"),
        ("docs/conf.py", "title = '«A¦B»'\n"),
        ("tests/test_new.py", "«¦assert True\n»"),
        (
            "b.py",
            "def f():\n    \"\"\"\n    «Old¦New» words.\n    \"\"\"\n",
        ),
        ("b.js", "/*\n «Old¦New» words.\n */\n"),
        ("b.js", "f(«'a', 1¦\n  \"a\",\n  1,\n»);\n"),
        ("b.py", "__version__ = '1.«0¦1»'\n"),
        ("b.py", "«¦import os\n»run()\n"),
        (
            "b.py",
            "first()\n«¦def bug(text):\n    return bool(text)\n»",
        ),
    ] {
        assert_doubts(&heal("Be stricter", &[kept]), "all that the commit changed");
    }
}

#[test]
fn a_message_about_the_undone_hunks_is_doubted() {
    for message in [
        "Refuse empty passwords",
        "Reword the greeting and guard logins",
        "Work\n\nRefuse empty passwords",
    ] {
        assert_doubts(&heal(message, &[GREETING]), "message describes");
    }
}

#[test]
fn a_specific_subject_that_fits_nothing_kept_is_doubted() {
    assert_doubts(&heal("Harden sign-in", &[GREETING]), "fits the commit's");
}

#[test]
fn a_message_about_the_kept_hunks_or_about_nothing_is_not() {
    for message in [
        "change",
        "Merge pull request #1 from a/b\n\nWarm the greeting",
        "Warm the greeting\n\nIt follows the login.",
    ] {
        assert_sure(&heal(message, &[GREETING]));
    }
}

#[test]
fn a_break_in_a_commit_that_only_tidies_is_an_accident() {
    assert_sure(&heal("Tidy up login", &[COMMENT]));
}

#[test]
fn a_new_definition_is_no_accident() {
    let app = ("app", "first()\n«¦def helper():\n    return bug\n»");
    let report = Repo::with_culprit("Refactor", &[app, COMMENT]).heal(NO_BUG);
    assert_doubts(&report, "all that the commit changed");
}
