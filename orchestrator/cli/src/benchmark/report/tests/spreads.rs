use super::*;
use proptest::collection::vec;
use proptest::prelude::*;
use std::time::Duration;

#[test]
fn no_values_have_no_spread() {
    assert_eq!((Spread::of(&[]), Spread::of_laps(&[])), (None, None));
}

#[test]
fn a_tail_is_given_only_when_a_sample_lies_beyond_it() {
    let tails = |count: u32| {
        let spread = Spread::of(&(1..=count).map(f64::from).collect::<Vec<_>>()).unwrap();
        (spread.p95, spread.p99)
    };
    assert_eq!(tails(19), (None, None));
    assert_eq!(tails(20), (Some(19.0), None));
    assert_eq!(tails(99), (Some(95.0), None));
    assert_eq!(tails(100), (Some(95.0), Some(99.0)));
}

#[test]
fn laps_of_one_name_add_up_and_keep_their_first_place() {
    let lap = |name, milliseconds| (name, Duration::from_millis(milliseconds));
    let spread = Spread::of_laps(&[
        vec![lap("host", 1), lap("vmm", 10), lap("host", 2)],
        vec![lap("vmm", 30), lap("host", 5), lap("guest", 7)],
        vec![lap("host", 1), lap("vmm", 20)],
    ]);
    let Spread { values, phases, .. } = spread.unwrap();
    assert_eq!(values, [13.0, 42.0, 21.0]);
    let phases: Vec<_> = phases.iter().map(|it| (&*it.name, it.p50)).collect();
    assert_eq!(phases, [("host", 3.0), ("vmm", 20.0), ("guest", 0.0)]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..crate::seeded() })]

    #[test]
    fn a_percentile_is_the_least_value_that_covers_its_share(values in vec(0..300_u32, 1..160)) {
        let values: Vec<_> = values.into_iter().map(f64::from).collect();
        let least = |percent: usize| {
            let covered = |top: &f64| values.iter().filter(|it| *it <= top).count();
            let enough = |top: &f64| covered(top) * 100 >= values.len() * percent;
            values.iter().copied().filter(enough).reduce(f64::min)
        };
        let spread = Spread::of(&values).unwrap();
        prop_assert_eq!(Some(spread.p50), least(50));
        prop_assert_eq!(spread.p95, least(95).filter(|_| values.len() >= 20));
        prop_assert_eq!(spread.p99, least(99).filter(|_| values.len() >= 100));
        prop_assert_eq!((Some(spread.min), Some(spread.max)), (least(0), least(100)));
        prop_assert_eq!((spread.samples, &spread.values), (values.len(), &values));
    }

    #[test]
    fn percentiles_rise_and_survive_json(values in vec(0.0..1e6, 1..160)) {
        let it = Spread::of(&values).unwrap();
        let figures = [Some(it.min), Some(it.p50), it.p95, it.p99, Some(it.max)];
        prop_assert!(figures.into_iter().flatten().is_sorted());
        let text = serde_json::to_string(&it).unwrap();
        prop_assert_eq!(serde_json::from_str::<Spread>(&text).unwrap(), it);
    }
}
