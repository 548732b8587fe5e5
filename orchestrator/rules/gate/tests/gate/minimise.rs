//! The search for a smaller green patch.

use healhost_gate::Minimiser;
use proptest::prelude::*;

use crate::properties::seeded;

/// The finished search, and the sets that it probed.
fn search(
    count: usize,
    bound: u32,
    is_green: impl Fn(&[usize]) -> bool,
) -> (Minimiser, Vec<Vec<usize>>) {
    let (mut search, mut probes) = (Minimiser::new((0..count).collect(), bound), Vec::new());
    while let Some(set) = search.candidate() {
        assert!(!set.is_empty() && set.len() < count && !probes.contains(&set));
        search.report(is_green(&set));
        probes.push(set);
    }
    (search, probes)
}

#[test]
fn one_needed_piece_takes_two_probes_for_each_halving() {
    for (count, most) in [(1, 0), (6, 6), (64, 12)] {
        for needed in 0..count {
            let (search, probes) = search(count, 100, |set| set.contains(&needed));
            assert_eq!((search.best(), search.is_minimal()), (&[needed][..], true));
            assert!(probes.len() <= most, "{probes:?}");
        }
    }
}

#[test]
fn a_search_that_the_bound_ends_keeps_its_best_and_ignores_reports() {
    let (mut search, _) = search(8, 1, |set| set.contains(&7));
    search.report(true);
    assert_eq!(
        (search.best(), search.is_minimal()),
        (&[4, 5, 6, 7][..], false)
    );
}

proptest! {
    #![proptest_config(seeded(1024))]

    #[test]
    fn any_results_end_green_and_minimal_or_at_the_bound(count in 1..8_usize, table: u128, bound in 0..40_u32) {
        let is_green = |set: &[usize]| {
            let row: usize = set.iter().map(|piece| 1 << piece).sum();
            set.len() == count || (row != 0 && table >> row & 1 == 1)
        };
        let (search, probes) = search(count, bound, is_green);
        let best = search.best();
        prop_assert!(is_green(best) && probes.len() <= bound as usize);
        if search.is_minimal() {
            for at in 0..best.len() {
                prop_assert!(!is_green(&[&best[..at], &best[at + 1..]].concat()));
            }
        } else {
            prop_assert_eq!(probes.len(), bound as usize);
        }
    }
}
