//! After the pull request is open.

use crate::harness::FIX;
use crate::site::{DIRECT, JOB, LOG, Site};
use healhost_test_forges::{Conclusion, Forge, Job, Pull};

/// Mends the tests, and at a second attempt the style.
const FIXER: &str = "if grep -q 'FAIL: style' $INCIDENT_PACK; then echo neat >src/style; else \
                     sed -i 's/$1 - $2/$1 + $2/' src/calc.sh; fi";
const STYLE: &str = "[[repo.check]]\nname = 'style'\njobs = ['style']\nsetup = ['true']\n\
                     run = 'grep -qs neat src/style || { echo FAIL: style; exit 1; }'";

fn a_red_heal_branch_gets_one_more_commit(site: &Site, keys: &str) {
    site.configure(FIXER, keys, STYLE);
    site.approve(&site.offer(), "open");
    let first = site.only_pull();
    let ci = |jobs: &[Job]| {
        let Pull {
            head, head_branch, ..
        } = site.only_pull();
        (site.forge).run(&site.repo, &head, &head_branch, "pull_request", jobs);
    };
    let cancelled = [Job::ended("style", Conclusion::Cancelled, "")];
    ci(&cancelled);
    site.tick();
    ci(&[Job::failed("style", "FAIL: style")]);
    let second = site.offer();
    assert_eq!(site.only_pull().head, first.head);
    site.approve(&second, "added");
    let pull = site.only_pull();
    assert_eq!(
        site.git(&["rev-parse", &format!("{}^", pull.head)]),
        first.head
    );
    assert!(pull.body.contains(&second), "{}", pull.body);
    // Setup ran on the base alone, which holds no patch of healhost's.
    let heals = site.heals();
    let verify = ["proof", "verify", heals[0]["proof"].as_str().unwrap()];
    let proof = &site.host.run(&verify).expect_status(0).json["statement"];
    assert_eq!(proof["predicate"]["prepared_at"], site.head("main"));

    for jobs in [&cancelled, &[Job::failed(JOB, "FAIL: other")]] {
        ci(jobs);
        site.tick();
    }
    assert_eq!((site.heals().len(), site.only_pull().head), (2, pull.head));
    site.assert_recorded("has had its 2 attempts");
}

#[test]
fn promise_8_a_heal_branch_whose_ci_is_red_gets_one_more_commit_and_then_no_more() {
    a_red_heal_branch_gets_one_more_commit(&Site::github(), "");
}

#[test]
fn so_does_one_in_a_fork() {
    let site = Site::github();
    let fork = site.forge.fork(&site.repo);
    a_red_heal_branch_gets_one_more_commit(&site, &format!("fork = '{fork}'"));
}

#[test]
fn a_persons_push_ends_the_attempts_and_a_merge_and_a_revert_are_recorded() {
    let site = Site::red(Forge::gitea());
    site.configure(FIX, DIRECT, "");
    site.tick();
    let pull = site.only_pull();
    let id = pull.head_branch.strip_prefix("healhost/").unwrap();
    site.commit(&pull.head_branch, &pull.head_branch, "echo >docs/theirs");
    let theirs = site.head(&pull.head_branch);
    crate::harness::wait_for("the push to show", || {
        (site.only_pull().head == theirs).then_some(())
    });
    site.forge
        .status(&site.repo, &theirs, "test/other-ci", "failure");
    site.tick();
    site.assert_recorded("someone else pushed");

    let merge = site.forge.merge(&site.repo, pull.number);
    site.tick();
    assert_eq!(site.state_of(id), "merged");
    site.commit(
        "main",
        "main",
        &format!("git revert -m 1 --no-edit {merge}; echo >docs/after"),
    );
    site.tick();
    assert_eq!(
        (site.state_of(id), site.heals().len()),
        ("reverted".into(), 1)
    );
}

#[test]
fn a_declined_fix_is_not_offered_again() {
    let site = Site::github();
    site.configure(FIX, "", "[admission]\ncooldown = 0");
    let id = site.offer();
    site.host
        .run(&["decline", &id[..8], "--reason", "on purpose"])
        .expect_status(0);
    site.assert_recorded(": on purpose");
    site.commit("main", "main", "sed -i '1i # Moved.' src/calc.sh");
    site.fail("main", LOG);
    site.tick();
    site.assert_recorded("was the same and was declined");
    assert_eq!(
        (site.outcomes().len(), site.offers().len(), site.pulls()),
        (2, 1, vec![])
    );
}

#[test]
fn promise_8_a_persons_push_just_before_an_approval_is_not_added_to() {
    let site = Site::github();
    site.configure(FIXER, "", STYLE);
    site.approve(&site.offer(), "open");
    let branch = site.only_pull().head_branch;
    let jobs = [Job::failed("style", "FAIL: style")];
    site.ci(&branch, "pull_request", &jobs);
    let second = site.offer();
    site.commit(&branch, &branch, "echo >docs/theirs");
    let theirs = site.head(&branch);
    site.approve(&second, "superseded");
    assert_eq!(site.head(&branch), theirs);
}
