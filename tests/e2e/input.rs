//! Bad input gets one line and exit status 2, and costs nothing.

use crate::harness::{CHECK, FIX, HEALHOST, Host, Repo, Started, shell};
use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;

fn host_with_repo() -> (Host, Repo) {
    let host = Host::bare();
    let repo = Repo::sample(&host.path("repo"));
    (host, repo)
}

#[test]
fn each_mistake_gets_one_line_and_no_row_in_the_ledger() {
    let (host, repo) = host_with_repo();
    repo.run("git init -q ../empty; git diff HEAD~ HEAD >../applied.patch; echo hello >../prose");
    let heal = |more: &[&str]| host.run(&[&["heal", "--check", CHECK], more].concat());
    heal(&["nowhere"]).expect_refusal("No such file");
    heal(&["repo/src"]).expect_refusal("not the top directory of a git repository");
    heal(&["empty"]).expect_refusal("has no commits");
    heal(&["ext::sh -c true"]).expect_refusal("not allowed");
    heal(&["repo", "--rev", "nope"]).expect_refusal("has no commit \"nope\"");
    heal(&["repo", "--rev", &"a".repeat(40)]).expect_refusal("has no commit");
    heal(&["repo", "--rev", "FETCH_HEAD"]).expect_refusal("give a branch");
    heal(&["repo", "--fixer", "nope"]).expect_refusal("no fixer \"nope\"");
    heal(&["repo", "--image", "../images"]).expect_refusal("no image");
    heal(&["repo", "--policy", "prose"]).expect_refusal("policy \"prose\": line 1");
    host.run(&["heal", "repo", "--check", " "])
        .expect_refusal("--check is empty");
    let verify = |patch| host.run(&["verify", "repo", "--check", CHECK, "--patch", patch]);
    verify("applied.patch").expect_refusal("does not apply");
    verify("prose").expect_refusal("holds no diff");
    verify("missing").expect_refusal("No such file");
    host.run(&["show", "abc"]).expect_refusal("no heal");
    assert_eq!(host.run(&["list"]).json, serde_json::json!([]));
    host.assert_clean();
}

#[test]
fn without_root_a_heal_is_refused_and_a_dry_run_works() {
    let open = tempfile::tempdir().unwrap();
    fs::copy(HEALHOST, open.path().join("healhost")).unwrap();
    Repo::sample(&open.path().join("repo")).run("chmod -R a+rX ..");
    let as_nobody = |more: &[&str]| {
        // Through `env`, since a file that was just written may not be executable at once.
        let mut command = Command::new("env");
        command
            .uid(65534)
            .gid(65534)
            .current_dir(open.path())
            .env_remove("TMPDIR");
        command.args([
            "./healhost",
            "--json",
            "--state-dir",
            "state",
            "heal",
            "repo",
            "--check",
            CHECK,
        ]);
        command.args(more);
        Started::new(command).wait()
    };
    as_nobody(&[]).expect_refusal("needs root");
    as_nobody(&["--dry-run"]).expect("planned");
}

#[test]
fn a_dry_run_resolves_and_judges_but_stores_nothing() {
    let (host, repo) = host_with_repo();
    repo.run(&format!(
        "{FIX}; echo >tests/add.sh; git diff >../cheat.patch"
    ));
    let options = [
        "repo",
        "--check",
        CHECK,
        "--patch",
        "cheat.patch",
        "--dry-run",
    ];
    let ended = host
        .run(&[&["verify"], &options[..]].concat())
        .expect("rejected");
    assert!(
        ended.json["plan"]
            .to_string()
            .contains("gate: refuse the patch")
    );
    assert_eq!(ended.each("vms", "id"), [""; 0]);
    assert!(!host.state.exists());
}

