//! Incidents that a dispatch or an alert asks for.

use crate::world::{HOUR, PER_DAY, World};
use healhost_domain::intake::Class;
use healhost_domain::pull_request::{OWN_MEASURE, PullRequestDetails};
use healhost_domain::watch::*;
use proptest::prelude::*;

impl World {
    fn report(&mut self, class: Class, source: &str, fingerprint: &str) -> Placing {
        if self.heads.is_empty() {
            self.push("main", "m0");
        }
        let failure = Failure {
            check: if source == "own" {
                fingerprint
            } else {
                "tests"
            }
            .into(),
            fingerprint: Some(fingerprint.into()),
            reported: Some(Reported {
                class,
                source: source.into(),
                fingerprint: fingerprint.into(),
                is_unpolled: source == "unpolled",
                command: (source == "own").then(Default::default),
                ..Reported::default()
            }),
            ..Failure::default()
        };
        (self.repo_state).escalate(&self.heads[0], failure, &self.rules, PER_DAY)
    }

    pub fn alert(&mut self, fingerprint: &str) -> Placing {
        self.report(Class::Application, "webhook:a", fingerprint)
    }

    fn heal_with_test(&mut self, change: &str) -> Option<String> {
        let details = PullRequestDetails {
            doubts: vec![OWN_MEASURE.into()],
            is_self_measured: true,
            ..PullRequestDetails::default()
        };
        self.heal_with(change, details)
    }
}

fn is_refused(placing: &Placing, words: &str) -> bool {
    matches!(placing, Placing::Refused(why) if why.contains(words))
}

#[test]
fn an_alert_follows_the_default_branch_and_green_ci_settles_nothing() {
    let mut world = World::default();
    let first = world.alert("f");
    world.green("main", "m1");
    assert_eq!(world.alert("f"), first);
    assert_eq!(world.repo_state.incidents[0].head.commit, "m1");
    let id = world.heal_with_test("x").unwrap();
    world.green("main", "m1");
    assert_eq!(
        (world.state(&id), world.alert("f")),
        (OfferState::Awaiting, first)
    );
}

#[test]
fn an_alert_hides_no_red_check_and_waits_until_that_is_green() {
    let mut world = World::default();
    world.alert("f");
    world.red("main", "m0", "g");
    world.fail().unwrap();
    assert_eq!(
        world.repo_state.incidents[1].state,
        IncidentState::Done(healhost_domain::Outcome::NoFix)
    );
    assert_eq!(world.admit(), None);
    assert!(
        world.repo_state.incidents[0]
            .reason
            .contains("its check is red")
    );
    world.green("main", "m1");
    assert!(world.admit().is_some());
}

#[test]
fn a_repeated_alert_has_a_cooldown_and_attempts_and_a_source_has_its_heals_a_day() {
    let mut world = World::default();
    for _ in 0..2 {
        assert!(matches!(world.alert("f"), Placing::Incident(_)));
        assert!(world.fail().is_some());
        world.repo_state.now += 6 * HOUR - 1;
        assert!(!matches!(world.alert("f"), Placing::Incident(_)));
        world.repo_state.now += 1;
    }
    assert!(is_refused(&world.alert("f"), "admission.attempts"));
    assert!(matches!(world.alert("g"), Placing::Incident(_)));
    assert!(is_refused(&world.alert("h"), "signals.heals_per_day"));
    assert!(matches!(
        world.report(Class::Demo, "dispatch", "i"),
        Placing::Incident(_)
    ));
}

#[test]
fn a_failure_that_outlives_its_merge_is_healed_again_only_after_a_cooldown() {
    let mut world = World::default();
    world.rules.attempts = 1;
    world.alert("f");
    let id = world.open("x").unwrap();
    world.repo_state.now += 48 * HOUR;
    world.meet(&id, &format!("c{id}"), Fate::Merged(None));
    assert!(matches!(world.alert("f"), Placing::Cooling(_, 21_600)));
    world.repo_state.now += 6 * HOUR;
    world.alert("f");
    assert!(world.admit().is_some());
}

#[test]
fn no_patch_for_an_alert_or_for_its_pull_request_is_published_unasked() {
    let mut world = World::default();
    world.is_direct = true;
    world.alert("f");
    let id = world.heal("x").unwrap();
    assert_eq!(world.state(&id), OfferState::Awaiting);
    world.decide(&id, true).unwrap();
    world.publish(&id);
    world.red(&format!("healhost/{id}"), &format!("c{id}"), "g");
    let later = world.heal("y").unwrap();
    assert_eq!(world.state(&later), OfferState::Awaiting);
}

#[test]
fn alerts_keep_no_red_check_waiting() {
    let mut world = World::default();
    (world.rules.breaker_failures, world.rules.waiting_approvals) = (1, 1);
    world.alert("f");
    world.fail().unwrap();
    world.alert("g");
    world.heal_with_test("x").unwrap();
    world.alert("h");
    world.assert_waits("await approval");
    world.red("topic", "t", "i");
    assert!(world.fail().is_some());

    let mut world = World::default();
    world.alert("f");
    world.red("topic", "t", "i");
    world.admit().unwrap();
    assert_eq!(world.repo_state.running().unwrap().head.branch, "topic");
}

