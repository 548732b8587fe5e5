//! The search for a smaller patch that is still green. The caller runs each probe.

use std::collections::HashSet;

/// Tries the best set without one run of its pieces at a time: halves first, then quarters, down
/// to single pieces. It takes the whole set as green and the empty set as red, and assumes nothing
/// of a set that it has not tried.
#[derive(Debug, Clone)]
pub struct Minimiser {
    best: Vec<usize>,
    red: HashSet<Vec<usize>>,
    /// The run to leave out next, as its start in `best` and its length.
    start: usize,
    length: usize,
    probes_left: u32,
    /// The set that awaits a report. `None` once no single piece can go.
    untried: Option<Vec<usize>>,
}

impl Minimiser {
    pub fn new(mut pieces: Vec<usize>, max_probes: u32) -> Minimiser {
        pieces.sort_unstable();
        pieces.dedup();
        let mut search = Minimiser {
            length: pieces.len().div_ceil(2),
            best: pieces,
            red: HashSet::from([Vec::new()]),
            start: 0,
            probes_left: max_probes,
            untried: None,
        };
        search.untried = search.advance();
        search
    }

    /// The set to probe, in ascending order, or `None` when the search is over. It stays the same
    /// until [`Minimiser::report`].
    pub fn candidate(&self) -> Option<Vec<usize>> {
        self.untried.clone().filter(|_| self.probes_left > 0)
    }

    /// Records the result for the current candidate, if there is one.
    pub fn report(&mut self, is_green: bool) {
        let Some(tried) = self.candidate() else {
            return;
        };
        self.probes_left -= 1;
        if is_green {
            self.best = tried;
        } else {
            self.red.insert(tried);
        }
        self.untried = self.advance();
    }

    /// The smallest set known to be green, in ascending order.
    pub fn best(&self) -> &[usize] {
        &self.best
    }

    /// Whether leaving out any one piece of the best set is known to turn it red.
    pub fn is_minimal(&self) -> bool {
        self.untried.is_none()
    }

    fn advance(&mut self) -> Option<Vec<usize>> {
        // Dropping a piece can make an earlier one unnecessary, so single pieces are tried again
        // from the start.
        let mut is_last_pass = false;
        loop {
            while self.start < self.best.len() {
                let end = self.best.len().min(self.start + self.length);
                let rest = [&self.best[..self.start], &self.best[end..]].concat();
                if !self.red.contains(&rest) {
                    return Some(rest);
                }
                self.start = end;
            }
            if is_last_pass {
                return None;
            }
            self.length = self.length.min(self.best.len()).div_ceil(2);
            self.start = 0;
            is_last_pass = self.length <= 1;
        }
    }
}