#[test]
fn a_small_patch_that_unpacks_to_a_huge_file_is_refused_unread() {
    let (host, repo) = host_with_repo();
    repo.run("truncate -s 100M huge; git add huge; git diff --cached --binary >../huge.patch");
    let ended = host.run(&[
        "verify",
        "repo",
        "--check",
        CHECK,
        "--patch",
        "huge.patch",
        "--dry-run",
    ]);
    assert!(ended.json["plan"].to_string().contains("too-large"));
    assert!(ended.peak_kib < 64 << 10, "{} KiB", ended.peak_kib);

    // Had git tried to unpack this one, it would have called it corrupt.
    repo.run("sed -i '/^z/d' ../huge.patch");
    let options = ["--patch", "huge.patch", "--dry-run"];
    let ended = host.run(&[&["verify", "repo", "--check", CHECK], &options[..]].concat());
    assert!(ended.json["plan"].to_string().contains("too-large"));
}

#[test]
fn revisions_resolve_as_they_do_in_the_repository() {
    let (host, repo) = host_with_repo();
    let agree = |repo: &Repo, revision: &str| {
        let ended = host.run(&[
            "heal",
            repo.name(),
            "--check",
            "x",
            "--rev",
            revision,
            "--dry-run",
        ]);
        let expected = repo.run(&format!("git rev-parse '{revision}^{{commit}}'"));
        assert_eq!(
            ended.expect("planned").field("base"),
            expected,
            "{revision}"
        );
    };
    repo.run(
        "git tag -am one v1 HEAD~2; git clone -q --depth 1 file://$PWD ../shallow
        git update-ref refs/pull/1/head $(git commit-tree -m pull HEAD^{tree})
        git checkout -q --detach HEAD~; git commit -q --allow-empty -m detached",
    );
    for revision in ["HEAD", "HEAD~2", "main", "v1", "refs/pull/1/head"] {
        agree(&repo, revision);
    }
    agree(
        &Repo {
            path: host.path("shallow"),
        },
        "origin/main",
    );
}

#[test]
fn a_foreign_or_newer_ledger_is_refused_and_left_untouched() {
    let (host, _repo) = host_with_repo();
    let ledger = host.state.join("ledger.db");
    let is_refused = |words| {
        let before = fs::read(&ledger).unwrap();
        host.run(&["list"]).expect_refusal(words);
        host.run(&["heal", "repo", "--check", CHECK])
            .expect_refusal(words);
        assert_eq!(fs::read(&ledger).unwrap(), before);
        assert_eq!(
            shell(&host.state, "echo ledger*; rm ledger.db"),
            "ledger.db"
        );
    };
    let change = |sql| {
        rusqlite::Connection::open(&ledger)
            .unwrap()
            .execute_batch(sql)
            .unwrap()
    };

    host.run(&["heal", "repo", "--check", CHECK, "--rev", "nope"])
        .expect_status(2);
    change("PRAGMA user_version = 999");
    is_refused("a newer healhost");
    change("CREATE TABLE recipes (name)");
    is_refused("not a healhost ledger");
    fs::write(&ledger, "shopping list").unwrap();
    is_refused("not a healhost ledger");
}

#[test]
fn a_patch_of_20_000_files_is_refused_at_once() {
    let (host, repo) = host_with_repo();
    let file = |n| format!("--- /dev/null\n+++ b/many/{n}\n@@ -0,0 +1 @@\n+{n}\n");
    let verify = |count, more: &[&str]| {
        fs::write(host.path("p"), (0..count).map(file).collect::<String>()).unwrap();
        let options = ["verify", repo.name(), "--check", CHECK, "--patch", "p"];
        host.run(&[&options, more].concat())
    };
    for count in [201, 20_000] {
        let ended = verify(count, &[])
            .expect("rejected")
            .because("too-many-files");
        assert_eq!(ended.each("vms", "id"), [""; 0]);
    }
    // Git is not even asked to read it.
    let no_apply = r#"case " $* " in *" apply "*) exit 99;; esac; exec /usr/bin/git "$@""#;
    host.shadow("git", no_apply);
    let plan = verify(20_000, &["--dry-run"]).json.to_string();
    assert!(plan.contains("too-many-files"), "{plan}");
}
