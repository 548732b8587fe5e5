//! Finds a small set of hunks whose reversal is green. A hunk is known by its index, and the
//! likeliest come first.
//!
//! Results are not monotone: a culprit often adds a feature and its tests beside the mistake, so
//! that reversing more turns green back to red. Failures only steer the search; a set counts as
//! green only once it has been probed.

use std::collections::HashMap;
use std::iter;

use healhost_jobs::revert::Outcome;

/// With this many hunks or more, the whole set is tried early, so that there is a fix if time runs
/// out.
const MANY: usize = 8;
/// How many sets are tried blindly for a first green one. That is all the sets of six hunks.
const BLIND_PROBES: usize = 64;
/// The most probes spent on proving that no smaller set is green.
const PROOF_PROBES: usize = 16;

/// Hunks, in ascending order.
pub type Set = Vec<usize>;

/// Returns the smallest green set that it found, and the error of a probe that ended the search.
pub fn smallest<E>(
    hunks: usize,
    probe: impl FnMut(&[usize]) -> Result<Outcome, E>,
) -> (Option<Set>, Result<(), E>) {
    let mut search = Search {
        all: (0..hunks).collect(),
        probe,
        tried: HashMap::from([(Set::new(), Outcome::SAME)]),
        best: None,
    };
    let ending = search.find().and_then(|()| search.shrink());
    (search.best, ending)
}

struct Search<P> {
    all: Set,
    probe: P,
    tried: HashMap<Set, Outcome>,
    best: Option<Set>,
}

impl<E, P: FnMut(&[usize]) -> Result<Outcome, E>> Search<P> {
    fn outcome(&mut self, set: &[usize]) -> Result<Outcome, E> {
        if let Some(&outcome) = self.tried.get(set) {
            return Ok(outcome);
        }
        let outcome = (self.probe)(set)?;
        self.tried.insert(set.to_vec(), outcome);
        if outcome == Outcome::Green && self.best.as_ref().is_none_or(|b| set.len() < b.len()) {
            self.best = Some(set.to_vec());
        }
        Ok(outcome)
    }

    fn is_green(&mut self, set: &[usize]) -> Result<bool, E> {
        Ok(self.outcome(set)? == Outcome::Green)
    }

    fn any_green(&mut self, sets: impl IntoIterator<Item = Set>) -> Result<bool, E> {
        for set in sets {
            if self.is_green(&set)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Looks for any green set.
    fn find(&mut self) -> Result<(), E> {
        let all = self.all.clone();
        let found = all.is_empty()
            || self.is_green(&[0])?
            || (all.len() >= MANY && self.is_green(&all)?)
            || self.descend(&all)?
            || self.any_green([all.clone(), self.harmless()])?;
        if !found {
            let all_but_one = all.iter().rev().map(|&hunk| without(&all, &[hunk]));
            let blind = subsets(all.len(), 1)
                .chain(all_but_one)
                .chain((2..all.len()).flat_map(|size| subsets(all.len(), size)));
            self.any_green(self.untried(blind, BLIND_PROBES))?;
        }
        Ok(())
    }

    /// Halves `group`, and enters each half whose reversal touches the head's failure.
    fn descend(&mut self, group: &[usize]) -> Result<bool, E> {
        if group.len() == 1 {
            return self.is_green(group);
        }
        let (first, second) = group.split_at(group.len() / 2);
        for half in [first, second] {
            match self.outcome(half)? {
                Outcome::Green => return Ok(true),
                Outcome::Red {
                    healed_some: false, ..
                } if half == first => {
                    // What is needed must be in the other half, so that needs no probe.
                    return self.descend(second);
                }
                Outcome::Red {
                    healed_some: false, ..
                } => {}
                _ if self.descend(half)? => return Ok(true),
                _ => {}
            }
        }
        Ok(false)
    }

    /// All hunks but those whose reversal alone is known to break something.
    fn harmless(&self) -> Set {
        let harms = |hunk: usize| {
            matches!(
                self.tried.get([hunk].as_slice()),
                Some(
                    Outcome::Different
                        | Outcome::Red {
                            broke_more: true,
                            ..
                        }
                )
            )
        };
        self.all.iter().copied().filter(|&h| !harms(h)).collect()
    }

    fn untried(&self, sets: impl Iterator<Item = Set>, limit: usize) -> Vec<Set> {
        let mut untried = Vec::new();
        for set in sets.filter(|set| !self.tried.contains_key(set)) {
            if untried.len() == limit {
                break;
            }
            if !untried.contains(&set) {
                untried.push(set);
            }
        }
        untried
    }

    /// Replaces the best set by smaller ones, until none of its hunks can be left out.
    fn shrink(&mut self) -> Result<(), E> {
        while let Some(best) = self.best.clone().filter(|best| best.len() > 1) {
            if !(self.descend(&best)?
                || self.leave_out(&best)?
                || self.try_all_below(best.len())?)
            {
                break;
            }
        }
        Ok(())
    }

    /// Leaves out halves, then quarters, and so on down to single hunks.
    fn leave_out(&mut self, best: &[usize]) -> Result<bool, E> {
        let mut rest = best.to_vec();
        let mut size = best.len();
        while size > 1 {
            size = size.div_ceil(2);
            for chunk in rest.clone().rchunks(size) {
                let smaller = without(&rest, chunk);
                if self.is_green(&smaller)? {
                    rest = smaller;
                }
            }
        }
        Ok(rest.len() < best.len())
    }

    /// Tries every set of fewer than `size` hunks, if they are few.
    fn try_all_below(&mut self, size: usize) -> Result<bool, E> {
        let smaller = (1..size).flat_map(|size| subsets(self.all.len(), size));
        let untried = self.untried(smaller, PROOF_PROBES + 1);
        Ok(untried.len() <= PROOF_PROBES && self.any_green(untried)?)
    }
}

fn without(set: &[usize], removed: &[usize]) -> Set {
    let kept = set
        .iter()
        .filter(|hunk| removed.binary_search(hunk).is_err());
    kept.copied().collect()
}

/// Every set of `size` hunks out of `count`, those of the likeliest hunks first.
fn subsets(count: usize, size: usize) -> impl Iterator<Item = Set> {
    iter::successors(Some((0..size).collect()), move |set: &Set| {
        let ceiling = |place: usize| set.get(place + 1).copied().unwrap_or(count);
        let place = (0..size).find(|&place| set[place] + 1 < ceiling(place))?;
        let rest = set[place + 1..].iter().copied();
        Some((0..place).chain([set[place] + 1]).chain(rest).collect())
    })
}
