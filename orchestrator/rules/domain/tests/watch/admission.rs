use crate::world::{HOUR, World};
use healhost_domain::Outcome;
use healhost_domain::watch::{Ending, Examined, Failure, IncidentState};

#[test]
fn a_head_is_healed_once() {
    let mut world = World::default();
    world.rules.cooldown = 0;
    world.red("main", "a", "x");
    world.fail().unwrap();
    world.red("main", "a", "y");
    assert_eq!(world.admit(), None);
}

#[test]
fn a_failure_gets_two_attempts_six_hours_apart_until_its_branch_is_green() {
    let mut world = World::default();
    world.rules.breaker_failures = 9;
    world.red("main", "a", "x");
    world.fail().unwrap();
    world.red("main", "b", "x");
    world.repo_state.now += 6 * HOUR - 1;
    world.assert_waits("admission.cooldown");
    world.repo_state.now += 1;
    world.fail().unwrap();
    world.repo_state.now += 7 * HOUR;
    world.red("main", "c", "x");
    world.assert_waits("2 attempts");
    world.green("main", "d");
    world.red("main", "e", "x");
    world.fail().unwrap();
}

#[test]
fn a_reason_is_recorded_once_however_often_it_holds() {
    let mut world = World::default();
    world.host.pause = Some("paused by root".into());
    for _ in 0..5 {
        world.red("main", "a", "x");
        world.assert_waits("paused");
    }
    let kinds: Vec<_> = world
        .repo_state
        .events
        .iter()
        .map(|event| event.kind)
        .collect();
    assert_eq!(kinds, ["incident", "skip"]);
}

#[test]
fn one_failure_on_three_commits_gives_one_offer() {
    let mut world = World::default();
    world.rules.cooldown = 0;
    world.red("main", "a", "x");
    world.open("fix").unwrap();
    for commit in ["b", "c"] {
        world.red("main", commit, "x");
        world.assert_waits("has a fix for this failure");
    }
}

#[test]
fn an_open_pull_request_does_not_hold_back_a_later_commits_failure_with_no_log() {
    let mut world = World::default();
    world.rules.cooldown = 0;
    world.red("main", "a", "");
    world.open("fix").unwrap();
    world.red("main", "b", "");
    assert!(world.admit().is_some());
}

#[test]
fn a_failure_that_the_base_shares_is_healed_there_and_another_on_its_own_branch() {
    let mut world = World::default();
    world.rules.cooldown = 0;
    world.red("topic", "t", "x");
    world.red("main", "a", "x");
    world.fail().unwrap();
    assert_eq!(
        world.repo_state.incidents[1].state,
        IncidentState::Done(Outcome::NoFix)
    );
    world.red("other", "o", "x");
    world.assert_waits("main has the same failure");
    world.red("third", "p", "y");
    world.fail().unwrap();
}

#[test]
fn the_label_opts_a_pull_request_out_for_as_long_as_it_is_there() {
    let mut world = World::default();
    world.red("topic", "t", "x");
    world.heads[0].is_opted_out = true;
    world.see(vec![], vec![]);
    world.assert_waits("no-heal");
    world.heads[0].is_opted_out = false;
    world.see(vec![], vec![]);
    world.fail().unwrap();
}

#[test]
fn an_incident_lapses_when_its_head_moves_or_its_run_passes() {
    let mut world = World::default();
    world.red("main", "a", "x");
    world.push("main", "b");
    world.see(vec![], vec![]);
    world.assert_waits("no longer the head");
    world.red("main", "b", "x");
    world.green("main", "b");
    world.assert_waits("no longer has it as failed");
    world.red("main", "a", "x");
    world.fail().unwrap();
}

#[test]
fn three_failed_heals_open_the_breaker_until_its_rest_or_a_resume() {
    let mut world = World::default();
    for failure in ["a", "b", "c"] {
        world.red("main", failure, failure);
        world.fail().unwrap();
    }
    assert_eq!(world.repo_state.poll.notices[0].event, "breaker-open");
    world.red("main", "d", "d");
    world.assert_waits("breaker");
    world.repo_state.now += 24 * HOUR;
    world.fail().unwrap();
    world.red("main", "e", "e");
    world.assert_waits("breaker");
    world.repo_state.resume();
    world.fail().unwrap();
}

#[test]
fn each_cap_holds() {
    type Lower = fn(&mut World);
    let caps: [(Lower, bool, &str); 3] = [
        (
            |world| world.rules.heals_per_day = 1,
            false,
            "heals_per_day",
        ),
        (
            |world| world.rules.waiting_approvals = 1,
            false,
            "waiting_approvals",
        ),
        (|world| world.rules.open_pulls = 1, true, "open_pulls"),
    ];
    for (lower, is_published, key) in caps {
        let mut world = World::default();
        lower(&mut world);
        world.red("one", "a", "x");
        if is_published {
            world.open("1")
        } else {
            world.heal("1")
        }
        .unwrap();
        world.red("two", "b", "y");
        world.assert_waits(key);
    }
}

