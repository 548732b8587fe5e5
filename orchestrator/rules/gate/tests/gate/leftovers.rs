//! By-products that never enter a patch.

use healhost_gate::{Leftovers, Scripts};

use crate::repo::Repo;

#[track_caller]
fn assert_leftovers(repo: &Repo, created: &[&str], dropped: &str, kept: &str) {
    let created: Vec<Vec<u8>> = created.iter().map(|&path| path.into()).collect();
    let leftovers = Leftovers::new(&repo.policy, repo, &created);
    for path in dropped.split_whitespace() {
        assert!(leftovers.contains(path.as_bytes()), "{path} is kept");
    }
    for path in kept.split_whitespace() {
        assert!(!leftovers.contains(path.as_bytes()), "{path} is dropped");
    }
}

#[test]
fn what_the_base_ignores_is_a_leftover() {
    let repo = Repo::new(&[
        (".gitignore", "*.log\n!keep.log\n/out/\n!out/back\n"),
        ("sub/.gitignore", "local\n!mine.log\n"),
    ]);
    let dropped = "a.log sub/a.log out/a/b out/back sub/local";
    assert_leftovers(&repo, &[], dropped, "keep.log local sub/mine.log sub/out/a");
}

#[test]
fn what_setup_or_the_check_created_is_a_leftover() {
    let created = ["report.xml", "env/"];
    let kept = "a/report.xml env.py environment/a";
    assert_leftovers(&Repo::new(&[]), &created, "report.xml env/bin/a", kept);
}

#[test]
fn what_the_policy_lists_is_a_leftover() {
    let repo = Repo::new(&[]).under("paths.leftovers = ['*.tmp']");
    let dropped = "a/__pycache__/b.pyc C.PYC .pytest_cache/v/x a.tmp";
    assert_leftovers(&repo, &[], dropped, "a.py cache.py");
}

#[test]
fn a_tracked_path_is_never_a_leftover() {
    let repo = Repo::new(&[
        (".gitignore", "*.log"),
        ("a.log", ""),
        ("a.pyc", ""),
        ("b", ""),
    ]);
    assert_leftovers(&repo, &["b"], "", "a.log a.pyc b");
}

/// Which of the files that the check created may enter a patch.
fn spared(check: &str, output: &str) -> Vec<&'static str> {
    let script = "test -z \"$(git status -s -- gen/ 2>&1)\"\n";
    let repo = Repo::new(&[(".gitignore", "*.log"), ("ci.sh", script)]);
    let created = ["gen/".into(), "report.txt".into()];
    let scripts = Scripts::executed_by(&[check], &repo);
    let leftovers =
        Leftovers::new(&repo.policy, &repo, &created).sparing(&repo, check, &scripts, output);
    let mut paths = vec!["gen/a.py", "gen/a.log", "report.txt"];
    paths.retain(|path| !leftovers.contains(path.as_bytes()));
    paths
}

#[test]
fn a_generated_file_that_the_check_asks_git_about_is_no_leftover() {
    assert_eq!(spared("./ci.sh", "?? report.txt"), ["gen/a.py"]);
    assert_eq!(
        spared("! git ls-files --others gen | grep .", ""),
        ["gen/a.py"]
    );
    assert_eq!(
        spared("[ -z `git status -s` ]", ""),
        ["gen/a.py", "report.txt"]
    );
    assert_eq!(spared("git status; [ -z $(git status -uno) ]", ""), [""; 0]);
}

#[test]
fn a_generated_file_that_the_output_calls_untracked_is_no_leftover() {
    for output in [
        "?? gen/",
        "Untracked files:\n  (use \"git add\")\n\tgen/a.py\n\nwrote report.txt",
        "wrote report.txt\nerror: ./gen/a.py is not committed.",
    ] {
        assert_eq!(spared("make", output), ["gen/a.py"], "{output}");
    }
}
