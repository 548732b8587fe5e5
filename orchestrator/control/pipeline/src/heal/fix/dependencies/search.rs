//! Bisects over time for the release that turned a step red. Times are seconds since 1970.
//!
//! A probe runs the job as of some time, and shows what it installed then. The suspects are what the
//! earliest red run installed, and that came out after the latest green one.

use healhost_gateway::Release;

#[derive(Clone)]
pub struct Search {
    /// When the commit was made. If the step is red then, no release is the cause.
    since: i64,
    /// The latest green probe's time, and what it installed.
    green: Option<(i64, Vec<Release>)>,
    /// The earliest red probe's time, if there has been one.
    red_at: Option<i64>,
    /// What the earliest red run installed.
    red: Vec<Release>,
    /// The last probe hid a package's release, and was red with an older one that is suspect too.
    /// Such a package is not stepped back one release at a time.
    is_stepping_back: bool,
}

impl Search {
    pub fn new(since: i64, installed: Vec<Release>) -> Self {
        Self {
            since,
            green: None,
            red_at: None,
            red: installed,
            is_stepping_back: false,
        }
    }

    pub fn green_at(&self) -> Option<i64> {
        self.green.as_ref().map(|(second, _)| *second)
    }

    /// Oldest first.
    pub fn suspects(&self) -> Vec<&Release> {
        let after = self.green_at().unwrap_or(self.since);
        let mut suspects: Vec<_> = self
            .red
            .iter()
            .filter(|it| just_before(it) >= after)
            .collect();
        suspects.sort();
        suspects
    }

    /// Whether the step passes just before the suspects that are left.
    pub fn has_ended(&self) -> bool {
        self.green.is_some() && self.cuts().is_empty()
    }

    /// The time to probe. `blamed` is a suspect that the failure names, and is tried first.
    pub fn next(&self, blamed: Option<&Release>) -> Option<i64> {
        let blamed = blamed.map(just_before);
        let Some(green) = self.green_at() else {
            return match self.red_at {
                None => blamed.or(Some(self.since)),
                Some(red) => {
                    (red > self.since && !self.suspects().is_empty()).then_some(self.since)
                }
            };
        };
        let cuts = self.cuts();
        match blamed {
            _ if self.is_stepping_back => Some(green.midpoint(*cuts.last()?).max(green + 1)),
            Some(blamed) => cuts
                .iter()
                .copied()
                .find(|cut| *cut >= blamed)
                .or(cuts.last().copied()),
            None => cuts.get(cuts.len() / 2).copied(),
        }
    }

    pub fn report(&mut self, second: i64, is_green: bool, installed: Vec<Release>) {
        if is_green {
            self.is_stepping_back = false;
            self.green = Some((second, installed));
            return;
        }
        let hidden = self.red.iter().filter(|it| just_before(it) >= second);
        let hidden: Vec<_> = hidden.map(|it| it.name.clone()).collect();
        (self.red_at, self.red) = (Some(second), installed);
        // A registry may serve a release in spite of the time, which no probe can then hide.
        self.red.retain(|it| just_before(it) < second);
        self.is_stepping_back = self.suspects().iter().any(|it| hidden.contains(&it.name));
    }

    /// The version of `release`'s package that the green run had in its place.
    pub fn version_before(&self, release: &Release) -> Option<&str> {
        let installed = self.green.as_ref()?.1.iter();
        let same =
            installed.filter(|it| (it.ecosystem, &it.name) == (release.ecosystem, &release.name));
        same.max().map(|it| &*it.version)
    }

    /// The times just before a suspect that have yet to be probed, in order.
    fn cuts(&self) -> Vec<i64> {
        let mut cuts: Vec<_> = self.suspects().into_iter().map(just_before).collect();
        cuts.retain(|cut| Some(*cut) > self.green_at());
        cuts.dedup();
        cuts
    }
}

/// The last whole second in which it did not exist.
fn just_before(release: &Release) -> i64 {
    release.time.as_second() - i64::from(release.time.subsec_nanosecond() == 0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use jiff::Timestamp;
    use proptest::prelude::*;

    /// Release number `n` is of the package `packages[n]`, and comes on day `n + 1`.
    fn registry(packages: &[u8]) -> Vec<Release> {
        let release = |(day, package): (i64, &u8)| Release {
            time: Timestamp::from_second(day * 86_400).unwrap(),
            ecosystem: None,
            name: package.to_string(),
            version: day.to_string(),
        };
        (1..).zip(packages).map(release).collect()
    }

    /// Returns the ended search, and how many probes it took.
    fn search(all: &[Release], red_from: i64, blamed: Option<&str>) -> (Search, u32) {
        let installed = |second: i64| {
            let mut newest: Vec<Release> = Vec::new();
            for release in all.iter().rev().filter(|it| it.time.as_second() <= second) {
                if newest.iter().all(|it| it.name != release.name) {
                    newest.push(release.clone());
                }
            }
            newest
        };
        let mut search = Search::new(0, installed(i64::MAX));
        for probes in 0..100 {
            let blamed = search
                .suspects()
                .into_iter()
                .find(|it| Some(&*it.name) == blamed);
            let Some(second) = search.next(blamed) else {
                return (search, probes);
            };
            search.report(second, second < red_from, installed(second));
        }
        panic!("the search does not end");
    }

    #[test]
    fn a_release_that_the_failure_names_takes_two_probes() {
        let all = registry(&[1, 2, 3, 1, 4, 5, 6, 7, 8, 9]);
        let (search, probes) = search(&all, all[3].time.as_second(), Some("1"));
        assert_eq!((search.suspects(), probes), (vec![&all[3]], 2));
        assert_eq!(search.version_before(&all[3]), Some("1"));
    }

    #[test]
    fn a_commit_that_was_never_green_costs_one_probe_and_blames_nothing() {
        let (search, probes) = search(&registry(&[1, 2, 3]), 0, None);
        assert_eq!(
            (search.green_at(), search.has_ended(), probes),
            (None, false, 1)
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_first_red_release_is_found_whatever_is_blamed(
            packages in prop::collection::vec(0..12u8, 1..64),
            culprit in any::<prop::sample::Index>(),
            blamed in prop::option::of(0..12u8),
        ) {
            let all = registry(&packages);
            let culprit = culprit.get(&all);
            let blamed = blamed.map(|it| it.to_string());
            let (search, probes) = search(&all, culprit.time.as_second(), blamed.as_deref());
            prop_assert!(search.has_ended() && probes <= 16, "{probes} probes");
            prop_assert_eq!(search.suspects(), vec![culprit]);
        }
    }
}
