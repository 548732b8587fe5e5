//! Two approvers, retries, and the commands that people type.

use crate::world::{PER_DAY, World};
use healhost_domain::pull_request::Activity;
use healhost_domain::watch::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn person(number: u32) -> Person {
    Person {
        name: format!("user{number}"),
        id: Some(format!("forge.test/id/{number}")),
    }
}

fn with_offer(branch: &str) -> (World, String) {
    let mut world = World::default();
    world.red(branch, "a", "f");
    let id = world.heal("fix").unwrap();
    (world, id)
}

fn retry(world: &mut World, heal: &str, hint: &str) -> Result<(), String> {
    let incident = world.repo_state.incident_of_heal(heal).unwrap().id.clone();
    (world.repo_state).retry(&incident, &person(1), Some(hint), &world.rules, PER_DAY)
}

/// Pull request 1, with its thread.
fn with_red_pull(checks: &[&str]) -> World {
    let mut world = World::default();
    let failure = |check: &&str| Failure {
        check: (*check).into(),
        ..Failure::default()
    };
    let examined = Examined {
        head: world.push("feature", "a"),
        new: checks.iter().map(failure).collect(),
        ..Examined::default()
    };
    world.see(vec![examined], vec![]);
    note_threads(&mut world);
    world
}

fn note_threads(world: &mut World) {
    let survey = Survey {
        heads: world.heads.clone(),
        open_pulls: [(1, None)].into(),
        ..Survey::default()
    };
    world.repo_state.note_threads(&survey, |_| true);
}

/// `healhost retry` on pull request 1, with no digest.
fn bare_retry(world: &mut World) -> Result<(), String> {
    let incident = world.repo_state.incident_meant(1, None)?;
    (world.repo_state).retry(&incident, &person(1), None, &world.rules, PER_DAY)
}

fn running_hint(world: &World) -> Option<String> {
    world.repo_state.running()?.retry.clone()?.hint
}

#[test]
fn two_approvers_are_two_accounts_on_the_forge_and_neither_is_the_author() {
    let (mut world, id) = with_offer("main");
    let quorum = Quorum::Two {
        forge: "forge.test/id/".into(),
        authors: person(9).id.into_iter().collect(),
    };
    let mut approve = |who: &Person| world.repo_state.approve(&id, who, None, &quorum);
    let elsewhere = Person {
        id: Some("login.test/id/1".into()),
        ..person(1)
    };
    let renamed = Person {
        name: "renamed".into(),
        ..person(1)
    };
    approve(&person(1)).unwrap();
    for (who, why) in [
        (person(9), "commit's author"),
        (Person::local("root"), "accounts on its forge"),
        (elsewhere, "accounts on its forge"),
        (renamed, "already"),
    ] {
        assert!(approve(&who).unwrap_err().contains(why), "{who}");
    }
    approve(&person(2)).unwrap();
    assert!(
        approve(&person(3))
            .unwrap_err()
            .contains("already approved")
    );

    let approval = world.repo_state.offer(&id).unwrap().approval().unwrap();
    assert_eq!(approval.ids, ["forge.test/id/1", "forge.test/id/2"]);
    let signed = world.repo_state.events.last().unwrap().change.clone();
    assert_eq!(signed.unwrap().decision, Some(approval));

    world.repo_state.withhold(&id, "new doubts").unwrap();
    (world.repo_state.approve(&id, &person(3), None, &quorum)).unwrap();
    assert_eq!(world.state(&id), OfferState::Awaiting);
}

#[test]
fn a_retry_skips_the_cooldown_withdraws_the_patch_and_counts_as_an_attempt() {
    let (mut world, first) = with_offer("main");
    let hint = format!("look at \x1b[1mcalc\x1b[0m ghp_{}", "Zq7".repeat(12));
    retry(&mut world, &first, &hint).unwrap();
    assert_eq!(world.state(&first), OfferState::Superseded);
    assert!(
        retry(&mut world, &first, "")
            .unwrap_err()
            .contains("on its way")
    );

    let second = world.admit().unwrap();
    assert_eq!(running_hint(&world).unwrap(), "look at calc [redacted]");
    assert_eq!(world.host.heals_today, 2);
    world.propose(&second, "another fix", Default::default());
    let refusal = retry(&mut world, &second, "").unwrap_err();
    assert!(refusal.contains("admission.attempts"), "{refusal}");
    assert_eq!(world.state(&second), OfferState::Awaiting);
}

#[test]
fn a_retry_waits_for_the_days_cap_and_for_a_pause() {
    let (mut world, id) = with_offer("main");
    retry(&mut world, &id, "again").unwrap();
    world.host.heals_today = world.rules.heals_per_day;
    world.assert_waits("heals_per_day");
    (world.host.heals_today, world.host.pause) = (0, Some("paused".into()));
    world.assert_waits("paused");
}

