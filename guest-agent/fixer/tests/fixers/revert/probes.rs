//! What each probe sees, and what it may leave behind.

use std::time::{Duration, Instant};

use crate::repo::{NO_BUG, Repo, assert_blames, assert_gives_up, spaced};

const VERSIONS: [&str; 3] = ["a b c", "A bug c", "A bug C"];

/// Heals with `prelude` before the check. A probe in which it fails spoils the search.
#[track_caller]
fn assert_heals_with(repo: &Repo, culprit: &str, prelude: &str) {
    let job = repo.job_failing_as(&format!("{prelude}; {NO_BUG}"), NO_BUG);
    assert_blames(&repo.run(&job), culprit);
}

#[test]
fn no_probe_sees_what_the_one_before_left() {
    let repo = Repo::new();
    repo.commit(&[("app", "a\n"), ("data", "a\n"), (".gitignore", "ignored\n")]);
    let culprit = repo.commit(&[("app", "bug\n")]);
    repo.pad(2);
    let litter = "mkdir ignored new; touch ignored/a new/a; chmod 500 new; git init -q nested";
    assert_heals_with(
        &repo,
        &culprit,
        &format!("{litter}; grep -q a data; echo b > data"),
    );
    assert_eq!(repo.sh("ls"), "app\ndata\nnotes");
}

#[test]
fn what_setup_made_is_put_back_for_each_probe() {
    let (repo, ids) = Repo::with_versions(&VERSIONS);
    repo.sh("mkdir -p out/empty; echo a > out/db; echo a > gone; chmod +x gone; ln -s a link");
    let spoil = "grep -q a out/db; echo b > out/db; test -x gone; rm gone link; \
                 rmdir out/empty; mkdir out/new";
    assert_heals_with(&repo, &ids[1], spoil);
    assert_eq!(repo.sh("ls out; cat out/db"), "db\nempty\na");
}

#[test]
fn a_restored_build_product_is_as_old_as_setup_left_it() {
    let (repo, ids) = Repo::with_versions(&VERSIONS);
    repo.sh("touch -d @1000 built");
    assert_heals_with(&repo, &ids[1], "touch built");
    assert_eq!(repo.sh("stat -c %Y built"), "1000");
}

#[test]
fn a_large_tree_from_setup_is_left_alone() {
    let (repo, ids) = Repo::with_versions(&VERSIONS);
    repo.sh("echo deps > .git/info/exclude; mkdir deps; cd deps; touch $(seq 600)");
    assert_heals_with(&repo, &ids[1], "test -e deps/600; touch deps/cache");
    repo.sh("test -e deps/cache");
}

#[test]
fn setups_files_survive_an_ancestor_that_tracked_their_paths() {
    let repo = Repo::new();
    repo.commit(&[("app", "a\n"), ("version", "old\n"), ("deps/1", "old\n")]);
    let culprit = repo.commit_after("echo bug > app; rm -r version deps");
    repo.sh("echo new > version; mkdir deps; cd deps; touch $(seq 600); echo new > 1");
    assert_heals_with(&repo, &culprit, "git diff --quiet; cmp version deps/1");
    assert_eq!(
        repo.sh("cat version deps/1; ls deps | wc -l"),
        "new\nnew\n600"
    );
}

#[test]
fn setups_files_survive_in_a_directory_that_an_ancestor_lacks() {
    let repo = Repo::new();
    repo.commit(&[("app", "a\n")]);
    let culprit = repo.commit(&[("app", "bug\n"), ("web/page", "")]);
    repo.sh("mkdir web/deps; cd web/deps; touch $(seq 600)");
    assert_heals_with(&repo, &culprit, "test -e web/deps/1");
}

#[test]
fn a_submodule_survives_an_ancestor_that_lacks_it() {
    let (repo, _) = Repo::with_versions(&["a"]);
    repo.sh("git init -q sub; cd sub; echo a > f; git add f; git commit -q -m A");
    repo.write("app", &spaced("bug"));
    let culprit = repo.sh("git add -A 2>/dev/null; git commit -q -m B; git rev-parse HEAD");
    assert_blames(&repo.heal(NO_BUG), &culprit);
    assert_eq!(repo.read("sub/f"), "a\n");
}

#[test]
fn a_cache_keyed_by_size_and_second_is_never_stale() {
    let (repo, ids) = Repo::with_versions(&["a fix c", "A bug c", "A bug C"]);
    let cached = "key=../$(stat -c %s-%Y app); [ -e $key ] || cp app $key; cmp app $key";
    assert_heals_with(&repo, &ids[1], cached);
}

#[test]
fn an_incremental_build_runs_before_each_check_and_sees_the_change() {
    let (repo, ids) = Repo::with_versions(&VERSIONS);
    repo.sh("cp app built");
    let mut job = repo.job(&NO_BUG.replace("bug app", "bug built"));
    job.build = vec!["if [ app -nt built ]; then cp app built; fi".to_owned()];
    assert_blames(&repo.run(&job), &ids[1]);
}

#[test]
fn a_commit_whose_build_fails_is_skipped() {
    let (repo, ids) = Repo::with_versions(&["broken", "a", "broken too", "bug"]);
    let mut job = repo.job("grep -qx a app");
    job.build = vec!["if grep -q broken app; then false; fi".to_owned()];
    assert_gives_up(&repo.run(&job), [&ids[1], &ids[3]], "fail differently");
}

#[test]
fn no_tree_is_tried_twice() {
    let (repo, ids) = Repo::with_versions(&["a", "bug", "bug"]);
    let report = repo.heal(NO_BUG);
    assert_blames(&report, &ids[1]);
    assert_eq!(report.probes, 1);
}

#[test]
fn hooks_never_run() {
    let (repo, ids) = Repo::with_versions(&VERSIONS);
    repo.write(".git/hooks/post-checkout", "#!/bin/sh\n[ $1 = $2 ]\n");
    repo.sh("chmod +x .git/hooks/post-checkout");
    assert_blames(&repo.heal(NO_BUG), &ids[1]);
}

#[test]
fn a_background_process_neither_delays_nor_outlives_its_probe() {
    let (repo, ids) = Repo::with_versions(&VERSIONS);
    assert_heals_with(&repo, &ids[1], "(sleep 1; touch ../alive) & true");
    repo.sh("sleep 1.5; test ! -e ../alive");
}

#[test]
fn a_commit_that_made_the_check_hang_is_reversed() {
    let (repo, ids) = Repo::with_versions(&["a a", "bug a", "bug b"]);
    let mut job = repo.job_failing_as("if grep -q bug app; then sleep 60; fi", "false");
    (
        job.head.timed_out,
        job.head.exit_code,
        job.check_timeout_secs,
    ) = (true, None, 1);
    let started = Instant::now();
    assert_blames(&repo.run(&job), &ids[1]);
    assert!(started.elapsed() < Duration::from_secs(30));
}

#[test]
fn the_time_limit_cuts_a_probe_short() {
    let (repo, _) = Repo::with_versions(&["a", "bug"]);
    let mut job = repo.job_failing_as("sleep 40", NO_BUG);
    job.time_limit_secs = 1;
    let started = Instant::now();
    assert!(repo.run(&job).summary.contains("time limit of 1 s"));
    assert!(started.elapsed() < Duration::from_secs(30));
}
