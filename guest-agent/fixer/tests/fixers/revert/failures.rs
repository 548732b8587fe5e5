//! Telling the head's failure from another.

use crate::repo::Repo;

/// Whether a parent that runs `other` counts as red beside a head that runs `head`.
fn is_same(head: &str, other: &str) -> bool {
    let repo = Repo::new();
    repo.commit(&[("run", other)]);
    repo.commit(&[("run", head), ("notes", "")]);
    let mut lines = Vec::new();
    let mut job = repo.job(". ./run");
    job.check_timeout_secs = 2;
    healhost_fixer::revert::run(&job, &repo.root(), &mut |l| lines.push(l.to_owned())).unwrap();
    lines[0].ends_with(": red")
}

fn prints(output: &str, exit: u8) -> String {
    format!("printf -- '{output}\\n'; exit {exit}")
}

#[test]
fn a_failed_test_is_known_by_its_name_in_each_runner() {
    for (head, moved) in [
        (
            "FAILED a.py::NAME - assert 1 == 2",
            "FAILED b.py::NAME - KeyError",
        ),
        ("FAIL: NAME (a.T.NAME)", "ERROR: NAME (b.T.NAME)"),
        ("test m::NAME ... FAILED", "test m::NAME ... FAILED"),
        ("--- FAIL: NAME (0.00s)", "    --- FAIL: NAME (0.12s)"),
        ("[  FAILED  ] S.NAME (3 ms)", "[  FAILED  ] S.NAME"),
        ("  ✕ NAME (3 ms)", "  ● NAME"),
        ("not ok 3 - NAME", "not ok 12 - NAME"),
        (r"\e[31mFAILED\e[0m a.py::NAME", "FAILED a.py::NAME"),
    ] {
        let run =
            |line: &str, name| prints(&format!("{}\n1 failed", line.replace("NAME", name)), 1);
        assert!(is_same(&run(head, "t1"), &run(moved, "t1")), "{head}");
        assert!(!is_same(&run(head, "t1"), &run(moved, "t2")), "{head}");
    }
}

#[test]
fn an_import_error_in_the_same_test_is_a_different_failure() {
    let head = prints("FAILED a.py::t - assert 1", 1);
    assert!(!is_same(&head, &prints("FAILED a.py::t - ImportError", 1)));
}

#[test]
fn a_shared_test_outweighs_the_exit_code_unless_a_tool_is_missing() {
    let run = |exit| prints("FAIL: t", exit);
    assert!(is_same(&run(1), &run(2)));
    assert!(!is_same(&run(1), &run(126)));
    assert!(!is_same(&run(1), &run(127)));
}

#[test]
fn without_test_names_error_lines_match_whatever_their_numbers_and_paths() {
    let head = prints("/tmp/ab/x.c:12: assertion sum failed\ndone in 3s", 1);
    assert!(is_same(
        &head,
        &prints("/tmp/cd/x.c:9: assertion sum failed", 1)
    ));
    assert!(!is_same(
        &head,
        &prints("/tmp/ab/x.c:12: assertion sum failed", 2)
    ));
    assert!(!is_same(
        &head,
        &prints("error: no such type\ndone in 3s", 1)
    ));
}

#[test]
fn a_wrappers_last_words_do_not_make_two_failures_the_same() {
    let run = |line| prints(&format!("{line}\nmake: *** [test] Error 1"), 2);
    assert!(!is_same(&run("wrong sum"), &run("no such type")));
}

#[test]
fn a_hang_is_different_from_a_failure() {
    assert!(!is_same(&prints("FAIL: t", 1), "echo FAIL: t; sleep 60"));
}
