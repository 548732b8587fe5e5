//! How much a benchmark measures.

use std::time::{Duration, Instant};

pub struct Plan {
    pub is_quick: bool,
    /// Of each kind of restore.
    pub starts: Quota,
    pub boots: Quota,
    pub verifies: Quota,
    /// How often a whole heal is timed, and a crowd of restores.
    pub heals: u32,
    /// How many verifies are requested at once, in rising order.
    pub sweep: Vec<u32>,
}

/// A number of samples, of which a slow host takes fewer if there is a time limit.
#[derive(Clone, Copy)]
pub struct Quota {
    pub samples: u32,
    time: Option<Duration>,
}

impl Plan {
    /// The most VMs that a sweep may be asked for at once.
    pub const MAX_AT_ONCE: u32 = 1024;

    /// Boots and verifies are slow, so they get a fifth of the samples.
    pub fn new(is_quick: bool, samples: Option<u32>, mut sweep: Vec<u32>) -> Self {
        let is_hurried = is_quick && samples.is_none();
        let quota = |samples, seconds| Quota {
            samples,
            time: is_hurried.then(|| Duration::from_secs(seconds)),
        };
        let starts = samples.unwrap_or(if is_quick { 15 } else { 100 });
        if sweep.is_empty() {
            sweep = if is_quick {
                vec![1, 2]
            } else {
                vec![1, 2, 4, 8, 16, 32]
            };
        }
        sweep.sort_unstable();
        sweep.dedup();
        Self {
            is_quick,
            starts: quota(starts, 5),
            boots: quota(starts.div_ceil(5), 4),
            verifies: quota(starts.div_ceil(5), 10),
            heals: if is_quick { 0 } else { starts.div_ceil(40) },
            sweep,
        }
    }

    /// Enough to keep every place busy twice over, so that neither start nor end decides the rate.
    pub fn verifies_at(&self, requested: u32) -> u32 {
        if self.is_quick {
            requested
        } else {
            (2 * requested).max(8)
        }
    }
}

impl Quota {
    /// Counts samples from zero. It yields at least one.
    pub fn rounds(self) -> impl Iterator<Item = u32> {
        let began = Instant::now();
        let has_time =
            move |round: &u32| *round == 0 || self.time.is_none_or(|limit| began.elapsed() < limit);
        (0..self.samples).take_while(has_time)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slow_host_still_takes_one_sample_and_a_given_count_is_never_cut() {
        let (samples, time) = (5, Some(Duration::ZERO));
        assert_eq!(Quota { samples, time }.rounds().count(), 1);
        let plan = Plan::new(true, Some(11), vec![8, 2, 8]);
        assert!(plan.starts.time.is_none());
        let counts = [plan.starts, plan.boots].map(|quota| quota.rounds().count());
        assert_eq!((counts, plan.sweep), ([11, 3], vec![2, 8]));
    }
}
