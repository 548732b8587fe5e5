//! The words of a pull request and of its commits.

mod change_id;
mod hostile;

use healhost_domain::pull_request::{self, Culprit, Links, PullRequestDetails, title};

fn body(commits: &[PullRequestDetails]) -> String {
    pull_request::body(commits, &Links::default())
}

fn details() -> PullRequestDetails {
    PullRequestDetails {
        heal: "3f2a9c1d".into(),
        check: "unit".into(),
        command: "pytest -q".into(),
        base_branch: "main".into(),
        base: "b".repeat(40),
        tree: "c".repeat(40),
        jobs: vec!["test (3.12)".into()],
        run_url: Some("https://forge.test/acme/ABC-1/actions/runs/7".into()),
        forge_url: "https://forge.test/".into(),
        failure: "FAILED test_add\n    assert add(1, 2) == 3\n".into(),
        summary: "`add` subtracted.".into(),
        fixer: Some("model".into()),
        confidence: Some(0.9),
        evidence: vec!["test_add passed 3 of 3 runs".into()],
        tokens: 1200,
        money: 1_500_000,
        patch_sha256: "d".repeat(64),
        proof_sha256: Some("e".repeat(64)),
        ..PullRequestDetails::default()
    }
}

#[test]
fn the_body_has_the_cause_and_the_fix_and_then_the_evidence_and_folds_the_rest() {
    let base = details().base;
    let expected = format!(
        "**Verified:** `unit` fails on `main` and passes with this patch. \
         It is for [this pull request](https://forge.test/7).\n\n\
         **Cause:** `unit` fails with `FAILED test_add`.\n\n\
         **Fix:** `'add' subtracted`.\n\n\
         ### Evidence\n\n\
         - **Red:** `unit` on `main` at {base}, in `test (3.12)` \
           ([the run](https://forge.test/acme/ABC-1/actions/runs/7))\n\
         - **Green:** `pytest -q` with this patch\n\
         - `test_add passed 3 of 3 runs`\n\n\
         <details>"
    );
    let links = Links {
        mended: Some("https://forge.test/7".into()),
        console: None,
    };
    let body = pull_request::body(&[details()], &links);
    assert!(body.starts_with(&expected), "{body}");
    assert!(body.contains("- **Spend:** 1200 tokens, costing 1.50\n"));
    assert!(body.contains("│ FAILED test_add\n│     assert add(1, 2) == 3\n```"));
    assert_eq!(title(&[details()]), "Fix `unit` on `main`");
}

#[test]
fn a_revert_is_titled_as_one_but_does_not_claim_to_be_whole() {
    let (commit, subject) = ("a".repeat(40), "Speed up add (#12)".into());
    let revert = [PullRequestDetails {
        summary: format!("This reverts commit {commit}."),
        culprit: Some(Culprit { commit, subject }),
        ..details()
    }];
    assert_eq!(title(&revert), "Revert `Speed up add (＃12)` to fix `unit`");
    assert!(body(&revert).contains("`FAILED test_add`, since aaaa"));
    let message = revert[0].commit_message();
    assert!(message.starts_with("Revert ") && message.contains("all or part of aaaa"));
    assert!(!message.contains("This reverts commit"));
}

#[test]
fn one_unverified_commit_marks_the_title_and_the_first_line() {
    let unverified = Some("it needs a GPU".into());
    let doubtful = PullRequestDetails {
        unverified,
        ..details()
    };
    assert!(doubtful.commit_message().starts_with("Unverified: Fix"));
    assert!(doubtful.status_summary().starts_with("Not verified"));
    assert!(!body(std::slice::from_ref(&doubtful)).contains("Green"));
    let commits = [details(), doubtful];
    assert!(title(&commits).starts_with("Unverified: "));
    assert!(body(&commits).starts_with("**This patch is not verified:** `it needs a GPU`\n"));
}

#[test]
fn follow_ups_come_in_order() {
    let named = |heal: &str| PullRequestDetails {
        heal: heal.into(),
        ..details()
    };
    let body = body(&["one", "two", "three"].map(named));
    let marks = ["`one`", "Follow-up 1", "`two`", "Follow-up 2", "`three`"];
    assert!(marks.map(|mark| body.find(mark).unwrap()).is_sorted());
}

#[test]
fn only_a_plain_address_on_the_forge_is_linked() {
    for url in [
        "https://forge.test.evil.test/a",
        "https://forge.test@evil.test/a",
        "https://evil.test/https://forge.test/a",
        "https://forge.test/a/../../b",
        "https://forge.test/a)![x](b",
        "https://forge.test/login?redirect_to=x",
        "https://forge.test/acme/app/issues/1",
        &format!("https://forge.test/ghp_{}", "Zq7".repeat(12)),
    ] {
        let run_url = Some(url.to_owned());
        let body = body(&[PullRequestDetails {
            run_url,
            ..details()
        }]);
        assert!(!body.contains("the run"), "{url}");
    }
}
