//! What becomes of healhost's pull requests, and how they are found again after a restore.

use super::fake_forge::Fault;
use super::{HEAL, HEAL_BRANCH, Site};
use crate::watch::reconcile::Search;
use healhost_domain::watch::{Fate, OfferState, RepoState};
use healhost_forge::{Branch, PullState};

#[tokio::test]
async fn a_merge_is_recorded_and_so_is_its_revert() {
    let site = Site::with_open_pull().await;
    let merge = site.forge.merge();
    let remote = &site.forge.remote;
    remote.sh("commit main fixed 'This reverts commit of another kind'");
    site.look().await.unwrap();
    assert_eq!(site.offer().state, OfferState::Merged);
    remote.sh(&format!(
        "commit main broken 'This reverts commit {merge}.'"
    ));
    site.look().await.unwrap();
    assert_eq!(site.offer().state, OfferState::Reverted);
}

#[tokio::test]
async fn closing_and_reopening_are_followed_and_nothing_is_opened_anew() {
    let site = Site::with_open_pull().await;
    for (pull, offer) in [
        (PullState::Closed, OfferState::Closed),
        (PullState::Open, OfferState::Open),
    ] {
        site.forge.state().pulls[0].state = pull;
        site.look().await.unwrap();
        site.work().await;
        assert_eq!(site.offer().state, offer);
    }
    assert_eq!(site.forge.count("create_draft"), 1);
}

#[tokio::test]
async fn a_deleted_pull_request_is_closed_but_one_behind_an_outage_is_not() {
    let site = Site::with_open_pull().await;
    site.forge.state().pulls.clear();
    site.forge.fail_once("pull", Fault::Down);
    assert!(site.look().await.is_err());
    assert_eq!(site.offer().state, OfferState::Open);
    site.look().await.unwrap();
    assert_eq!(site.offer().state, OfferState::Closed);
}

#[tokio::test]
async fn a_pull_request_that_a_person_pushed_to_is_not_healed_further() {
    let site = Site::with_open_pull().await;
    let remote = &site.forge.remote;
    remote.sh(&format!("commit {HEAL_BRANCH} theirs theirs"));
    site.forge.state().pulls[0].head = remote.head(HEAL_BRANCH).unwrap();
    site.forge.fail_ci(HEAL_BRANCH, &["test"]);
    site.look().await.unwrap();
    assert!(site.offer().is_taken_over);
    assert_eq!(site.incident_states().len(), 1);
}

#[tokio::test]
async fn a_restored_ledger_finds_its_lost_pull_request_and_not_a_strangers() {
    let site = Site::with_open_pull().await;
    site.forge.state().pulls[0].state = PullState::Closed;
    let imitation = Branch::new("stranger/app", "healhost/ffffffffffff");
    let commit = format!("commit {} theirs theirs", imitation.name);
    site.forge.remote.sh(&commit);
    site.forge.open_pull(imitation, false);
    let search = Search {
        forge: &site.forge,
        store: &site.state.store,
        branch_prefix: &site.config.publish.branch_prefix,
        repo: site.repo(),
    };
    let found = search.run(&RepoState::default()).await.unwrap();
    let [lost] = &found.pulls[..] else {
        panic!("{found:?}");
    };
    assert_eq!((&*lost.own.offer, &lost.own.fate), (HEAL, &Fate::Closed));
    assert_eq!(lost.change_id, site.offer().change_id);
}
