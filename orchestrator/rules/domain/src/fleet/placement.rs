//! Chooses the worker for a job.

use serde::{Deserialize, Serialize};
use std::cmp::Reverse;

/// What a worker has, or what a VM takes of it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Room {
    pub vcpus: u32,
    pub memory_mib: u64,
}

impl Room {
    /// What a VM of this size takes of a worker of `size`. One with more CPUs takes them all.
    #[must_use]
    pub fn on(self, size: Self) -> Self {
        let vcpus = self.vcpus.min(size.vcpus).max(1);
        Self { vcpus, ..self }
    }

    #[must_use]
    pub fn within(self, limit: Self) -> Self {
        Self {
            vcpus: self.vcpus.min(limit.vcpus),
            memory_mib: self.memory_mib.min(limit.memory_mib),
        }
    }

    /// What is left after `taken`, if that fits.
    pub fn less(self, taken: Self) -> Option<Self> {
        Some(Self {
            vcpus: self.vcpus.checked_sub(taken.vcpus)?,
            memory_mib: self.memory_mib.checked_sub(taken.memory_mib)?,
        })
    }

    /// How many VMs of the size `vm` a worker of this size runs at once.
    pub fn slots(self, vm: Self) -> u64 {
        let vm = vm.on(self);
        u64::from(self.vcpus / vm.vcpus).min(self.memory_mib / vm.memory_mib.max(1))
    }
}

/// A worker that may run the job, now or later.
#[derive(Debug, Clone, Default)]
pub struct Eligible {
    pub name: String,
    /// Lower is better. A job waits for the best rank, even while others are idle.
    pub rank: u8,
    /// It has not reported lately, or is stopping.
    pub is_silent: bool,
    pub has_room: bool,
    pub free: Room,
    pub has_baseline: bool,
    /// It has failed or declined this job before.
    pub has_failed: bool,
}

/// What a job is still willing to wait for.
#[derive(Debug, Clone, Copy)]
pub struct WaitFor {
    /// A busy worker that has the baseline.
    pub baseline: bool,
    /// A worker of a better rank that is silent.
    pub silence: bool,
    /// A worker of a better rank that is busy.
    pub rank: bool,
}

/// The worker that gets the job, or none if it should wait.
pub fn choose(eligible: &[Eligible], wait_for: WaitFor) -> Option<&Eligible> {
    let can_start = |it: &&Eligible| it.has_room && !it.is_silent;
    let is_awaited = |it: &&Eligible| match it.is_silent {
        true => wait_for.silence,
        false => wait_for.rank || it.has_room,
    };
    let rank = eligible.iter().filter(is_awaited).map(|it| it.rank).min()?;
    let peers = || eligible.iter().filter(move |it| it.rank == rank);
    let best = peers().filter(can_start).min_by_key(|it| {
        let free = (it.free.vcpus, it.free.memory_mib);
        (it.has_failed, !it.has_baseline, Reverse(free))
    })?;
    let is_warm = |it: &Eligible| it.has_baseline && !it.is_silent && !it.has_failed;
    (best.has_baseline || !wait_for.baseline || !peers().any(is_warm)).then_some(best)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const PATIENT: WaitFor = WaitFor {
        baseline: true,
        silence: true,
        rank: true,
    };
    const IMPATIENT: WaitFor = WaitFor {
        baseline: false,
        silence: false,
        rank: false,
    };

    fn idle(name: &str, vcpus: u32) -> Eligible {
        Eligible {
            name: name.to_owned(),
            has_room: true,
            free: Room {
                vcpus,
                memory_mib: 1,
            },
            ..Eligible::default()
        }
    }

    #[test]
    fn the_baseline_counts_for_more_than_free_cpus_and_is_worth_a_short_wait() {
        let name = |all: &[Eligible], wait_for| choose(all, wait_for).map(|it| it.name.clone());
        let mut all = [idle("small", 1), idle("large", 8)];
        assert_eq!(name(&all, PATIENT).unwrap(), "large");
        all[0].has_baseline = true;
        assert_eq!(name(&all, PATIENT).unwrap(), "small");
        all[0].has_room = false;
        assert_eq!(name(&all, PATIENT), None);
        assert_eq!(name(&all, IMPATIENT).unwrap(), "large");
        (all[0].has_room, all[0].has_failed) = (true, true);
        assert_eq!(name(&all, PATIENT).unwrap(), "large");
    }

    fn eligible() -> impl Strategy<Value = Vec<Eligible>> {
        let one = (0..3u8, any::<[bool; 4]>(), 0..4u32).prop_map(|(rank, flags, vcpus)| Eligible {
            rank,
            is_silent: flags[0],
            has_room: flags[1],
            has_baseline: flags[2],
            has_failed: flags[3],
            ..idle("", vcpus)
        });
        prop::collection::vec(one, 0..6)
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn a_patient_job_takes_only_the_best_rank_and_an_impatient_one_whatever_can_start(
            all in eligible(),
        ) {
            let can_start = |it: &Eligible| it.has_room && !it.is_silent;
            if let Some(chosen) = choose(&all, PATIENT) {
                prop_assert!(can_start(chosen) && all.iter().all(|it| it.rank >= chosen.rank));
            }
            let chosen = choose(&all, IMPATIENT);
            prop_assert!(chosen.is_none_or(can_start));
            let best = all.iter().filter(|it| can_start(it)).map(|it| it.rank).min();
            prop_assert_eq!(chosen.map(|it| it.rank), best);
        }

        #[test]
        fn a_workers_slots_are_the_vms_that_fit_it(
            (vcpus, memory_mib) in (0..20u32, 0..9000u64),
            vm in (1..6u32, 1..3000u64),
        ) {
            let size = Room { vcpus, memory_mib };
            let vm = Room { vcpus: vm.0, memory_mib: vm.1 };
            let fitted = std::iter::successors(Some(size), |free| free.less(vm.on(size)));
            prop_assert_eq!(fitted.count() as u64 - 1, size.slots(vm));
        }
    }
}