#[test]
fn a_crash_is_taken_up_again_only_if_that_costs_nothing_and_only_twice() {
    let crash = |world: &mut World, tokens, is_resumable| {
        let id = world.admit().unwrap();
        let ending = Ending {
            tokens,
            is_resumable,
            ..World::ending(Outcome::Error)
        };
        world.repo_state.conclude(ending, &world.rules);
        id
    };
    let mut world = World::default();
    world.red("main", "a", "x");
    let with_patch = crash(&mut world, 9, true);
    crash(&mut world, 0, false);
    assert_eq!(world.repo_state.incidents[0].resume, Some(with_patch));
    crash(&mut world, 0, false);
    assert_eq!((world.admit(), world.host.heals_today), (None, 1));

    world.red("main", "b", "y");
    crash(&mut world, 9, false);
    assert_eq!(world.admit(), None);
    let id = world.repo_state.incidents[1].id.clone();
    world.repo_state.reset(&id, "root").unwrap();
    world.fail().unwrap();
    assert!(world.repo_state.reset(&id, "root").is_err());
}

#[test]
fn an_attempt_stops_counting_after_30_days_even_if_its_patch_is_remembered() {
    let mut world = World::default();
    world.rules.attempts = 1;
    world.red("topic", "t", "x");
    let id = world.heal("fix").unwrap();
    world.decide(&id, false).unwrap();
    world.repo_state.now += 30 * 24 * HOUR - 1;
    world.red("main", "a", "x");
    world.assert_waits("admission.attempts");
    world.repo_state.now += 1;
    world.fail().unwrap();
}

#[test]
fn a_base_that_failed_through_its_environment_holds_up_no_pull_request() {
    let mut world = World::default();
    let examined = Examined {
        head: world.push("main", "a"),
        red: vec!["tests".into()],
        new: vec![Failure {
            check: "tests".into(),
            environment: Some("the disk was full".into()),
            job_ids: vec![1],
            ..Failure::default()
        }],
        ..Examined::default()
    };
    world.see(vec![examined], vec![]);
    assert_eq!(world.admit(), None);
    world.red("topic", "t", "x");
    world.fail().unwrap();

    // Nor does it hide what another run of that commit finds.
    let same = world.repo_state.incidents[0].failure.clone();
    assert!(world.repo_state.knows("a", &same));
    world.red("main", "a", "y");
    world.fail().unwrap();
}

#[test]
fn a_reset_starts_afresh_without_the_kept_patch() {
    let mut world = World::default();
    world.red("main", "a", "x");
    while world.admit().is_some() {
        let ending = Ending {
            is_resumable: true,
            ..World::ending(Outcome::Error)
        };
        world.repo_state.conclude(ending, &world.rules);
        assert!(world.repo_state.incidents[0].starts.len() <= 3);
    }
    let id = world.repo_state.incidents[0].id.clone();
    world.repo_state.reset(&id, "root").unwrap();
    assert_eq!(world.repo_state.incidents[0].resume, None);
}

#[test]
fn an_incident_waits_while_no_fixer_may_work_on_its_kind_of_branch() {
    let mut world = World::default();
    world.host.no_fixer = [None, Some("only revert".into())];
    world.red("topic", "t", "x");
    world.assert_waits("only revert");
    world.red("main", "a", "y");
    world.fail().unwrap();
}

#[test]
fn a_branch_goes_before_an_older_pull_request_and_holds_up_none_once_it_is_green() {
    let mut world = World::default();
    world.rules.cooldown = 0;
    world.red("topic", "t", "y");
    world.red("main", "a", "x");
    world.fail().unwrap();
    assert_eq!(world.repo_state.incidents[0].state, IncidentState::Waiting);
    world.fail().unwrap();
    world.green("main", "b");
    world.red("other", "o", "x");
    world.fail().unwrap();
}

#[test]
fn a_head_whose_heal_was_free_and_failed_is_not_healed_again_even_after_a_month() {
    let mut world = World::default();
    world.red("main", "a", "x");
    world.admit().unwrap();
    let ending = Ending {
        tokens: 0,
        ..World::ending(Outcome::NoFix)
    };
    world.repo_state.conclude(ending, &world.rules);
    for _ in 0..3 {
        assert_eq!(world.admit(), None);
        world.repo_state.now += 31 * 24 * HOUR;
        world.red("main", "a", "x");
    }
}

#[test]
fn a_heal_that_works_starts_the_breakers_count_again() {
    let mut world = World::default();
    for name in ["a", "b", "c", "d", "e"] {
        world.red("main", name, name);
        match name {
            "c" => world.heal("fix"),
            _ => world.fail(),
        }
        .unwrap();
    }
    assert_eq!(world.repo_state.poll.failures, 2);
}

#[test]
fn failures_without_logs_on_two_branches_are_not_the_same() {
    let mut world = World::default();
    for (branch, commit) in [("main", "a"), ("topic", "t")] {
        let examined = Examined {
            head: world.push(branch, commit),
            red: vec!["tests".into()],
            new: vec![Failure {
                check: "tests".into(),
                ..Failure::default()
            }],
            ..Examined::default()
        };
        world.see(vec![examined], vec![]);
        world.fail().unwrap();
    }
}