#[test]
fn a_hint_follows_the_failure_to_the_branchs_new_head() {
    for is_seen_first in [true, false] {
        let (mut world, id) = with_offer("main");
        if is_seen_first {
            world.red("main", "b", "f");
        }
        retry(&mut world, &id, "a hint").unwrap();
        world.red("main", "b", "f");
        world.admit().unwrap();
        assert_eq!(world.repo_state.running().unwrap().head.commit, "b");
        assert_eq!(running_hint(&world).unwrap(), "a hint");
    }
}

#[test]
fn what_is_green_approved_or_overlong_is_not_retried() {
    let (mut world, id) = with_offer("main");
    let long = "x".repeat(MAX_HINT_CHARS + 1);
    assert!(retry(&mut world, &id, &long).unwrap_err().contains("4000"));
    world.decide(&id, true).unwrap();
    assert!(
        retry(&mut world, &id, "")
            .unwrap_err()
            .contains("already approved")
    );
    world.green("main", "b");
    assert!(retry(&mut world, &id, "").unwrap_err().contains("passed"));
}

#[test]
fn a_retry_of_a_draft_heals_the_red_commit_again_and_replaces_the_drafts_commit() {
    for (change, is_offered) in [("another fix", true), ("fix", false)] {
        let (mut world, first) = with_offer("main");
        world.repo_state.offer_mut(&first).unwrap().details.base = "a".into();
        world.decide(&first, true).unwrap();
        world.publish(&first);
        let (branch, commit) = (format!("healhost/{first}"), format!("c{first}"));
        retry(&mut world, &first, "shorter").unwrap();
        // The draft's own CI is green, which says nothing of what the reviewer wants.
        world.green(&branch, &commit);

        let second = world.admit().unwrap();
        let head = (world.repo_state).head_to_heal(world.repo_state.running().unwrap());
        assert_eq!((&*head.branch, &*head.commit), ("main", "a"));
        world.propose(&second, change, Default::default());
        world.green(&branch, &commit);
        let offer = world.repo_state.offer(&second);
        assert_eq!(offer.is_some(), is_offered);
        if let Some(offer) = offer {
            assert_eq!(
                (offer.state, offer.parent()),
                (OfferState::Awaiting, &*commit)
            );
            assert_eq!(
                (&offer.follows, &offer.head_branch),
                (&Some(first), &branch)
            );
        }
    }
}

