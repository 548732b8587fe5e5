//! `tools` and `dependencies` in a chain.

use super::Reply::{Edits, Tool};
use super::*;

const LINT: Reply = Check(1, "Would reformat: calc.py\n1 file would be reformatted\n");
const TIDY: Reply = Tool("calc.py", "def add(a, b):\n    return a - b  # tidy\n");
const TOOLS_FIRST: Case = Case {
    fixers: &["tools", "dependencies", "first"],
    ..ONE_FIXER
};

pub const STALE: Reply = Check(
    101,
    "error: the lock file needs to be updated but --locked was passed\n",
);
pub const CRATE: Case = Case {
    more_history: r#"printf '[[package]]\nname = "a"\n' >Cargo.lock; put Cargo.lock 'version = "1.0.0"'
        printf '[package]\nname = "a"\n' >Cargo.toml; put Cargo.toml 'version = "1.1.0"'"#,
    ..TOOLS_FIRST
};
pub const LOCK: &str = "[[package]]\nname = \"a\"\nversion = \"1.1.0\"\n";

const IMPORT_ERROR: Reply = Check(
    1,
    "ImportError: cannot import name 'soft_unicode' from 'markupsafe'\nERROR test_calc.py\n1 error in 0.01s\n",
);
const BUMPED: Case = Case {
    fixers: &["dependencies", "first"],
    more_history: "put requirements.txt MarkupSafe==2.0.1; git checkout -qb bump
        : >requirements.txt; put requirements.txt MarkupSafe==3.0.2",
    ..ONE_FIXER
};

#[tokio::test]
async fn a_tools_own_fix_is_healed_with_no_more_runs_for_luck() {
    let ended = TOOLS_FIRST
        .heal(&[LINT, LINT, TIDY, GREEN, GREEN, LINT])
        .await;
    ended.is(Outcome::Healed, "applied the fixes of ruff format");
}

#[tokio::test]
async fn a_failed_test_costs_the_mechanical_fixers_no_vm() {
    let ended = TOOLS_FIRST.heal(&[RED, RED, FIX, GREEN, GREEN, RED]).await;
    ended.is(Outcome::Healed, "ran the fixer first");
    let alone = Case {
        fixers: &["tools"],
        ..ONE_FIXER
    };
    alone
        .heal(&[RED, RED])
        .await
        .is(Outcome::Skipped, "no tool that it knows");
}

#[tokio::test]
async fn the_next_fixer_works_on_top_of_what_tools_mended() {
    let ended = TOOLS_FIRST
        .heal(&[LINT, LINT, TIDY, RED, RED, FIX, GREEN, GREEN, RED])
        .await;
    ended.is(Outcome::Healed, "ruff format; then ran the fixer first");
    assert_eq!(
        ended.subjects(),
        "base base patch probe patch patch sabotage"
    );
    let tree = |job: usize| &ended.jobs[job]["checkout"]["commit"];
    assert!(tree(5).is_string() && tree(5) == tree(3));
    let prompt = ended.prompt(5);
    assert!(
        prompt.contains("Build on it") && prompt.contains("test_sum"),
        "{prompt}"
    );
    assert!(!prompt.contains("Would reformat"), "{prompt}");
}

#[tokio::test]
async fn a_failure_that_tools_uncover_must_be_steady_and_keep_its_tests() {
    let ended = TOOLS_FIRST.heal(&[LINT, LINT, TIDY, RED, GREEN]).await;
    ended.is(Outcome::Flaky, "with the first part of a fix");
    let skipped = Check(0, "1 skipped in 0.01s\n");
    let ended = TOOLS_FIRST
        .heal(&[LINT, LINT, TIDY, RED, RED, FIX, skipped])
        .await;
    ended.is(Outcome::Unverified, "the check exited 0, but");
}

#[tokio::test]
async fn work_that_changes_nothing_of_the_failure_is_not_built_on() {
    let idle = Tool("README.md", "Calc\n");
    let ended = TOOLS_FIRST.heal(&[LINT, LINT, idle, LINT, NoEdit]).await;
    assert!(ended.jobs[4]["checkout"].is_null());
}

#[tokio::test]
async fn an_updated_snapshot_needs_a_human() {
    let red = Check(
        1,
        "FAILED test_calc.py::test_sum\n1 snapshot failed.\n1 failed in 0.01s\n",
    );
    let ended = TOOLS_FIRST
        .heal(&[red, red, Tool("a.snap", "-1\n"), GREEN, GREEN, red])
        .await;
    ended.is(Outcome::NeedsHuman, "updates a snapshot");
}

