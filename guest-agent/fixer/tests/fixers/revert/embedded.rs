//! Culprits that touch tests inside source files.

use crate::repo::{Repo, assert_blames, assert_gives_up};

const TEST: &str = "#[test]\nfn old() {\n    good();\n}\n";

#[test]
fn code_is_reversed_and_the_tests_beside_it_stay() {
    let repo = Repo::new();
    repo.commit(&[("a.rs", &format!("const A: u8 = 1;\n{TEST}"))]);
    let tests = format!("#[test]\nfn new() {{}}\n{}", TEST.replace("good", "better"));
    let culprit = repo.commit(&[("a.rs", &format!("const A: u8 = 2;\n{tests}"))]);
    assert_blames(&repo.heal("grep -q '= 1' a.rs"), &culprit);
    assert_eq!(repo.read("a.rs"), format!("const A: u8 = 1;\n{tests}"));
}

#[test]
fn a_wrong_test_is_not_reversed() {
    let wrong = TEST.replace("good", "bad");
    for (path, content) in [
        ("a.rs", &*wrong),
        ("checks.rs", "bad\n"),
        ("new.rs", &wrong),
    ] {
        let repo = Repo::new();
        let root = ("lib.rs", "#[cfg(test)]\nmod checks;\n");
        let green = repo.commit(&[root, ("a.rs", TEST), ("checks.rs", "good\n")]);
        let culprit = repo.commit(&[(path, content)]);
        let report = repo.heal("! grep -q bad *.rs");
        assert_gives_up(&report, [&green, &culprit], "changed only tests");
    }
}

#[test]
fn code_that_has_since_become_a_test_is_a_conflict() {
    let repo = Repo::new();
    let green = repo.commit(&[("a.rs", "fn a() {\n    good();\n}\n")]);
    let culprit = repo.commit(&[("a.rs", "fn a() {\n    bad();\n}\n")]);
    repo.commit(&[("a.rs", "#[test]\nfn a() {\n    bad();\n}\n")]);
    assert_gives_up(
        &repo.heal("grep -q good a.rs"),
        [&green, &culprit],
        "conflict",
    );
}

#[test]
fn a_file_with_tests_is_not_moved_back() {
    let repo = Repo::new();
    let green = repo.commit(&[("a.rs", TEST)]);
    let culprit = repo.commit_after("git mv a.rs b.rs");
    assert_gives_up(
        &repo.heal("test -e a.rs"),
        [&green, &culprit],
        "changed only tests",
    );
}
