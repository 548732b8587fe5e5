//! Property tests of the parts that do no I/O.

use std::collections::HashSet;
use std::convert::Infallible;

use proptest::collection::{btree_set, vec};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use super::message::Message;
use super::outline::outline;
use super::{merge, subset};
use healhost_jobs::revert::Outcome::{self, Different, Green};

const RED: Outcome = Outcome::SAME;

fn smallest(hunks: usize, outcome: impl Fn(&[usize]) -> Outcome) -> (Option<Vec<usize>>, usize) {
    let mut tried = HashSet::new();
    let (best, Ok(())) = subset::smallest(hunks, |set| {
        assert!(tried.insert(set.to_vec()), "{set:?} was tried twice");
        Ok::<_, Infallible>(outcome(set))
    });
    (best, tried.len())
}

fn log2(count: usize) -> usize {
    count.next_power_of_two().ilog2() as usize
}

fn any_outcome() -> impl Strategy<Value = Outcome> {
    let red = any::<(bool, bool)>().prop_map(|(healed_some, broke_more)| Outcome::Red {
        healed_some,
        broke_more,
    });
    prop_oneof![1 => Just(Green), 3 => Just(Different), 6 => red]
}

fn any_text() -> impl Strategy<Value = Vec<u8>> {
    vec(select(&["a\n", "b\n", "c\n", "d\n", "\n"]), 0..12).prop_map(|lines| lines.concat().into())
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn one_needed_hunk_is_found_in_logarithmic_probes(hunks in 1..300usize, needed in 0..300usize) {
        let needed = needed % hunks;
        let (best, probes) = smallest(hunks, |set| if set.contains(&needed) { Green } else { RED });
        prop_assert_eq!(best, Some(vec![needed]));
        prop_assert!(probes <= log2(hunks) + 3);
    }

    #[test]
    fn exactly_the_needed_hunks_are_found(needed in btree_set(0..40usize, 1..6)) {
        let outcome = |set: &[usize]| if needed.iter().all(|h| set.contains(h)) { Green } else { RED };
        prop_assert_eq!(smallest(40, outcome).0, Some(needed.iter().copied().collect()));
    }

    #[test]
    fn needed_hunks_are_found_among_harmful_ones(
        needed in btree_set(0..24usize, 1..4),
        harmful in btree_set(0..24usize, 0..12),
    ) {
        let outcome = |set: &[usize]| {
            if set.iter().any(|h| harmful.contains(h) && !needed.contains(h)) {
                Different
            } else if needed.iter().all(|h| set.contains(h)) {
                Green
            } else {
                let healed_some = needed.iter().any(|h| set.contains(h));
                Outcome::Red { healed_some, broke_more: false }
            }
        };
        prop_assert_eq!(smallest(24, outcome).0, Some(needed.iter().copied().collect()));
    }

    #[test]
    fn up_to_four_hunks_the_set_is_the_smallest_whatever_the_outcomes(
        hunks in 0..=4usize,
        table in vec(any_outcome(), 16),
    ) {
        let outcome = |set: &[usize]| table[set.iter().map(|hunk| 1 << hunk).sum::<usize>()];
        let (best, _) = smallest(hunks, outcome);
        let green = (1..1usize << hunks).filter(|&bits| table[bits] == Green);
        let fewest = green.map(|bits| bits.count_ones() as usize).min();
        prop_assert_eq!(best.as_ref().map(Vec::len), fewest);
        prop_assert!(best.is_none_or(|best| outcome(&best) == Green));
    }

    #[test]
    fn a_hopeless_search_is_bounded(hunks in 0..40usize, outcome in select(&[RED, Different])) {
        let (best, probes) = smallest(hunks, |_| outcome);
        prop_assert!(best.is_none() && probes <= 2 * hunks + 66);
    }

    #[test]
    fn undoing_every_hunk_gives_the_parent(parent in any_text(), culprit in any_text()) {
        let splices = merge::reversals(b"app", &parent, &culprit, &culprit);
        prop_assert_eq!(merge::apply(&culprit, splices.iter().flat_map(|it| &it.splice).collect()), parent);
    }

    #[test]
    fn a_reversal_keeps_every_line_added_since(
        parent in any_text(),
        culprit in any_text(),
        later in [any_text(), any_text()],
    ) {
        let head = [&later[0][..], b"new\n", &later[1]].concat();
        let splices = merge::reversals(b"app", &parent, &culprit, &head);
        let merged = merge::apply(&head, splices.iter().flat_map(|it| &it.splice).collect());
        prop_assert!(merge::lines(&merged).contains(&b"new\n".as_slice()));
    }

    #[test]
    fn any_text_has_an_outline_with_a_line_for_each_of_its_own(
        file in select(&["a.py", "a.rs", "a.go", "a.js", "a.sh", "a.lua", "a.md"]),
        pieces in vec(select(&[
            "def ", "func ", "const ", "import ", "enum ", "é", "a", " ", "\n", "\r", "\t", "(", ")",
            "{", "}", "[", "=", ": ", ",", ".", "\"", "'''", "/*", "*/", "#", "\\", " from ",
        ]), 0..40),
    ) {
        let text = pieces.concat();
        let lines = outline(file.as_ref(), text.as_bytes());
        prop_assert_eq!(lines.len(), merge::lines(text.as_bytes()).len());
        for line in &lines {
            prop_assert!(line.defines.iter().all(|name| line.code.contains(&name.word)));
        }
        prop_assert!(Message::parse(&text).clauses().next().is_some());
    }
}
