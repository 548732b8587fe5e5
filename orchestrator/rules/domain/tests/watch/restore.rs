use crate::world::{HOUR, World};
use healhost_domain::pull_request::PullRequestDetails;
use healhost_domain::watch::*;

fn restore(world: &mut World) {
    world.host.restores.push(Restore::default());
    world.repo_state.doubt_approvals();
}

fn reconcile(world: &mut World, found: Reconciliation) {
    world.repo_state.reconcile(found, &world.host);
}

fn finding(id: &str, change: &str, fate: Fate) -> Reconciliation {
    let (offer, head) = (id.to_owned(), format!("c{id}"));
    let pull = LostPull {
        own: OwnPull { offer, head, fate },
        number: 7,
        url: "the pull request".into(),
        head_repo: String::new(),
        head_branch: format!("healhost/{id}"),
        base_branch: "main".into(),
        base: "a".into(),
        change_id: change.into(),
    };
    Reconciliation {
        pulls: vec![pull],
        ..Reconciliation::default()
    }
}

fn hindrance(world: &World, id: &str) -> String {
    let offer = world.repo_state.offer(id).unwrap();
    (world.repo_state.hindrance(offer, &world.rules, &world.host)).unwrap_or_default()
}

fn red() -> World {
    let mut world = World::default();
    world.red("main", "a", "f");
    world
}

fn with_offer() -> (World, String) {
    let (mut world, base_branch) = (red(), "main".to_owned());
    let details = PullRequestDetails {
        base_branch,
        failure: "red".into(),
        ..PullRequestDetails::default()
    };
    let id = world.heal_with("fix", details).unwrap();
    (world, id)
}

#[test]
fn nothing_is_healed_or_published_until_each_restore_is_reconciled() {
    let (mut world, id) = with_offer();
    world.red("main", "b", "other");
    for _ in 0..2 {
        restore(&mut world);
        world.assert_waits("not yet reconciled");
        assert!(hindrance(&world, &id).contains("not yet reconciled"));
        reconcile(&mut world, Reconciliation::default());
        assert_eq!(hindrance(&world, &id), "");
    }
    assert!(world.admit().is_some());
}

#[test]
fn an_approval_outlives_a_restore_only_if_its_commit_is_on_the_forge() {
    use OfferState::{Approved, Awaiting};
    for (is_stored, is_pushed, state) in [
        (false, false, Awaiting),
        (true, false, Awaiting),
        (true, true, Approved),
    ] {
        let (mut world, id) = with_offer();
        world.decide(&id, true).unwrap();
        if is_stored {
            world.repo_state.commit_to(&id, Default::default()).unwrap();
        }
        restore(&mut world);
        let mut found = Reconciliation::default();
        found.pushed.extend(is_pushed.then(|| id.clone()));
        reconcile(&mut world, found);
        assert_eq!(world.state(&id), state);
    }
}

#[test]
fn an_offer_that_was_published_after_the_backup_takes_its_pull_requests_state() {
    for (fate, state) in [
        (Fate::Open, OfferState::Open),
        (Fate::Closed, OfferState::Closed),
        (Fate::Merged(None), OfferState::Merged),
    ] {
        let (mut world, id) = with_offer();
        restore(&mut world);
        reconcile(&mut world, finding(&id, "", fate));
        let [offer] = &world.repo_state.offers[..] else {
            panic!("{:?}", world.repo_state.offers)
        };
        assert_eq!((offer.state, offer.number()), (state, 7));
        assert!(offer.is_taken_over);
    }
}

#[test]
fn an_adopted_pull_request_is_not_duplicated_while_open_nor_once_closed() {
    let (mut world, id) = with_offer();
    restore(&mut world);
    reconcile(&mut world, finding("lost", "theirs", Fate::Open));
    world.red("main", "b", "other");
    world.assert_waits("pull request 7");
    assert!(hindrance(&world, &id).contains("pull request 7"));
    world.meet("lost", "clost", Fate::Closed);
    let again = world.heal("theirs").unwrap();
    assert!(world.repo_state.offer(&again).is_none());
}

#[test]
fn a_change_that_was_closed_after_the_backup_no_longer_awaits_approval() {
    let (mut world, id) = with_offer();
    restore(&mut world);
    reconcile(&mut world, finding("lost", "fix", Fate::Closed));
    assert_eq!(world.state(&id), OfferState::Superseded);
}

#[test]
fn a_head_from_before_the_restore_waits_for_the_budget_and_for_approval() {
    let mut world = red();
    world.is_direct = true;
    restore(&mut world);
    let found = Reconciliation {
        heads: vec!["a".into()],
        no_budget_until: HOUR,
        ..Reconciliation::default()
    };
    reconcile(&mut world, found);
    world.assert_waits("is not known");
    world.repo_state.now = HOUR;
    let old = world.heal("fix").unwrap();
    world.red("main", "b", "other");
    let new = world.heal("another").unwrap();
    assert_eq!(world.state(&old), OfferState::Awaiting);
    assert_eq!(world.state(&new), OfferState::Approved);
    assert!(world.repo_state.poll.inherited.is_empty());
}

#[test]
fn past_offers_are_shortened_and_still_show_what_was_declined() {
    let (mut world, declined) = with_offer();
    assert!(world.repo_state.heals_in_use().contains(&*declined));
    world.decide(&declined, false).unwrap();
    assert!(!world.repo_state.heals_in_use().contains(&*declined));
    let mut settled = world.repo_state.offers[0].clone();
    settled.state = OfferState::Superseded;
    world.repo_state.offers.extend([settled]);
    world.repo_state.now += MEMORY_SECS + 1;
    world.red("main", "b", "f");
    let RepoState {
        offers, incidents, ..
    } = &world.repo_state;
    assert_eq!((offers.len(), incidents.len()), (2, 1));
    assert!(offers.iter().all(|offer| offer.details.failure.is_empty()));
    let again = world.heal("fix").unwrap();
    assert!(world.repo_state.offer(&again).is_none());
}
