//! The base moves between a heal and its approval.

use crate::harness::FIX;
use crate::site::{LOG, Site, text};
use healhost_test_forges::Job;

#[test]
fn promise_3_the_patch_is_verified_again_on_the_new_head_with_no_fixer() {
    let site = Site::github();
    let id = site.offer();
    site.commit("main", "main", "sed -i '1i # Moved.' src/calc.sh");
    site.approve(&id, "open");
    let (again, pull) = (&site.heals()[0], site.only_pull());
    assert_eq!(again["base"], site.head("main"));
    assert!(!again["vms"].to_string().contains("\"fix\""));
    let published = site.git(&["log", "-1", "--format=%T %P", &pull.head]);
    assert_eq!(
        published,
        format!("{} {}", text(&again["tree"]), site.head("main"))
    );
}

#[test]
fn a_person_who_mends_the_same_line_supersedes_the_patch() {
    let site = Site::github();
    let id = site.offer();
    site.commit("main", "main", "sed -i 's/$1 - $2/$2 + $1/' src/calc.sh");
    site.approve(&id, "superseded").expect_status(1);
    assert_eq!(site.forge.branches(&site.repo), ["main"]);
}

#[test]
fn a_conflict_reopens_the_incident_and_green_ci_supersedes_with_no_vm() {
    let site = Site::github();
    let id = site.offer();
    site.commit("main", "main", "sed -i 's/^add() {/add()  {/' src/calc.sh");
    site.fail("main", LOG);
    site.tick();
    site.assert_recorded("has a fix for this failure");
    site.approve(&id, "conflict");
    let second = site.offer();

    site.commit("main", "main", FIX);
    site.ci("main", "push", &[Job::passed("test")]);
    site.tick();
    assert_eq!(site.state_of(&second), "superseded");
    assert_eq!(site.outcomes(), ["healed", "no-fix", "healed"]);
    site.host
        .run(&["approve", &second])
        .expect_refusal("superseded");
}
