use crate::world::World;
use healhost_domain::pull_request::PullRequestDetails;
use healhost_domain::watch::{Fate, OfferState};

fn hasty() -> World {
    let mut world = World::default();
    world.rules.cooldown = 0;
    world.red("main", "a", "x");
    world
}

fn doubted() -> PullRequestDetails {
    PullRequestDetails {
        doubts: vec!["a suppression".into()],
        ..PullRequestDetails::default()
    }
}

#[test]
fn promise_8_only_a_verified_patch_without_doubts_goes_out_unapproved() {
    let unverified = PullRequestDetails {
        unverified: Some("still red".into()),
        ..PullRequestDetails::default()
    };
    for (is_direct, details, state) in [
        (false, PullRequestDetails::default(), OfferState::Awaiting),
        (true, doubted(), OfferState::Awaiting),
        (true, unverified, OfferState::Awaiting),
        (true, PullRequestDetails::default(), OfferState::Approved),
    ] {
        let mut world = hasty();
        world.is_direct = is_direct;
        let id = world.heal_with("fix", details).unwrap();
        assert_eq!(world.state(&id), state);
        let pushes = world.repo_state.commit_to(&id, Default::default()).is_ok();
        assert_eq!(pushes, state == OfferState::Approved);
    }
}

#[test]
fn a_fix_that_was_declined_or_closed_is_never_offered_again() {
    for is_closed in [false, true] {
        let mut world = hasty();
        if is_closed {
            let id = world.open("fix").unwrap();
            world.meet(&id, "ch1", Fate::Closed);
        } else {
            let id = world.heal("fix").unwrap();
            world.decide(&id, false).unwrap();
            assert!(world.decide(&id, true).is_err());
        }
        world.red("main", "b", "y");
        let again = world.heal("fix").unwrap();
        assert!(world.repo_state.offer(&again).is_none());
    }
}

#[test]
fn a_green_branch_supersedes_what_is_not_yet_pushed() {
    let mut world = hasty();
    let open = world.open("one").unwrap();
    world.red("main", "b", "y");
    let waiting = world.heal("two").unwrap();
    world.green("main", "c");
    let states = [world.state(&open), world.state(&waiting)];
    assert_eq!(states, [OfferState::Open, OfferState::Superseded]);
}

#[test]
fn a_commit_on_its_way_cannot_be_declined_or_superseded() {
    let mut world = hasty();
    let id = world.heal("fix").unwrap();
    world.decide(&id, true).unwrap();
    world.repo_state.commit_to(&id, Default::default()).unwrap();
    world.green("main", "b");
    assert!(world.decide(&id, false).is_err());
    assert_eq!(world.state(&id), OfferState::Approved);
}

#[test]
fn a_conflict_reopens_the_failure_with_no_cooldown() {
    let mut world = World::default();
    world.red("main", "a", "x");
    let id = world.heal("fix").unwrap();
    world.red("main", "b", "x");
    world.decide(&id, true).unwrap();
    world
        .repo_state
        .advance(&id, OfferState::Conflict, "")
        .unwrap();
    world.heal("other").unwrap();
}

#[test]
fn new_doubts_on_a_moved_base_need_a_new_approval() {
    let mut world = hasty();
    let id = world.heal("fix").unwrap();
    world.decide(&id, true).unwrap();
    world
        .repo_state
        .carry(&id, PullRequestDetails::default(), "f".into())
        .unwrap();
    assert_eq!(world.state(&id), OfferState::Approved);
    world.repo_state.carry(&id, doubted(), "f".into()).unwrap();
    assert_eq!(world.state(&id), OfferState::Awaiting);

    for (doubt, state) in [
        ("a suppression2", OfferState::Approved),
        ("a deleted test", OfferState::Awaiting),
    ] {
        drop(world.decide(&id, true));
        let details = PullRequestDetails {
            doubts: vec![doubt.into()],
            ..PullRequestDetails::default()
        };
        world.repo_state.carry(&id, details, "f".into()).unwrap();
        assert_eq!(world.state(&id), state);
    }
    assert_eq!(world.repo_state.offer(&id).unwrap().decided_by, None);
}

#[test]
fn a_red_heal_branch_gets_one_more_attempt_whatever_its_failure_and_its_base_do() {
    let mut world = World::default();
    world.red("main", "a", "x");
    let first = world.open("one").unwrap();
    world.red("healhost/h1", "ch1", "x");
    let second = world.open("two").unwrap();
    assert_eq!(
        world.repo_state.offer(&second).unwrap().head_branch,
        "healhost/h1"
    );
    assert_eq!(world.repo_state.commits_of(&first).count(), 2);
    world.green("main", "b");
    world.red("healhost/h1", "ch2", "z");
    world.assert_waits("2 attempts");
}

