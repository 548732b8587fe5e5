//! Choosing what to undo.

use crate::repo::{NO_BUG, Repo, assert_blames, assert_gives_up, spaced};

/// Heals the last version, whose culprit is the second.
#[track_caller]
fn assert_heals_to(versions: &[&str], check: &str, expected: &str) {
    let (repo, ids) = Repo::with_versions(versions);
    assert_blames(&repo.heal(check), &ids[1]);
    assert_eq!(repo.read("app"), spaced(expected));
}

#[test]
fn the_culprits_other_hunks_and_later_changes_are_kept() {
    assert_heals_to(&["a b c d", "A bug C d", "A bug C D"], NO_BUG, "A b C D");
}

#[test]
fn hunks_that_only_heal_together_are_all_reversed() {
    assert_heals_to(&["a b c d e", "A bug C D bug"], NO_BUG, "A b C D e");
}

#[test]
fn a_fix_is_found_although_the_whole_reversal_is_red() {
    let repo = Repo::new();
    repo.commit(&[("app", &spaced("a b c d"))]);
    let files = [("app", &*spaced("bug feature c bug")), ("tests/new", "")];
    let culprit = repo.commit(&files);
    let check = format!("if [ -e tests/new ]; then grep -q feature app; fi; {NO_BUG}");
    assert_blames(&repo.heal(&check), &culprit);
    assert_eq!(repo.read("app"), spaced("a feature c d"));
}

#[test]
fn a_conflict_in_another_hunk_does_not_prevent_the_fix() {
    assert_heals_to(&["a b", "A bug", "later bug"], NO_BUG, "later b");
}

#[test]
fn a_conflict_in_the_needed_hunk_is_not_fixed() {
    let (repo, ids) = Repo::with_versions(&["a b", "A bug", "A bugs"]);
    let report = repo.heal(NO_BUG);
    assert_gives_up(&report, [&ids[0], &ids[1]], "conflict");
    assert_eq!(report.culprit.as_ref(), Some(&ids[1]));
}

#[test]
fn a_culprit_that_changed_only_tests_or_dependencies_is_not_fixed() {
    for path in ["tests/app", "requirements.txt", "conftest.py"] {
        let repo = Repo::new();
        let green = repo.commit(&[(path, "a\n")]);
        let culprit = repo.commit(&[(path, "bug\n")]);
        let report = repo.heal(&format!("if grep bug {path}; then false; fi"));
        assert_gives_up(&report, [&green, &culprit], "changed only tests");
    }
}

#[test]
fn the_jobs_policy_and_scripts_decide_what_is_source() {
    let (repo, _) = Repo::with_versions(&["a", "bug"]);
    let mut job = repo.job(NO_BUG);
    job.policy = "allow = ['src/**']".to_owned();
    assert!(!repo.run(&job).fixed);
    let mut job = repo.job(NO_BUG);
    job.scripts = serde_json::from_str(r#"{"paths": ["app"]}"#).unwrap();
    assert!(!repo.run(&job).fixed);
}

#[test]
fn the_hunk_that_the_failure_names_is_tried_first() {
    let repo = Repo::new();
    let commit = |word: &str| {
        let files = "for name in first other second total; do echo $name";
        repo.commit_after(&format!("{files} {word} > $name.py; done"))
    };
    commit("good");
    commit("bug");
    let report = repo.heal("if grep -q bug total.py; then echo FAIL: test_total; false; fi");
    assert_eq!((report.fixed, report.probes), (true, 2));
}

#[test]
fn a_hunk_in_the_function_that_a_failed_test_names_is_tried_first() {
    let repo = Repo::new();
    for word in ["good", "bug"] {
        let function = |name| format!("def {name}():\n    'Help.'\n\n    return {word}\n");
        let functions = ["first", "other", "second", "total"].map(function);
        repo.commit(&[("app", &functions.concat())]);
    }
    let fail = "echo def other; echo FAIL: test_total; false";
    let report = repo.heal(&format!("if tail -1 app | grep -q bug; then {fail}; fi"));
    assert_eq!((report.fixed, report.probes), (true, 2));
}

#[test]
fn a_fix_found_before_the_time_limit_is_kept() {
    let (repo, ids) = Repo::with_versions(&["a b c d e f g h", "A B C D E F G bug"]);
    let slow = "if [ $(grep -c '[A-G]' app) = 3 ]; then sleep 60; fi";
    let mut job = repo.job(&format!("{slow}; {NO_BUG}"));
    job.time_limit_secs = 3;
    let report = repo.run(&job);
    assert_blames(&report, &ids[1]);
    assert!(report.summary.contains("time limit"), "{report:?}");
}
