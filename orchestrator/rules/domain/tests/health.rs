//! Cooldowns and breakers.

use healhost_domain::health::{ChainRules, FixerOutcome, Health, Rest};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn after(outcomes: &[(i64, FixerOutcome)]) -> Health {
    let step = |health: Health, (now, outcome): &(i64, FixerOutcome)| {
        health.after(*outcome, *now, &ChainRules::default())
    };
    outcomes.iter().fold(Health::default(), step)
}

#[test]
fn a_rate_limit_rests_a_fixer_for_as_long_as_is_asked_within_bounds() {
    for (asked, until) in [
        (None, 910),
        (Some(5), 910),
        (Some(990), 1000),
        (Some(u64::MAX), 86410),
    ] {
        let health = after(&[(
            10,
            FixerOutcome::RateLimited {
                retry_after_secs: asked,
            },
        )]);
        assert_eq!(health.rest(until - 1), Some((Rest::Cooldown, until)));
        assert_eq!((health.rest(until), health.failures), (None, 0));
    }
}

#[test]
fn one_breakdown_after_a_rest_opens_the_breaker_again() {
    let down = [1, 2, 3, 5000].map(|now| (now, FixerOutcome::BrokeDown));
    assert_eq!(after(&down[..2]).rest(3), None);
    assert_eq!(after(&down[..3]).rest(4), Some((Rest::Breaker, 1803)));
    assert_eq!(after(&down[..3]).rest(1803), None);
    assert_eq!(after(&down).rest(5001), Some((Rest::Breaker, 6800)));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1024,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_breaker_is_open_just_when_three_breakdowns_follow_the_last_success(
        outcomes in prop::collection::vec(prop_oneof![
            1 => Just(FixerOutcome::Worked),
            1 => Just(FixerOutcome::Unknown),
            1 => Just(FixerOutcome::RateLimited { retry_after_secs: None }),
            3 => Just(FixerOutcome::BrokeDown),
        ], 0..12),
    ) {
        let health = after(&(1..).zip(outcomes.iter().copied()).collect::<Vec<_>>());
        let since = outcomes.rsplit(|outcome| *outcome == FixerOutcome::Worked).next().unwrap();
        let breakdowns = since.iter().filter(|outcome| **outcome == FixerOutcome::BrokeDown).count();
        let was_limited = since.iter().any(|outcome| matches!(outcome, FixerOutcome::RateLimited { .. }));
        let expected = match (breakdowns >= 3, was_limited) {
            (true, _) => Some(Rest::Breaker),
            (false, true) => Some(Rest::Cooldown),
            (false, false) => None,
        };
        prop_assert_eq!(health.rest(20).map(|(rest, _)| rest), expected);
        prop_assert_eq!(health.rest(20 + 1800), None);
    }
}