#[test]
fn promise_8_nothing_is_added_to_a_branch_that_a_person_pushed_to() {
    let mut world = hasty();
    world.rules.attempts = 9;
    let first = world.open("one").unwrap();
    world.red("healhost/h1", "ch1", "x");
    let second = world.heal("two").unwrap();
    world.meet(&first, "theirs", Fate::Open);
    assert_eq!(world.state(&second), OfferState::Superseded);
    world.red("healhost/h1", "theirs", "x");
    assert_eq!(world.admit(), None);
}

#[test]
fn a_change_that_is_on_offer_is_not_offered_again_under_another_fingerprint() {
    let mut world = hasty();
    world.open("fix").unwrap();
    world.red("main", "b", "y");
    let again = world.heal("fix").unwrap();
    assert!(world.repo_state.offer(&again).is_none());
    world.red("topic", "t", "z");
    let elsewhere = world.heal("fix").unwrap();
    assert_eq!(world.state(&elsewhere), OfferState::Awaiting);
}

#[test]
fn a_patch_for_a_pull_request_that_has_ended_is_superseded() {
    let mut world = World::default();
    world.red("topic", "t", "x");
    let id = world.heal("fix").unwrap();
    world.red("topic", "u", "x");
    assert_eq!(world.state(&id), OfferState::Awaiting);
    world.heads.clear();
    world.green("main", "a");
    assert_eq!(world.state(&id), OfferState::Superseded);
}

#[test]
fn a_slow_survey_changes_nothing_that_was_found_after_it_began() {
    let mut world = hasty();
    world.red("topic", "t", "y");
    let ids = ["one", "two"].map(|change| world.heal(change).unwrap());
    world.red("other", "o", "z");
    world.heads.clear();
    world.lag = 1;
    world.green("main", "earlier");
    assert_eq!(ids.map(|id| world.state(&id)), [OfferState::Awaiting; 2]);
    world.fail().unwrap();
}

/// An offer for a new failure, which the forge refuses after its commit is stored.
fn refused(world: &mut World, name: &str) -> String {
    world.red("main", name, name);
    let id = world.heal(name).unwrap();
    world.decide(&id, true).unwrap();
    world.repo_state.commit_to(&id, Default::default()).unwrap();
    world.repo_state.stall(&id, "no drafts", Some(1)).unwrap();
    id
}

#[test]
fn offers_that_failed_and_are_approved_again_stay_within_the_open_pull_requests() {
    let mut world = World::default();
    world.rules.open_pulls = 1;
    let ids = ["a", "b"].map(|name| refused(&mut world, name));
    for id in &ids {
        world.decide(id, true).unwrap();
    }
    ids.iter().for_each(|id| world.publish(id));
    let states = ids.map(|id| world.state(&id));
    assert_eq!(states, [OfferState::Open, OfferState::Approved]);
}

#[test]
fn an_offer_that_failed_counts_as_waiting_for_approval() {
    let mut world = World::default();
    world.rules.waiting_approvals = 1;
    refused(&mut world, "a");
    world.red("main", "b", "y");
    world.assert_waits("waiting_approvals");
}

#[test]
fn a_pause_holds_an_approved_offer_and_a_late_fault_leaves_a_refusal_as_it_is() {
    let mut world = hasty();
    let id = world.heal("fix").unwrap();
    world.decide(&id, true).unwrap();
    world.host.pause = Some("paused".into());
    world.publish(&id);
    world.decide(&id, false).unwrap();
    world.repo_state.stall(&id, "a fault", Some(3)).unwrap();
    assert!(
        world
            .repo_state
            .offer(&id)
            .unwrap()
            .reason
            .contains("by root")
    );
}

#[test]
fn promise_8_a_direct_patch_is_superseded_if_a_person_pushes_or_closes_during_its_heal() {
    for (head, fate) in [("theirs", Fate::Open), ("ch1", Fate::Closed)] {
        let mut world = hasty();
        let first = world.open("one").unwrap();
        world.red("healhost/h1", "ch1", "x");
        let second = world.admit().unwrap();
        world.meet(&first, head, fate);
        world.is_direct = true;
        world.propose(&second, "two", PullRequestDetails::default());
        assert_eq!(world.state(&second), OfferState::Superseded);
    }
}

#[test]
fn a_commit_on_its_way_outlasts_the_pull_request_that_it_mends_and_two_faults() {
    let mut world = World::default();
    world.red("topic", "t", "x");
    let id = world.heal("fix").unwrap();
    world.decide(&id, true).unwrap();
    world.repo_state.commit_to(&id, Default::default()).unwrap();
    world.heads.clear();
    world.green("main", "a");
    for state in [
        OfferState::Approved,
        OfferState::Approved,
        OfferState::Failed,
    ] {
        world.repo_state.stall(&id, "a fault", Some(3)).unwrap();
        assert_eq!(world.state(&id), state);
    }
}

#[test]
fn one_fix_for_two_checks_is_offered_once() {
    let mut world = hasty();
    world.heal("fix").unwrap();
    world.repo_state.incidents[0].failure.check = "lint".into();
    world.red("main", "b", "y");
    world.heal("fix").unwrap();
    assert_eq!(world.repo_state.offers.len(), 1);
}
