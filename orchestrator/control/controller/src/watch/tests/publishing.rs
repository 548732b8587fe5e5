//! From an offer to a draft pull request: only with approval, and only once.

use super::fake_forge::Fault;
use super::{HEAL, HEAL_BRANCH, REPO, Site};
use healhost_domain::watch::OfferState;

impl Site {
    /// The offer's own commit, on main, is the head of the only pull request, after one push.
    fn assert_published_once(&self) {
        let offer = self.offer();
        assert_eq!(offer.state, OfferState::Open, "{}", offer.reason);
        let commit = offer.commit_id().unwrap();
        let remote = &self.forge.remote;
        assert_eq!(remote.sh(&format!("git show {commit}:file")), "fixed");
        assert_eq!(
            remote.sh(&format!("git rev-list main..{HEAL_BRANCH}")),
            commit
        );
        assert_eq!(self.forge.count("push"), 1);
        let forge = self.forge.state();
        let heads: Vec<_> = forge.pulls.iter().map(|pull| &pull.head).collect();
        assert_eq!(heads, [commit]);
        assert!(matches!(&forge.reported[..], [(on, _)] if on == commit));
    }

    pub(super) fn assert_unpublished(&self, state: OfferState) {
        assert_eq!(self.offer().state, state, "{}", self.offer().reason);
        assert_eq!(self.forge.remote.head(HEAL_BRANCH), None);
        assert_eq!(self.forge.state().pulls, []);
    }

    /// Publishes until the forge gets this call, and then stops dead.
    pub(super) async fn crash_at(&self, call: &'static str) {
        self.forge.fail_once(call, Fault::Hang);
        tokio::select! {
            () = self.work() => panic!("{call} was never called"),
            () = self.forge.hung.notified() => {}
        }
    }
}

#[tokio::test]
async fn an_approved_offer_is_pushed_and_opened_once() {
    let site = Site::with_approved_offer().await;
    for _ in 0..2 {
        site.work().await;
        site.look().await.unwrap();
        site.assert_published_once();
    }
    assert_eq!(site.forge.count("create_draft"), 1);
}

#[tokio::test]
async fn an_offer_that_is_not_approved_is_never_published() {
    let site = Site::with_offer().await;
    site.work().await;
    site.watcher().publish_now(site.repo(), HEAL).await.unwrap();
    site.assert_unpublished(OfferState::Awaiting);
    site.decide(false);
    site.work().await;
    site.assert_unpublished(OfferState::Declined);
}

#[tokio::test]
async fn a_crash_before_or_after_the_draft_is_opened_repeats_nothing() {
    for call in ["create_draft", "add_labels"] {
        let site = Site::with_approved_offer().await;
        site.crash_at(call).await;
        assert_eq!(site.offer().state, OfferState::Pushed);
        site.work().await;
        site.assert_published_once();
    }
}

#[tokio::test]
async fn a_push_whose_reply_was_lost_is_recognised_and_not_repeated() {
    let site = Site::with_approved_offer().await;
    site.forge.remote.lose_the_next_push_reply();
    site.work().await;
    assert_eq!(site.offer().state, OfferState::Approved);
    assert!(site.forge.remote.head(HEAL_BRANCH).is_some());
    site.work().await;
    site.assert_published_once();
}

#[tokio::test]
async fn outages_and_rate_limits_cost_an_offer_nothing() {
    let site = Site::with_approved_offer().await;
    for call in ["branch_head", "create_draft", "report"] {
        for fault in [Fault::Down, Fault::RateLimited, Fault::Down] {
            site.forge.fail_once(call, fault);
            site.work().await;
            assert_eq!(site.offer().faults, 0);
        }
    }
    site.work().await;
    site.assert_published_once();
}

#[tokio::test]
async fn three_refusals_fail_an_offer_until_it_is_approved_again() {
    let site = Site::with_approved_offer().await;
    for state in [
        OfferState::Approved,
        OfferState::Approved,
        OfferState::Failed,
    ] {
        site.forge.fail_once("branch_head", Fault::Refused);
        site.work().await;
        site.assert_unpublished(state);
    }
    site.decide(true);
    site.work().await;
    site.assert_published_once();
}

#[tokio::test]
async fn labels_that_are_refused_do_not_hold_up_the_draft() {
    let site = Site::with_approved_offer().await;
    site.forge.fail_once("add_labels", Fault::Refused);
    site.work().await;
    site.assert_published_once();
}

#[tokio::test]
async fn a_pause_holds_an_approved_offer_back() {
    let site = Site::with_approved_offer().await;
    let ledger = &site.state.ledger;
    ledger.set_pause(Some(REPO), true, "paused").unwrap();
    site.work().await;
    site.assert_unpublished(OfferState::Approved);
    ledger.set_pause(Some(REPO), false, "resumed").unwrap();
    site.work().await;
    site.assert_published_once();
}

#[tokio::test]
async fn a_branch_that_somebody_else_pushed_is_left_alone() {
    let site = Site::with_approved_offer().await;
    let remote = &site.forge.remote;
    remote.sh(&format!("commit {HEAL_BRANCH} theirs theirs"));
    let theirs = remote.head(HEAL_BRANCH);
    site.work().await;
    assert_eq!(site.offer().state, OfferState::Failed);
    assert_eq!(remote.head(HEAL_BRANCH), theirs);
}

#[tokio::test]
async fn a_patch_that_was_changed_after_its_approval_is_not_pushed() {
    let site = Site::with_approved_offer().await;
    let path = site.state.ledger.root().join(site.offer().patch);
    let patch = std::fs::read_to_string(&path).unwrap();
    std::fs::write(path, patch.replace("fixed", "other")).unwrap();
    site.work().await;
    site.assert_unpublished(OfferState::Failed);
}