#[tokio::test]
async fn a_refreshed_lockfile_needs_a_human_unless_the_operator_says_not() {
    let replies = [
        STALE,
        STALE,
        NoEdit,
        Tool("Cargo.lock", LOCK),
        GREEN,
        GREEN,
        STALE,
    ];
    let ended = CRATE.heal(&replies).await;
    ended.is(Outcome::NeedsHuman, "refreshed the lockfile with cargo");
    let trusting = Case {
        more_config: "[dependencies]\nneeds_human = false",
        ..CRATE
    };
    trusting.heal(&replies).await.is(Outcome::Healed, "");
}

#[tokio::test]
async fn a_lockfile_with_an_unrelated_package_or_from_another_fixer_is_rejected() {
    const MORE: &str = "[[package]]\nname = \"a\"\nversion = \"1.1.0\"\n\n\
        [[package]]\nname = \"b\"\nversion = \"1.0.0\"\nsource = \"git+https://b.test/b#1\"\n";
    let ended = CRATE
        .heal(&[STALE, STALE, NoEdit, Tool("Cargo.lock", MORE), NoEdit])
        .await;
    ended.is(Outcome::Rejected, "(rule dependencies)");
    let ended = CRATE
        .heal(&[STALE, STALE, NoEdit, NoEdit, Edit("Cargo.lock", LOCK)])
        .await;
    ended.is(Outcome::Rejected, "(rule sensitive)");
}

#[tokio::test]
async fn a_later_fixer_may_keep_a_refreshed_lockfile_but_not_edit_it() {
    let start = [STALE, STALE, NoEdit, Tool("Cargo.lock", LOCK), RED, RED];
    const MENDED: &str = "def add(a, b):\n    return a + b\n";
    let kept = Edits(&[("Cargo.lock", LOCK), ("calc.py", MENDED)]);
    let ended = CRATE
        .heal(&[&start[..], &[kept, GREEN, GREEN, RED]].concat())
        .await;
    ended.is(Outcome::NeedsHuman, "with cargo; then ran the fixer first");
    let edited = Edit(
        "Cargo.lock",
        "# mine\n[[package]]\nname = \"a\"\nversion = \"1.1.0\"\n",
    );
    let ended = CRATE.heal(&[&start[..], &[edited]].concat()).await;
    let refusals = ended
        .record
        .events
        .iter()
        .filter(|it| it.detail.contains("(rule sensitive)"));
    assert_eq!(refusals.count(), 1);
}

#[tokio::test]
async fn a_bump_is_named_only_if_the_check_passes_before_it() {
    let ended = BUMPED
        .heal(&[IMPORT_ERROR, IMPORT_ERROR, GREEN, NoEdit])
        .await;
    ended.is(Outcome::NoFix, "the cause is a bump");
    let prompt = ended.prompt(3);
    let told = ["MarkupSafe from 2.0.1 to 3.0.2", "+MarkupSafe==3.0.2"];
    assert!(told.iter().all(|it| prompt.contains(it)), "{prompt}");
    let ended = BUMPED
        .heal(&[IMPORT_ERROR, IMPORT_ERROR, IMPORT_ERROR, NoEdit])
        .await;
    ended.is(Outcome::NoFix, "no change of a dependency explains");
}

#[tokio::test]
async fn a_bump_is_never_undone_on_its_own_branch() {
    let case = Case {
        fixers: &["first"],
        more_config: "policy = 'URL/opt-in.toml'",
        more_history: "echo 'opt_in.sensitive = [\"requirements.txt\"]' >opt-in.toml
            put requirements.txt MarkupSafe==2.0.1; git checkout -qb bump
            : >requirements.txt; put requirements.txt MarkupSafe==3.0.2",
        ..ONE_FIXER
    };
    let undo = Edit("requirements.txt", "MarkupSafe==2.0.1\n");
    let ended = case.heal(&[IMPORT_ERROR, IMPORT_ERROR, undo]).await;
    ended.is(Outcome::Rejected, "undoes the branch's own change");
}

#[tokio::test]
async fn a_formatter_that_the_failure_does_not_name_may_have_been_lucky() {
    let crash = Check(1, "the port is in use\n");
    let ended = TOOLS_FIRST
        .heal(&[crash, crash, TIDY, GREEN, GREEN, crash, GREEN])
        .await;
    ended.is(Outcome::Flaky, "but then it passed");
}
