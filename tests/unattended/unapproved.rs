//! What changes after an offer is made: the mode, its pull request, and the check that fails.

use crate::harness::FIX;
use crate::site::{DIRECT, Site, text};
use healhost_test_forges::{Fault, Job};

#[test]
fn promise_8_a_direct_offer_needs_approval_once_the_mode_is_changed_and_a_deleted_pull_is_closed() {
    let site = Site::github();
    let github = site.forge.github();
    site.configure(FIX, DIRECT, "");
    let no_push = r#"case "$*" in *force-with-lease*) exit 1;; esac; exec /usr/bin/git "$@""#;
    site.host.shadow("git", no_push);
    site.tick();
    std::fs::remove_file(site.host.path("bin/git")).unwrap();
    let id = text(&site.offers()[0]["id"]);
    assert_eq!(site.state_of(&id), "approved");

    site.configure(FIX, "", "");
    assert_eq!(site.offer(), id);
    assert_eq!(site.forge.branches(&site.repo), ["main"]);
    site.approve(&id, "open");

    // A pull request that was deleted is in no list, and cannot be read.
    let number = site.only_pull().number;
    site.forge.close(&site.repo, number);
    github.fail("GET", &format!("/pulls/{number}"), 1, Fault::Status(404));
    site.tick();
    assert_eq!(site.state_of(&id), "closed");
}

#[test]
fn setup_never_runs_on_an_unmerged_patch_even_with_no_layer_to_reuse() {
    let site = Site::github();
    let style = "[[repo.check]]\nname = 'style'\njobs = ['style']\nkeep_green = false\n\
                 setup = ['test ! -e src/patched']\nrun = 'test -e src/patched'";
    site.configure(&format!("{FIX}; echo >src/patched"), DIRECT, style);
    site.tick();
    let (pull, jobs) = (site.only_pull(), [Job::failed("style", "FAIL: style")]);
    (site.forge).run(
        &site.repo,
        &pull.head,
        &pull.head_branch,
        "pull_request",
        &jobs,
    );
    site.tick();
    assert_eq!(site.outcomes(), ["healed", "flaky"]);
}
