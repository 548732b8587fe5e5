//! Undoing each kind of change to a file.

use crate::repo::{NO_BUG, Repo, assert_blames, spaced};

/// Commits after each script, and heals the result. The second script is the culprit.
#[track_caller]
fn healed(scripts: &[&str], check: &str) -> Repo {
    let (repo, ids) = history(scripts);
    assert_blames(&repo.heal(check), &ids[1]);
    repo.sh(check);
    repo
}

fn history(scripts: &[&str]) -> (Repo, Vec<String>) {
    let repo = Repo::new();
    let ids = scripts.iter().map(|s| repo.commit_after(s)).collect();
    (repo, ids)
}

#[track_caller]
fn assert_unhealed(scripts: &[&str], check: &str) {
    assert!(!history(scripts).0.heal(check).fixed);
}

#[test]
fn a_file_is_followed_through_renames_in_the_culprit_and_since() {
    let scripts = [
        "seq 40 > a.src",
        "git mv a.src b.src; sed -i s/^20/bug/ b.src",
        "git mv b.src c.src; seq 100 120 >> c.src",
        "git mv c.src d.src; seq 200 230 >> d.src",
    ];
    let repo = healed(&scripts, "grep -qx 20 *.src");
    assert_eq!(repo.status(), " M d.src");
}

#[test]
fn a_rename_that_broke_the_check_is_moved_back_with_its_edits() {
    let scripts = ["seq 40 > old", "git mv old new; echo 41 >> new"];
    let repo = healed(&scripts, "test -e old");
    assert_eq!(repo.status(), " D new\n?? old");
    assert!(repo.read("old").ends_with("41\n"));
}

#[test]
fn a_file_is_not_moved_back_to_a_protected_path() {
    assert_unhealed(
        &["seq 40 > setup.py", "git mv setup.py new"],
        "test -e setup.py",
    );
}

#[test]
fn a_file_is_not_moved_back_over_a_newer_one() {
    let scripts = ["seq 40 > old", "git mv old new", "echo newer > old"];
    assert_unhealed(&scripts, "grep -qsx 40 old || exit 1");
}

#[test]
fn an_added_file_is_deleted() {
    let repo = healed(&["echo > a", "echo > b; seq 3 > c"], "test ! -e c");
    assert_eq!(repo.status(), " D c");
}

#[test]
fn an_added_file_that_has_changed_since_is_not_deleted() {
    assert_unhealed(&["echo > a", "seq 3 > c", "seq 4 > c"], "test ! -e c");
}

#[test]
fn a_deleted_file_comes_back_with_its_mode() {
    let scripts = [
        "mkdir d; echo true > d/a; chmod +x d/a",
        "rm -r d; seq 3 > b",
    ];
    assert_eq!(healed(&scripts, "test -x d/a").status(), "?? d/a");
}

#[test]
fn a_deleted_file_does_not_displace_a_directory() {
    assert_unhealed(
        &["echo > a", "rm a; mkdir -p a/tests; seq 3 > a/tests/t"],
        "test -f a",
    );
}

#[test]
fn a_binary_file_is_restored_whole() {
    let scripts = [r"printf '\0\na\n-\nb' > f", r"printf '\0\nbug\n-\nc' > f"];
    assert_eq!(healed(&scripts, "grep -qax a f").read("f"), "\0\na\n-\nb");
}

#[test]
fn a_binary_file_that_has_changed_since_is_a_conflict() {
    let scripts = [
        r"printf '\0a' > f",
        r"printf '\0b' > f",
        r"printf '\0c' > f",
    ];
    assert_unhealed(&scripts, "grep -qa a f");
}

#[test]
fn a_mode_is_restored_apart_from_the_content() {
    let scripts = ["echo a > f; chmod +x f", "echo b > f; chmod -x f"];
    assert_eq!(healed(&scripts, "test -x f").read("f"), "b\n");
}

#[test]
fn a_link_is_never_retargeted() {
    assert_unhealed(&["echo > a; ln -s a link", "ln -sf b link"], "test -e link");
}

#[test]
fn crlf_and_a_missing_final_newline_survive() {
    let scripts = [
        r"printf 'a\r\n-\r\nb' > app",
        r"printf 'A\r\n-\r\nbug' > app",
    ];
    assert_eq!(healed(&scripts, NO_BUG).read("app"), "A\r\n-\r\nb");
}

#[test]
fn a_restored_last_line_is_not_joined_to_a_later_one() {
    let scripts = [
        r"printf 'a\nb' > app",
        r"printf 'a\nbug\n' > app",
        "echo c >> app",
    ];
    assert_eq!(healed(&scripts, NO_BUG).read("app"), "a\nb\nc\n");
}

#[test]
fn a_restored_line_takes_the_line_ending_that_the_file_has_now() {
    let scripts = [
        "seq 3 > app",
        "sed -i s/2/bug/ app",
        r"sed -i 's/$/\r/' app",
    ];
    assert_eq!(healed(&scripts, NO_BUG).read("app"), "1\r\n2\r\n3\r\n");
}

#[test]
fn the_fix_is_written_through_the_repositorys_attributes() {
    let scripts = [
        r"echo 'app eol=crlf' > .gitattributes; printf 'a\r\n-\r\nb\r\n' > app",
        r"printf 'A\r\n-\r\nbug\r\n' > app",
    ];
    assert_eq!(healed(&scripts, NO_BUG).read("app"), "A\r\n-\r\nb\r\n");
}

#[test]
fn any_path_that_git_can_hold_is_healed() {
    let path = "dé jà/\"vu\"\n*\\.src";
    let repo = Repo::new();
    repo.commit(&[(path, &spaced("a b"))]);
    let culprit = repo.commit(&[(path, &spaced("A bug"))]);
    assert_blames(&repo.heal("grep -qx b */*.src"), &culprit);
    assert_eq!(repo.read(path), spaced("A b"));
}

#[test]
fn a_program_that_can_no_longer_start_is_mended() {
    let tool = r"printf '#!/bin/sh\nhi() { echo hi; }\nhi\n' > tool; chmod +x tool";
    for (damage, exit) in [("chmod -x tool", 126), ("sed -i 's/^hi$/ho/' tool", 127)] {
        let (repo, ids) = history(&[tool, damage, "echo > notes"]);
        let job = repo.job("./tool");
        assert_eq!(job.head.exit_code, Some(exit));
        assert_blames(&repo.run(&job), &ids[1]);
        assert_eq!(repo.sh("./tool"), "hi");
    }
}
