use crate::world::{HOUR, PER_DAY, World};
use healhost_domain::watch::{Fate, Offer, OfferState, Person};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use std::collections::BTreeSet;

fn act(world: &mut World, step: usize, (kind, a, b): (u8, usize, usize)) {
    let (branch, commit) = (["main", "one", "two"][a % 3], format!("s{step}"));
    let offers = &world.repo_state.offers;
    let offer = offers.get(b % offers.len().max(1)).cloned();
    match (kind, offer) {
        (0..=2, _) => world.red(branch, &commit, &format!("f{}", b % 5)),
        (3, _) => world.green(branch, &commit),
        (4, _) => drop(world.fail()),
        (5 | 6, _) => drop(world.heal(&format!("fix{}", b % 7))),
        (7, _) => world.repo_state.now += 4 * HOUR,
        (8 | 9, Some(offer)) => {
            drop(world.decide(&offer.id, a > 0));
            if world.state(&offer.id) == OfferState::Approved {
                world.publish(&offer.id);
            }
        }
        (10, Some(offer)) if offer.state == OfferState::Open => {
            let ours = format!("c{}", offer.id);
            match a % 3 {
                0 => world.red(&offer.head_branch, &ours, "f0"),
                1 => world.meet(&offer.id, &ours, Fate::Closed),
                _ => world.meet(&offer.id, &ours, Fate::Merged(None)),
            }
        }
        (11, _) => {
            let incidents = &world.repo_state.incidents;
            let id = incidents
                .get(b % incidents.len().max(1))
                .map(|it| it.id.clone());
            let (before, who) = (world.repo_state.clone(), Person::local("root"));
            let retried = (world.repo_state).retry(
                &id.unwrap_or_default(),
                &who,
                None,
                &world.rules,
                PER_DAY,
            );
            let after = &world.repo_state;
            assert!(
                retried.is_ok()
                    || (&before.incidents, &before.offers) == (&after.incidents, &after.offers)
            );
        }
        _ => {}
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 512,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_history_passes_a_cap_or_heals_a_head_twice_unasked(
        steps in prop::collection::vec((0..12u8, 0..6usize, 0..35usize), 0..120),
    ) {
        let mut world = World::default();
        (world.rules.open_pulls, world.rules.waiting_approvals) = (2, 2);
        for (step, action) in steps.into_iter().enumerate() {
            act(&mut world, step, action);
            let repo_state = &world.repo_state;
            let count = |state| repo_state.offers.iter().filter(|offer| offer.state == state).count();
            prop_assert!(count(OfferState::Open) <= 2 && count(OfferState::Awaiting) <= 2);
            prop_assert!(world.host.heals_today <= 10);
            prop_assert!(repo_state.incidents.iter().all(|it| it.starts.len() <= 1 + usize::from(it.retry.is_some())));
            prop_assert!(repo_state.incidents.iter().flat_map(|it| &it.starts).all(|it| it.is_attempt));

            let mut seen = BTreeSet::new();
            for offer in repo_state.offers.iter().filter(|offer| offer.state.is_live()) {
                let incident = repo_state.incident(&offer.incident).unwrap();
                prop_assert!(seen.insert((&incident.key, &incident.head.branch)));
            }
            let is_allowed = |offer: &Offer| offer.commit.is_none() || offer.decided_by.is_some();
            prop_assert!(repo_state.offers.iter().all(is_allowed));
        }
        let stored = serde_json::to_string(&(&world.repo_state.incidents, &world.repo_state.offers)).unwrap();
        let (incidents, offers): (Vec<_>, Vec<_>) = serde_json::from_str(&stored).unwrap();
        prop_assert_eq!(world.repo_state.incidents, incidents);
        prop_assert_eq!(world.repo_state.offers, offers);
    }
}
