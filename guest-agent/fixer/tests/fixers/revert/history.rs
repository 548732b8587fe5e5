//! Finding the culprit.

use crate::repo::{NO_BUG, Repo, assert_blames, assert_gives_up, spaced};

#[test]
fn a_regression_deep_in_history_is_found_in_few_probes() {
    let (repo, ids) = Repo::with_versions(&["a b", "a bug"]);
    repo.pad(30);
    let report = repo.heal(NO_BUG);
    assert_blames(&report, &ids[1]);
    let expected = format!(
        "reversed the one source hunk of {} \"Tidy up\"",
        &ids[1][..7]
    );
    assert_eq!(report.summary, expected);
    assert!(report.probes <= 11, "{report:?}");
    assert_eq!(repo.status(), " M app");
}

#[test]
fn a_merge_is_blamed_for_what_it_brought_to_the_first_parent() {
    let (repo, _) = Repo::with_versions(&["a b"]);
    repo.sh("git checkout -q -b side");
    repo.commit(&[("app", &spaced("a bug"))]);
    repo.commit(&[("feature", "new\n")]);
    repo.sh("git checkout -q main");
    repo.pad(1);
    let merge = repo.sh("git merge -q --no-ff -m Merge side; git rev-parse HEAD");
    repo.pad(1);
    assert_blames(&repo.heal(NO_BUG), &merge);
    assert_eq!(repo.status(), " M app");
}

#[test]
fn a_check_that_was_never_green_is_not_fixed() {
    let (repo, ids) = Repo::with_versions(&["bug a", "bug b", "bug c"]);
    assert_gives_up(&repo.heal(NO_BUG), [&ids[0], &ids[2]], "the root commit");
}

#[test]
fn a_lone_root_commit_costs_no_probe() {
    let (repo, _) = Repo::with_versions(&["bug"]);
    let report = repo.heal(NO_BUG);
    assert_eq!((report.fixed, report.probes), (false, 0));
}

#[test]
fn the_search_stops_at_the_end_of_a_shallow_history() {
    let (repo, ids) = Repo::with_versions(&["a", "bug a", "bug b"]);
    repo.write(".git/shallow", &format!("{}\n", ids[1]));
    assert_gives_up(&repo.heal(NO_BUG), [&ids[1], &ids[2]], "shallow");
}

#[test]
fn the_search_looks_back_exactly_max_commits() {
    let (repo, ids) = Repo::with_versions(&["a a", "bug a", "bug b", "bug c"]);
    let mut job = repo.job(NO_BUG);
    job.max_commits = 2;
    assert_gives_up(&repo.run(&job), [&ids[1], &ids[3]], "limit of 2 commits");
    job.max_commits = 3;
    assert_blames(&repo.run(&job), &ids[1]);
}

#[test]
fn the_largest_limits_do_not_overflow() {
    let (repo, ids) = Repo::with_versions(&["a", "bug"]);
    let mut job = repo.job(NO_BUG);
    (job.max_commits, job.time_limit_secs, job.check_timeout_secs) = (u32::MAX, u64::MAX, u64::MAX);
    assert_blames(&repo.run(&job), &ids[1]);
}

#[test]
fn a_culprit_among_skipped_commits_is_found_by_its_reversal() {
    let versions = ["a b", "a broken", "bug broken", "bug b"];
    let (repo, ids) = Repo::with_versions(&versions);
    let check = format!("if grep -q broken app; then no-such-tool; fi; {NO_BUG}");
    assert_blames(&repo.heal(&check), &ids[2]);
}

#[test]
fn an_unhealed_range_with_skipped_commits_blames_nobody() {
    let (repo, ids) = Repo::with_versions(&["a", "broken", "bug"]);
    let check = format!("if grep -q broken app; then no-such-tool; fi; {NO_BUG}");
    let report = repo.heal(&check);
    assert_gives_up(&report, [&ids[0], &ids[2]], "fail differently");
    assert_eq!(report.culprit, None);
}

#[test]
fn a_subject_cannot_carry_control_characters_into_the_summary() {
    let (repo, _) = Repo::with_versions(&["a", "bug"]);
    repo.sh(r"git commit -q --amend -m $'Caf\xc3\xa9\e[2J\rgone'");
    assert!(repo.heal(NO_BUG).summary.ends_with("\"Café[2Jgone\""));
}

#[test]
fn a_sha_256_repository_is_healed() {
    let repo = Repo::new();
    repo.sh("rm -rf .git; git init -q --object-format=sha256");
    repo.commit(&[("app", &spaced("a b"))]);
    let culprit = repo.commit(&[("app", &spaced("bug c"))]);
    assert_blames(&repo.heal(NO_BUG), &culprit);
}
