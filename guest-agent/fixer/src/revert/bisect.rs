//! Finds where a line of commits turned red. A commit is known by its depth: the head's is 0.

use std::collections::BTreeSet;

use super::failure::Outcome;

/// How many commits are tried one by one when all that is older seems to fail differently.
const LAST_RESORTS: usize = 8;

/// What is known so far. It stays true if a probe ends the search early.
pub struct Bisection {
    /// The deepest commit known to be red, short of `green`.
    pub red: usize,
    /// The shallowest commit known to be green.
    pub green: Option<usize>,
    skipped: BTreeSet<usize>,
    deepest: usize,
}

impl Bisection {
    pub fn new(deepest: usize) -> Bisection {
        Bisection {
            red: 0,
            green: None,
            skipped: BTreeSet::new(),
            deepest,
        }
    }

    /// Probes until every commit between `red` and `green` is skipped, or no green one is found.
    pub fn run<E>(&mut self, mut probe: impl FnMut(usize) -> Result<Outcome, E>) -> Result<(), E> {
        let mut last_resorts = 0..LAST_RESORTS;
        while let Some(depth) = match self.green {
            Some(green) => self.middle(green),
            None => (self.doubled().or_else(|| self.before_the_skipped()))
                .or_else(|| last_resorts.next().and(self.untried(self.deepest).next())),
        } {
            match probe(depth)? {
                Outcome::Green => self.green = Some(depth),
                Outcome::Red { .. } => self.red = depth,
                Outcome::Different => drop(self.skipped.insert(depth)),
            }
        }
        Ok(())
    }

    fn untried(&self, end: usize) -> impl Iterator<Item = usize> {
        (self.red + 1..end).filter(|depth| !self.skipped.contains(depth))
    }

    fn doubled(&self) -> Option<usize> {
        let reached = self.red.max(self.skipped.last().copied().unwrap_or(0));
        (reached < self.deepest).then(|| (reached * 2).clamp(1, self.deepest))
    }

    /// Old commits often cannot run with today's dependencies. Doubling the depth may have jumped
    /// from red commits over the green ones into those, so the search looks before the first that
    /// was skipped.
    fn before_the_skipped(&self) -> Option<usize> {
        self.middle(*self.skipped.range(self.red..).next()?)
    }

    /// The middle of the longest untried stretch before `end`. Broken commits come in runs, so
    /// the neighbours of a skipped one are the worst to try.
    fn middle(&self, end: usize) -> Option<usize> {
        let untried: Vec<usize> = self.untried(end).collect();
        let stretches = untried.chunk_by(|a, b| a + 1 == *b);
        let longest = stretches.max_by_key(|stretch| stretch.len())?;
        Some(longest[longest.len() / 2])
    }
}