#[test]
fn a_command_is_read_however_it_is_typed_or_pasted() {
    let digest = "ab12".repeat(16);
    let approval = Some(Command::Approve {
        sha256: Some(digest.clone()),
        note: None,
    });
    for text in [
        format!("healhost approve {digest}"),
        format!("\r\n  Healhost\u{a0}APPROVE {}.\r\n", digest.to_uppercase()),
        format!("/healhost approve `{digest}`"),
        format!("@healhost, approve: {digest}"),
        format!("`healhost approve {digest}`"),
        format!("```sh\r\nhealhost approve {digest}\r\n```"),
    ] {
        assert_eq!(Command::parse(&text), approval, "{text}");
    }
    let note = Some("bad idea".to_owned());
    let declined = Command::parse("healhost decline bad idea");
    assert_eq!(declined, Some(Command::Decline { sha256: None, note }));
    for (text, hint) in [
        ("`healhost retry`", None),
        ("healhost retry\n`a`\nb", Some("`a`\nb")),
    ] {
        let hint = hint.map(str::to_owned);
        assert_eq!(
            Command::parse(text),
            Some(Command::Retry { sha256: None, hint })
        );
    }
    for text in [
        "> healhost retry",
        "Do not say healhost retry",
        "healhost approved of this",
        "healhost retrying",
        "healhost\nretry",
    ] {
        assert_eq!(Command::parse(text), None, "{text}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(2),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_text_after_a_verb_changes_the_command_and_none_before_it_leaves_one(
        before in "[>a-z<#*-][\\PC\n]{0,20}", after in "[\\PC\n]{0,80}",
    ) {
        let declined = Command::parse(&format!("healhost decline {after}"));
        prop_assert!(matches!(declined, Some(Command::Decline { .. })), "{:?}", declined);
        prop_assert_eq!(Command::parse(&format!("{before} healhost retry {after}")), None);
    }
}

#[test]
fn with_several_red_checks_one_patch_is_shown_once_and_a_bare_retry_is_for_the_unmended() {
    let mut world = with_red_pull(&["tests", "lint", "stubborn"]);
    world.heal("fix").unwrap();
    let repo_state = &mut world.repo_state;
    // The first check passed when it was run again, and the patch is still needed for the second.
    repo_state.incidents[0].is_resolved = true;
    let comment = repo_state.comment_for(1, &repo_state.poll.threads[&1]);
    let activities: Vec<_> = comment.checks.into_iter().map(|it| it.activity).collect();
    assert!(matches!(
        activities[..],
        [
            Activity::Offered { .. },
            Activity::MendedWith(_),
            Activity::Ended(..)
        ]
    ));
    assert_eq!(
        repo_state.incident_meant(1, None).unwrap(),
        repo_state.incidents[2].id
    );
}

#[test]
fn a_patch_for_a_failure_that_the_branch_has_left_behind_is_not_withdrawn_for_nothing() {
    let (mut world, id) = with_offer("main");
    world.red("main", "b", "another failure");
    assert!(
        retry(&mut world, &id, "")
            .unwrap_err()
            .contains("another way")
    );
    assert_eq!(world.state(&id), OfferState::Awaiting);
}

#[test]
fn a_retry_that_outlives_a_rerun_of_ci_is_still_an_attempt_with_its_hint() {
    let (mut world, id) = with_offer("main");
    retry(&mut world, &id, "a hint").unwrap();
    let running_again = Examined {
        head: world.push("main", "a"),
        ..Examined::default()
    };
    world.see(vec![running_again], vec![]);
    world.red("main", "a", "another failure");
    world.admit().unwrap();
    assert_eq!(
        (running_hint(&world).unwrap(), world.host.heals_today),
        ("a hint".into(), 2)
    );
}

#[test]
fn a_hint_waits_for_a_fixer_that_can_read_it() {
    let (mut world, id) = with_offer("main");
    retry(&mut world, &id, "a hint").unwrap();
    world.host.no_reading_fixer[0] = Some("the agent rests".into());
    world.assert_waits("the agent rests");
}

#[test]
fn a_bare_retry_that_is_sent_twice_leaves_another_checks_patch_alone() {
    let mut world = with_red_pull(&["tests", "stubborn"]);
    let id = world.heal("fix").unwrap();
    (world.repo_state.poll.threads.get_mut(&1).unwrap()).shown = vec![String::new()];
    bare_retry(&mut world).unwrap();
    assert!(bare_retry(&mut world).unwrap_err().contains("on its way"));
    assert_eq!(world.state(&id), OfferState::Awaiting);
}

#[test]
fn a_bare_retry_withdraws_the_patch_that_the_new_heads_failure_waits_behind() {
    let mut world = with_red_pull(&[]);
    world.red("feature", "a", "f");
    let id = world.heal("fix").unwrap();
    world.red("feature", "b", "f");
    note_threads(&mut world);
    (world.repo_state.poll.threads.get_mut(&1).unwrap()).shown = vec![String::new()];
    bare_retry(&mut world).unwrap();
    assert_eq!(world.state(&id), OfferState::Superseded);
}

#[test]
fn bare_retries_reach_each_failure_that_has_no_patch() {
    let mut world = with_red_pull(&["tests", "lint"]);
    while world.fail().is_some() {}
    bare_retry(&mut world).unwrap();
    world.fail().unwrap();
    bare_retry(&mut world).unwrap();
    assert!((world.repo_state.incidents.iter()).all(|it| it.retry.is_some()));
}

#[test]
fn a_bare_retry_on_a_pull_request_revises_the_draft_that_mends_it() {
    let mut world = with_red_pull(&["tests"]);
    world.open("fix").unwrap();
    bare_retry(&mut world).unwrap();
    world.admit().unwrap();
    assert!(world.repo_state.running().unwrap().is_revision());
}

#[test]
fn a_retry_of_an_outage_outlives_a_push_that_fails_alike() {
    let mut world = World::default();
    let fail_on = |world: &mut World, commit| {
        let examined = Examined {
            head: world.push("feature", commit),
            new: vec![Failure {
                environment: Some("the registry was down".into()),
                fingerprint: Some("f".into()),
                ..Failure::default()
            }],
            ..Examined::default()
        };
        world.see(vec![examined], vec![]);
        note_threads(world);
    };
    fail_on(&mut world, "a");
    bare_retry(&mut world).unwrap();
    fail_on(&mut world, "b");
    world.admit().unwrap();
    assert_eq!(world.repo_state.running().unwrap().head.commit, "b");
}

#[test]
fn nothing_is_posted_on_a_pull_request_while_it_is_skipped() {
    let mut world = with_red_pull(&["tests"]);
    world.heads.clear();
    note_threads(&mut world);
    assert!(!world.repo_state.poll.threads[&1].is_welcome());
    world.push("feature", "a");
    note_threads(&mut world);
    assert!(world.repo_state.poll.threads[&1].is_welcome());
}

#[test]
fn a_retry_of_an_alert_spends_one_of_its_sources_heals_a_day() {
    let mut world = World::default();
    let [first, second] = ["f", "g"].map(|fingerprint| {
        world.alert(fingerprint);
        world.fail().unwrap()
    });
    retry(&mut world, &first, "").unwrap();
    for _waiting_and_then_begun in 0..2 {
        let refusal = retry(&mut world, &second, "").unwrap_err();
        assert!(refusal.contains("signals.heals_per_day"), "{refusal}");
        assert!(matches!(world.alert("h"), Placing::Refused(_)));
        world.fail();
    }
}
