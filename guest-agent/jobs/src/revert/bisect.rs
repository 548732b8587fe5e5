//! Finds where a line of commits turned red. A commit is known by its depth: the head's is 0.

use std::collections::BTreeSet;
use std::iter::successors;

use serde::{Deserialize, Serialize};

use super::Outcome;

/// How many commits are tried one by one when all that is older seems to fail differently.
const LAST_RESORTS: usize = 8;

/// What is known so far. It stays true if a probe ends the search early.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Bisection {
    /// The deepest commit known to be red, short of `green`.
    pub red: usize,
    /// The shallowest commit known to be green.
    pub green: Option<usize>,
    pub deepest: usize,
    /// A commit that CI passed. It may not pass here, so it only says where to look first.
    likely_green: Option<usize>,
    skipped: BTreeSet<usize>,
    last_resorts: usize,
}

impl Bisection {
    /// `ancestors` are the head's first parents, the nearest first.
    pub fn new<'a>(ancestors: impl Iterator<Item = &'a str>, last_green: Option<&str>) -> Self {
        let ancestors: Vec<_> = ancestors.collect();
        let place = ancestors.iter().position(|id| Some(*id) == last_green);
        Self {
            red: 0,
            green: None,
            deepest: ancestors.len(),
            likely_green: place.map(|place| place + 1),
            skipped: BTreeSet::new(),
            last_resorts: 0,
        }
    }

    /// Up to `count` commits to try, the shallowest first. There are none once every commit between
    /// `red` and `green` is skipped, or no green one is to be found.
    pub fn next_probes(&mut self, count: usize) -> Vec<usize> {
        if let Some(green) = self.green {
            return self.spread(green, count);
        } else if let Some(likely) = self.likely_green.filter(|&it| self.is_untried(it)) {
            let mut depths = self.spread(likely, count);
            depths.extend((depths.len() < count).then_some(likely));
            return depths;
        }
        let mut depths = self.doubled(count);
        // Old commits often cannot run with today's dependencies. Doubling the depth may have jumped
        // from red commits over the green ones into those, so look before the first that was skipped.
        if let (true, Some(&skipped)) = (depths.is_empty(), self.skipped.range(self.red..).next()) {
            depths = self.spread(skipped, count);
        }
        if depths.is_empty() {
            let count = count.min(LAST_RESORTS - self.last_resorts);
            depths = self.untried(self.deepest).take(count).collect();
            self.last_resorts += depths.len();
        }
        depths
    }

    /// Takes the outcomes in the order of [`Bisection::next_probes`].
    pub fn report(&mut self, depth: usize, outcome: Outcome) {
        if self.green.is_some_and(|green| green < depth) {
            return;
        }
        match outcome {
            Outcome::Green => self.green = Some(depth),
            Outcome::Red { .. } => self.red = depth,
            Outcome::Different => drop(self.skipped.insert(depth)),
        }
    }

    fn is_untried(&self, depth: usize) -> bool {
        depth > self.red && !self.skipped.contains(&depth)
    }

    fn untried(&self, end: usize) -> impl Iterator<Item = usize> {
        (self.red..end).filter(|&depth| self.is_untried(depth))
    }

    fn doubled(&self, count: usize) -> Vec<usize> {
        let reached = self.red.max(self.skipped.last().copied().unwrap_or(0));
        let double =
            |&depth: &usize| (depth < self.deepest).then(|| (depth * 2).clamp(1, self.deepest));
        successors(double(&reached), double).take(count).collect()
    }

    /// Cuts the longest untried stretch before `end` into even parts. Broken commits come in runs,
    /// so the neighbours of a skipped one are the worst to try.
    fn spread(&self, end: usize, count: usize) -> Vec<usize> {
        let untried: Vec<usize> = self.untried(end).collect();
        let stretches = untried.chunk_by(|a, b| a + 1 == *b);
        let longest = stretches.max_by_key(|it| it.len()).unwrap_or_default();
        let count = count.min(longest.len());
        let cuts = (1..=count).map(|cut| longest[longest.len() * cut / (count + 1)]);
        cuts.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::Outcome::{Different, Green};
    use super::*;
    use proptest::collection::vec;
    use proptest::prelude::*;

    const RED: Outcome = Outcome::SAME;

    /// Also counts the rounds.
    fn bisect(ancestors: &[Outcome], at_once: usize, likely: Option<usize>) -> (Bisection, u32) {
        let ids: Vec<_> = (1..=ancestors.len()).map(|it| it.to_string()).collect();
        let likely = likely.map(|depth| depth.to_string());
        let mut bisection = Bisection::new(ids.iter().map(String::as_str), likely.as_deref());
        let mut tried = BTreeSet::new();
        for round in 0.. {
            let depths = bisection.next_probes(at_once);
            assert!(depths.len() <= at_once && depths.is_sorted());
            if depths.is_empty() {
                return (bisection, round);
            }
            for depth in depths {
                assert!(tried.insert(depth), "{depth} was tried twice");
                bisection.report(depth, ancestors[depth - 1]);
            }
        }
        unreachable!()
    }

    /// Rounded up.
    fn log(base: usize, count: usize) -> u32 {
        (0..).find(|&power| base.pow(power) >= count).unwrap()
    }

    fn any_outcome() -> impl Strategy<Value = Outcome> {
        prop_oneof![1 => Just(Green), 3 => Just(Different), 6 => Just(RED)]
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_culprit_is_found_in_logarithmic_rounds(
            red in 0..200usize, green in 1..200usize, at_once in 1..5usize,
        ) {
            let line = [vec![RED; red], vec![Green; green]].concat();
            let (found, rounds) = bisect(&line, at_once, None);
            prop_assert_eq!((found.red, found.green), (red, Some(red + 1)));
            let doublings = (log(2, red + 1) + 1).div_ceil(at_once.try_into().unwrap());
            prop_assert!(rounds <= doublings + log(at_once + 1, red + 1));
        }

        #[test]
        fn cis_last_green_commit_saves_the_search_for_one(
            red in 0..100usize, green in 1..100usize, at_once in 1..5usize,
        ) {
            let line = [vec![RED; red], vec![Green; 200]].concat();
            let (found, rounds) = bisect(&line, at_once, Some(red + green));
            prop_assert_eq!((found.red, found.green), (red, Some(red + 1)));
            prop_assert!(rounds <= log(at_once + 1, red + green) + 1);
        }

        #[test]
        fn it_ends_with_only_skipped_commits_between_green_and_red(
            ancestors in vec(any_outcome(), 0..60),
            at_once in 1..5usize,
            likely in prop::option::of(1..70usize),
        ) {
            let (found, _) = bisect(&ancestors, at_once, likely);
            prop_assert!(found.red == 0 || ancestors[found.red - 1] == RED);
            if let Some(green) = found.green {
                prop_assert_eq!(ancestors[green - 1], Green);
                prop_assert!(ancestors[found.red..green - 1].iter().all(|&it| it == Different));
            }
        }

        #[test]
        fn one_green_commit_before_a_broken_past_is_found(
            red in 0..100usize,
            broken in 0..100usize,
            at_once in 1..5usize,
            likely in prop::option::of(1..200usize),
        ) {
            let line = [vec![RED; red], vec![Green], vec![Different; broken]].concat();
            prop_assert_eq!(bisect(&line, at_once, likely).0.green, Some(red + 1));
        }

        #[test]
        fn a_green_commit_just_behind_broken_ones_is_found(
            red in 0..50usize, broken in 1..8usize, at_once in 1..5usize,
        ) {
            let line = [vec![RED; red], vec![Different; broken], vec![Green], vec![Different; 99]];
            prop_assert_eq!(bisect(&line.concat(), at_once, None).0.green, Some(red + broken + 1));
        }
    }
}
