//! One offer for a commit on which several checks are red.

use crate::world::World;
use healhost_domain::Outcome;
use healhost_domain::watch::*;

fn see(world: &mut World, commit: &str, red: &[&str], green: &[&str]) {
    let names = |checks: &[&str]| checks.iter().map(|&it| it.to_owned()).collect();
    let failure = |&check: &&str| Failure {
        check: check.into(),
        fingerprint: Some(check.into()),
        ..Failure::default()
    };
    let examined = Examined {
        head: world.push("main", commit),
        red: names(red),
        green: names(green),
        new: red.iter().map(failure).collect(),
        ..Examined::default()
    };
    world.see(vec![examined], vec![]);
}

#[test]
fn one_heal_takes_every_red_check_along_and_its_offer_stands_until_all_are_green() {
    let mut world = World::default();
    see(&mut world, "a", &["lint", "tests"], &[]);
    let offer = world.heal("both").unwrap();
    assert_eq!(world.repo_state.incidents[0].companions.len(), 1);
    world.assert_waits("heal h1 mended it too");

    see(&mut world, "b", &["tests"], &["lint"]);
    world.assert_waits("heal h1 has a fix for this failure");
    assert_eq!(world.state(&offer), OfferState::Awaiting);
    see(&mut world, "c", &[], &["lint", "tests"]);
    assert_eq!(world.state(&offer), OfferState::Superseded);
}

#[test]
fn if_the_first_check_cannot_be_mended_the_next_has_its_own_heal() {
    let mut world = World::default();
    see(&mut world, "a", &["lint", "tests"], &[]);
    world.fail().unwrap();
    world.admit().unwrap();
    let running = world.repo_state.running().unwrap();
    assert_eq!(
        (&*running.failure.check, running.companions.len()),
        ("tests", 0)
    );
}

#[test]
fn a_check_that_fails_late_extends_an_offer_that_waits() {
    let mut world = World::default();
    see(&mut world, "a", &["lint"], &[]);
    let first = world.heal("lint").unwrap();
    see(&mut world, "a", &["lint", "tests"], &[]);
    let second = world.admit().unwrap();
    let late = world.repo_state.running().unwrap();
    assert_eq!(late.extends.as_ref(), Some(&first));
    world.propose(&second, "both", Default::default());
    let states = [first, second].map(|id| world.state(&id));
    assert_eq!(states, [OfferState::Superseded, OfferState::Awaiting]);
}

#[test]
fn a_check_that_fails_after_the_draft_was_opened_gets_no_second_one() {
    let mut world = World::default();
    see(&mut world, "a", &["lint"], &[]);
    world.open("lint").unwrap();
    see(&mut world, "a", &["lint", "tests"], &[]);
    world.assert_waits("heal h1 has a fix for this commit (open)");

    let tests = world.repo_state.incidents[1].failure.clone();
    let examined = Examined {
        head: world.push("healhost/h1", "ch1"),
        red: vec!["tests".into()],
        new: vec![tests],
        ..Examined::default()
    };
    world.see(vec![examined], vec![]);
    let added = world.heal("tests").unwrap();
    assert_eq!(
        world.repo_state.offer(&added).unwrap().follows.as_deref(),
        Some("h1")
    );
}

#[test]
fn only_a_check_that_passed_with_the_patch_counts_as_mended() {
    let mut world = World::default();
    see(&mut world, "a", &["lint", "stubborn", "not run"], &[]);
    world.heal("lint").unwrap();
    let incidents = &world.repo_state.incidents;
    assert!(incidents[0].companions.is_empty());
    let expected = [
        IncidentState::Done(Outcome::Unverified),
        IncidentState::Waiting,
    ];
    assert_eq!([incidents[1].state, incidents[2].state], expected);
}

#[test]
fn an_extension_is_dropped_if_its_offer_was_decided_meanwhile_or_does_more() {
    for (check, decision) in [
        ("lint", Some(true)),
        ("lint", Some(false)),
        ("stubborn", None),
    ] {
        let mut world = World::default();
        see(&mut world, "a", &[check], &[]);
        let first = world.heal("first").unwrap();
        see(&mut world, "a", &[check, "tests"], &[]);
        let second = world.admit().unwrap();
        if let Some(is_approved) = decision {
            world.decide(&first, is_approved).unwrap();
        }
        world.propose(&second, "both", Default::default());
        assert_eq!(world.repo_state.offers.len(), 1);
        assert_ne!(world.state(&first), OfferState::Superseded);
    }
}
