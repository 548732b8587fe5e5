use crate::world::World;
use healhost_core::pull_request::Story;
use healhost_core::watch::{Fate, OfferState};

fn hasty() -> World {
    let mut world = World::default();
    world.rules.cooldown = 0;
    world.red("main", "a", "x");
    world
}

fn doubted() -> Story {
    Story {
        doubts: vec!["a suppression".into()],
        ..Story::default()
    }
}

#[test]
fn promise_8_only_a_verified_patch_without_doubts_goes_out_unapproved() {
    let unverified = Story {
        unverified: Some("still red".into()),
        ..Story::default()
    };
    for (is_direct, story, state) in [
        (false, Story::default(), OfferState::Awaiting),
        (true, doubted(), OfferState::Awaiting),
        (true, unverified, OfferState::Awaiting),
        (true, Story::default(), OfferState::Approved),
    ] {
        let mut world = hasty();
        world.is_direct = is_direct;
        let id = world.heal_with("fix", story).unwrap();
        assert_eq!(world.state(&id), state);
        let pushes = world.docket.commit_to(&id, Default::default()).is_ok();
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
            world.docket.decide(&id, false, "root", None).unwrap();
            assert!(world.docket.decide(&id, true, "root", None).is_err());
        }
        world.red("main", "b", "y");
        let again = world.heal("fix").unwrap();
        assert!(world.docket.offer(&again).is_none());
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
    world.docket.decide(&id, true, "root", None).unwrap();
    world.docket.commit_to(&id, Default::default()).unwrap();
    world.green("main", "b");
    assert!(world.docket.decide(&id, false, "root", None).is_err());
    assert_eq!(world.state(&id), OfferState::Approved);
}

#[test]
fn a_conflict_reopens_the_failure_with_no_cooldown() {
    let mut world = World::default();
    world.red("main", "a", "x");
    let id = world.heal("fix").unwrap();
    world.red("main", "b", "x");
    world.docket.decide(&id, true, "root", None).unwrap();
    world.docket.advance(&id, OfferState::Conflict, "").unwrap();
    world.heal("other").unwrap();
}

#[test]
fn new_doubts_on_a_moved_base_need_a_new_approval() {
    let mut world = hasty();
    let id = world.heal("fix").unwrap();
    world.docket.decide(&id, true, "root", None).unwrap();
    world
        .docket
        .carry(&id, Story::default(), "f".into())
        .unwrap();
    assert_eq!(world.state(&id), OfferState::Approved);
    world.docket.carry(&id, doubted(), "f".into()).unwrap();
    assert_eq!(world.state(&id), OfferState::Awaiting);
}

#[test]
fn a_red_heal_branch_gets_one_more_attempt_whatever_its_failure_and_its_base_do() {
    let mut world = World::default();
    world.red("main", "a", "x");
    let first = world.open("one").unwrap();
    world.red("healhost/h1", "ch1", "x");
    let second = world.open("two").unwrap();
    assert_eq!(
        world.docket.offer(&second).unwrap().head_branch,
        "healhost/h1"
    );
    assert_eq!(world.docket.commits_of(&first).count(), 2);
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
