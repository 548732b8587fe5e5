//! Shares a host's CPUs among the VMs of all its heals.
//!
//! A heal may always run one VM. Each further one needs CPUs that no VM has, and memory that no heal
//! has been promised. So running more at once slows no check, and keeps no heal waiting for a CPU.

use super::{Memory, promise};
use healhost_base::{LockedDir, Result, Store};
use healhost_config::Config;
use healhost_sandbox::Machine;
use std::cell::Cell;
use std::time::Duration;
use tokio::sync::{Mutex, Notify};

/// How often to look for room that another heal has given up.
const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// One heal's share of the host.
pub struct Room {
    store: Store,
    cpus: usize,
    slots: u32,
    spare_mib: u64,
    max_vms: usize,
    /// Whether the place that the heal always has is in use.
    is_first_taken: Cell<bool>,
    vms: Cell<usize>,
    /// VMs start in the order in which they were asked for.
    turn: Mutex<()>,
    freed: Notify,
}

/// The right to run one VM.
pub struct Place<'a> {
    room: &'a Room,
    is_first: bool,
    _cpus: Vec<LockedDir>,
}

impl Room {
    pub fn new(config: &Config, store: &Store) -> Self {
        Self {
            store: store.clone(),
            cpus: cpus(),
            slots: config.watch.concurrent_vms,
            spare_mib: config.watch.spare_memory_mib.into(),
            max_vms: config.sandbox.vms_per_heal.into(),
            is_first_taken: Cell::new(false),
            vms: Cell::new(0),
            turn: Mutex::default(),
            freed: Notify::new(),
        }
    }

    /// How many VMs of that size the heal could run at once now, with those that it is running.
    pub fn vms_at_once(&self, machine: Machine) -> Result<usize> {
        let mut idle_cpus = 0;
        for cpu in cpu_names(self.cpus) {
            idle_cpus += usize::from(!self.store.is_claimed(&cpu)?);
        }
        let running = self.vms.get();
        let by_cpus = running + idle_cpus / usize::from(machine.vcpus);
        let by_memory = running.max(1) + self.further_guests(machine)?;
        Ok(by_cpus.min(by_memory).clamp(1, self.max_vms))
    }

    pub async fn wait_for(&self, machine: Machine) -> Result<Place<'_>> {
        let _turn = self.turn.lock().await;
        loop {
            if let Some(place) = self.try_take(machine).await? {
                return Ok(place);
            }
            drop(tokio::time::timeout(POLL_INTERVAL, self.freed.notified()).await);
        }
    }

    async fn try_take(&self, machine: Machine) -> Result<Option<Place<'_>>> {
        if self.vms.get() == self.max_vms {
            return Ok(None);
        }
        let _turn = self.store.claim_in_turn("room").await?;
        let idle = cpu_names(self.cpus).filter_map(|cpu| self.store.try_claim(&cpu).transpose());
        let cpus: Vec<_> = idle.take(machine.vcpus.into()).collect::<Result<_>>()?;
        let is_first = !self.is_first_taken.replace(true);
        if !is_first {
            if cpus.len() < machine.vcpus.into() || self.further_guests(machine)? == 0 {
                return Ok(None);
            }
            promise(&cpus[0], machine.host_memory_mib())?;
        }
        self.vms.update(|count| count + 1);
        Ok(Some(Place {
            room: self,
            is_first,
            _cpus: cpus,
        }))
    }

    /// How many more fit in memory. The first guest's share is left over, since a heal that a
    /// person started has been promised none.
    fn further_guests(&self, machine: Machine) -> Result<usize> {
        let free = Memory::now(&self.store, self.slots)?.free(self.spare_mib);
        let guests = usize::try_from(free / machine.host_memory_mib());
        Ok(guests.unwrap_or(usize::MAX).saturating_sub(1))
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let room = self.room;
        room.is_first_taken
            .update(|is_taken| is_taken && !self.is_first);
        room.vms.update(|count| count - 1);
        room.freed.notify_one();
    }
}

pub(super) fn cpus() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The claims that running VMs hold, one for each of their vCPUs.
pub(super) fn cpu_names(count: usize) -> impl Iterator<Item = String> {
    (0..count).map(|number| format!("cpu-{number}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const SMALL: Machine = Machine {
        vcpus: 1,
        memory_mib: 1,
        disk_mib: 64,
    };

    fn room(root: &tempfile::TempDir, cpus: usize, max_vms: usize) -> Room {
        Room {
            cpus,
            max_vms,
            spare_mib: 0,
            ..Room::new(&Config::default(), &Store::open(root.path()).unwrap())
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, ..crate::seeded() })]

        #[test]
        fn a_heal_always_gets_one_vm_and_further_ones_only_on_idle_cpus(
            cpus in 1..6usize,
            max_vms in 1..4usize,
            vcpus in 1..3u8,
            moves in prop::collection::vec((0..2usize, any::<Option<prop::sample::Index>>()), 0..16),
        ) {
            let root = tempfile::tempdir().unwrap();
            let heals = [room(&root, cpus, max_vms), room(&root, cpus, max_vms)];
            let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
            let machine = Machine { vcpus, ..SMALL };
            let mut places: [Vec<Place>; 2] = [Vec::new(), Vec::new()];
            for (heal, stopped) in moves {
                let busy: usize = places.iter().flatten().map(|it| it._cpus.len()).sum();
                let own = &mut places[heal];
                if let Some(index) = stopped.filter(|_| !own.is_empty()) {
                    own.remove(index.index(own.len()));
                    continue;
                }
                let has_first = own.iter().any(|it| it.is_first);
                let fits = own.len() < max_vms && (!has_first || busy + usize::from(vcpus) <= cpus);
                let place = runtime.block_on(heals[heal].try_take(machine)).unwrap();
                prop_assert_eq!(place.is_some(), fits);
                own.extend(place);
            }
        }
    }

    #[tokio::test]
    async fn another_heals_vms_leave_less_room() {
        let root = tempfile::tempdir().unwrap();
        let [one, other] = [room(&root, 3, 8), room(&root, 3, 8)];
        let _place = one.wait_for(SMALL).await.unwrap();
        let counts = [one.vms_at_once(SMALL), other.vms_at_once(SMALL)];
        assert_eq!(counts.map(Result::unwrap), [3, 2]);
    }

    #[tokio::test]
    async fn a_further_vm_needs_memory_and_is_promised_it() {
        let root = tempfile::tempdir().unwrap();
        let room = room(&root, 4, 8);
        let first = room.wait_for(SMALL).await.unwrap();
        let huge = Machine {
            memory_mib: u32::MAX,
            ..SMALL
        };
        assert!(room.try_take(huge).await.unwrap().is_none());
        assert_eq!(room.vms_at_once(huge).unwrap(), 1);
        let second = room.wait_for(SMALL).await.unwrap();
        drop(first);
        let promised = Memory::now(&room.store, 0).unwrap().promised;
        assert_eq!(promised, if cpus() > 1 { 257 } else { 0 });
        drop(second);
    }
}
