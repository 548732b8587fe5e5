//! A worker sees the code and can lie, so a patch must be seen green on others than its fixer's.

use std::collections::BTreeSet;

/// What one heal knows of who may vouch for its patches.
#[derive(Debug, Default)]
pub struct Witnesses {
    /// The workers that may run its checks, whether or not they answer.
    pub eligible: BTreeSet<String>,
    /// Those that have run one of its fixers.
    pub fixers: BTreeSet<String>,
}

impl Witnesses {
    /// How fit a worker is for a run. Lower is better. `previous` made the last run of that commit.
    pub fn rank(&self, worker: &str, previous: Option<&str>) -> u8 {
        match previous == Some(worker) {
            true => 2,
            false => self.fixers.contains(worker).into(),
        }
    }

    /// How many green runs it takes to hear enough workers.
    pub fn runs(&self) -> u32 {
        if self.eligible.len() < 2 { 1 } else { 2 }
    }

    /// Why the word of the workers in `green` is not enough, if it is not.
    pub fn doubt(&self, green: &BTreeSet<String>) -> Option<String> {
        let others = |set: &BTreeSet<String>| set.difference(&self.fixers).count();
        let names = Vec::from_iter(green.iter().map(String::as_str)).join(" and ");
        if others(green) == 0 {
            Some(format!(
                "only the fixer's own worker saw the check pass ({names})"
            ))
        } else if others(green) < others(&self.eligible).min(2)
            || green.len() < self.eligible.len().min(2)
        {
            Some(format!(
                "the check passed on {names}, and no other worker could confirm that"
            ))
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn names(letters: &str) -> BTreeSet<String> {
        letters.chars().map(String::from).collect()
    }

    #[test]
    fn green_must_be_seen_away_from_the_fixer_and_twice_where_that_can_be() {
        for (eligible, fixers, green, is_enough) in [
            ("a", "", "a", true),
            ("a", "a", "a", false),
            ("ab", "a", "b", false),
            ("ab", "a", "ab", true),
            ("ab", "ab", "ab", false),
            ("abc", "a", "ab", false),
            ("abc", "a", "bc", true),
            ("abc", "", "c", false),
        ] {
            let witnesses = Witnesses {
                eligible: names(eligible),
                fixers: names(fixers),
            };
            let doubt = witnesses.doubt(&names(green));
            assert_eq!(doubt.is_none(), is_enough, "{eligible} {fixers} {green}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn runs_that_follow_the_ranks_leave_no_doubt_unless_every_worker_has_run_a_fixer(
            eligible in "[a-e]{1,6}",
            fixers in "[a-e]{0,3}",
            mut previous in prop::option::of("[a-e]"),
        ) {
            let witnesses = Witnesses { eligible: names(&eligible), fixers: names(&fixers) };
            let mut green = BTreeSet::new();
            for _ in 0..witnesses.runs() {
                let rank = |name: &&String| witnesses.rank(name, previous.as_deref());
                previous = witnesses.eligible.iter().min_by_key(rank).cloned();
                green.extend(previous.clone());
            }
            let is_hopeless = witnesses.eligible.is_subset(&witnesses.fixers);
            prop_assert_eq!(witnesses.doubt(&green).is_some(), is_hopeless);
        }
    }
}