#[test]
fn a_stale_or_forgotten_alert_lapses() {
    let mut world = World::default();
    world.alert("f");
    world.repo_state.now += 47 * HOUR;
    world.alert("g");
    world.alert("h");
    world.repo_state.now += HOUR;
    world.see(vec![], vec![]);
    let second = world.repo_state.incidents[1].id.clone();
    world.repo_state.lapse(&second, String::new());
    let states: Vec<_> = world
        .repo_state
        .incidents
        .iter()
        .map(|incident| incident.state)
        .collect();
    assert_eq!(
        states,
        [
            IncidentState::Lapsed,
            IncidentState::Lapsed,
            IncidentState::Waiting
        ]
    );
}

#[test]
fn a_dispatch_and_the_poll_share_an_incident_which_only_a_green_run_ends() {
    let mut world = World::default();
    let first = world.report(Class::Ci, "dispatch", "f");
    let pending = Examined {
        head: world.heads[0].clone(),
        ..Examined::default()
    };
    world.see(vec![pending], vec![]);
    assert_eq!(world.repo_state.incidents[0].state, IncidentState::Waiting);
    world.red("main", "m0", "f");
    assert_eq!(
        (
            world.report(Class::Ci, "dispatch", "f"),
            world.repo_state.incidents.len()
        ),
        (first, 1)
    );
    assert_eq!(world.repo_state.incidents[0].failure.reported, None);
    world.green("main", "m0");
    assert_eq!(world.repo_state.incidents[0].state, IncidentState::Lapsed);
}

#[test]
fn a_senders_own_commands_are_capped_need_approval_and_leave_half_the_days_heals() {
    let mut world = World::default();
    world.is_direct = true;
    let placed = ["a", "b", "c", "d"].map(|command| world.report(Class::Ci, "own", command));
    assert!(is_refused(&placed[3], "signals.heals_per_day"));
    let id = world.heal("x").unwrap();
    assert_eq!(world.state(&id), OfferState::Awaiting);
    world.host.heals_today = 5;
    world.assert_waits("kept for red checks");
    world.red("main", "m0", "f");
    assert!(world.admit().is_some());
}

#[test]
fn a_check_that_is_not_polled_gets_its_attempts_back_by_a_merge_or_a_quiet_day() {
    let mut world = World::default();
    (world.rules.attempts, world.rules.cooldown) = (1, 0);
    let fail_on = |world: &mut World, commit| {
        world.push("main", commit);
        world.see(vec![], vec![]);
        world.report(Class::Ci, "unpolled", "f");
    };
    fail_on(&mut world, "m0");
    let id = world.open("x").unwrap();
    world.meet(&id, &format!("c{id}"), Fate::Merged(None));
    fail_on(&mut world, "m1");
    world.fail().unwrap();
    fail_on(&mut world, "m2");
    world.assert_waits("attempts");
    world.repo_state.now += 25 * HOUR;
    fail_on(&mut world, "m3");
    assert!(world.admit().is_some());
}

#[test]
fn a_heal_that_met_a_red_base_costs_an_alert_no_attempt() {
    let mut world = World::default();
    world.alert("f");
    world.admit().unwrap();
    let skipped = World::ending(healhost_domain::Outcome::Skipped);
    world.repo_state.conclude(skipped, &world.rules);
    assert!(matches!(world.alert("f"), Placing::Cooling(..)));
    (world.repo_state.now, world.rules.attempts) = (6 * HOUR, 1);
    world.alert("f");
    assert!(world.admit().is_some());
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(200)
    })]

    #[test]
    fn no_storm_of_alerts_passes_a_cap_or_is_published(steps in prop::collection::vec((0..5_u8, 0..6_u8), 0..80)) {
        let mut world = World::default();
        world.is_direct = true;
        for (turn, (step, number)) in steps.into_iter().enumerate() {
            match step {
                0 | 1 => drop(world.alert(&number.to_string())),
                2 => world.repo_state.now += i64::from(number) * 2 * HOUR,
                3 if number < 3 => drop(world.fail()),
                3 => drop(world.heal_with_test(&turn.to_string())),
                _ => world.green("main", &format!("m{turn}")),
            }
            let (incidents, now) = (&world.repo_state.incidents, world.repo_state.now);
            let today = incidents.iter().filter(|incident| incident.seen_at > now - 24 * HOUR);
            prop_assert!(today.count() <= PER_DAY as usize);
            for incident in incidents {
                let same = || incidents.iter().filter(|other| other.key == incident.key);
                prop_assert!(same().filter(|other| other.is_open()).count() <= 1);
                prop_assert!(same().map(|other| other.starts.len()).sum::<usize>() <= 2);
            }
            prop_assert_eq!(world.repo_state.unpublished().count(), 0);
        }
    }
}
