//! Tells which yanked releases could still be installed at an earlier time.
//!
//! No index dates a yank, so a release is taken to have been yanked when its replacement came. If
//! it stayed yanked while that was hidden, a requirement that CI met might have no release at all.

use std::collections::BTreeMap;

/// What an index says of a package's releases.
#[derive(Default)]
pub struct Yanks(BTreeMap<Vec<u64>, State>);

/// A release has the last of these that any of its files has.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum State {
    Yanked,
    Hidden,
    Available,
}

impl Yanks {
    pub fn add(&mut self, version: &str, is_yanked: bool, existed: bool) {
        let state = match (is_yanked, existed) {
            (true, _) => State::Yanked,
            (false, false) => State::Hidden,
            (false, true) => State::Available,
        };
        if let Some(numbers) = numbers(version) {
            let known = self.0.entry(numbers).or_insert(state);
            *known = state.max(*known);
        }
    }

    /// Whether the next compatible release that is not yanked was still to come.
    pub fn came_later(&self, version: &str) -> bool {
        let Some(numbers) = numbers(version) else {
            return false;
        };
        // As in Cargo, releases are compatible if they agree up to the first part that is not 0.
        let line = numbers.split_inclusive(|part| *part != 0).next();
        let mut from_it = self.0.range(numbers.clone()..);
        let next = from_it.find(|(_, state)| **state != State::Yanked);
        next.is_some_and(|(next, state)| {
            *state == State::Hidden && next.starts_with(line.unwrap_or_default())
        })
    }
}

/// Nothing, for a pre-release.
fn numbers(version: &str) -> Option<Vec<u64>> {
    let parts = version.split('+').next()?.split('.');
    parts.map(|part| part.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::Yanks;

    #[test]
    fn a_yank_dates_from_the_compatible_release_that_replaced_it() {
        // `!` marks a yanked release, and `?` one that came later.
        for (releases, came_later) in [
            ("0.10.0! 0.10.1?", true),
            ("1.2.0! 1.2.1! 1.2.2!? 1.10.0?", true),
            ("1.2.0! 1.2.1-rc.1 1.2.1?", true),
            ("1.2.0! 1.2.1 1.2.2?", false),
            ("1.2.0! 1.2.1 1.2.1?", false),
            ("0.10.0! 0.11.0?", false),
            ("1.2.0! 2.0.0?", false),
            ("1.2.0!", false),
        ] {
            let mut yanks = Yanks::default();
            for it in releases.split(' ') {
                yanks.add(
                    it.trim_end_matches(['!', '?']),
                    it.contains('!'),
                    !it.contains('?'),
                );
            }
            let (first, _) = releases.split_once('!').unwrap();
            assert_eq!(yanks.came_later(first), came_later, "{releases}");
        }
    }
}
