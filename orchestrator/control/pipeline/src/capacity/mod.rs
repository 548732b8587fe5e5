//! Whether the host has the memory and disk for one more heal, and the room for one more of its VMs.

mod room;

pub use room::{Place, Room};

use healhost_base::fs::Volume;
use healhost_base::{Context, LockedDir, Result, Store};
use healhost_config::Config;
use healhost_sandbox::Machine;

/// The file, in a slot's or a CPU's claim, that has the memory that its holder may come to use.
const PROMISE: &str = "memory_mib";

/// What is set aside for a heal's own process, when its VMs are on workers.
const FLEET_HEAL_MIB: u64 = 64;

/// In MiB.
#[derive(Clone, Copy)]
struct Memory {
    total: u64,
    available: u64,
    /// Reserved for running heals. A guest takes its memory only as it touches it.
    promised: u64,
}

/// The name of the claim that each unattended heal holds one of.
pub fn slot_name(number: u32) -> String {
    format!("slot-{number}")
}

pub fn slots_taken(config: &Config, store: &Store) -> Result<usize> {
    let slots = (0..config.watch.concurrent_vms).map(slot_name);
    slots
        .map(|slot| store.is_claimed(&slot).map(usize::from))
        .sum()
}

/// Why a heal with guests of that size must wait, if it must.
pub fn shortage(config: &Config, store: &Store, machine: Machine) -> Result<Option<String>> {
    if let Some((_, why)) = missing_disk(config, store, machine)? {
        return Ok(Some(why));
    }
    let spare = config.watch.spare_memory_mib.into();
    let memory = Memory::now(store, config.watch.concurrent_vms)?;
    Ok(memory.shortage(heal_mib(store, machine), spare))
}

/// What a heal takes of this host's memory.
fn heal_mib(store: &Store, machine: Machine) -> u64 {
    match healhost_fleet::is_set_up(store.root()) {
        true => FLEET_HEAL_MIB,
        false => machine.host_memory_mib(),
    }
}

/// How many MiB of disk are lacking, and a sentence that says so.
fn missing_disk(config: &Config, store: &Store, machine: Machine) -> Result<Option<(u64, String)>> {
    let spare = u64::from(config.watch.spare_disk_mib);
    // A new baseline holds the guest's whole memory.
    let snapshot = spare + u64::from(machine.memory_mib);
    let sandbox = config.service.sandbox_root(store.root());
    for (directory, needed) in [(sandbox, snapshot), (store.root(), spare)] {
        let free = Volume::of(directory)?.free_bytes >> 20;
        let directory = directory.display();
        if free < needed {
            let why = format!(
                "a heal needs {needed} MiB of disk, and {directory} has {free} free \
                 (`watch.spare_disk_mib`)"
            );
            return Ok(Some((needed - free, why)));
        }
    }
    Ok(None)
}

/// Frees `mib` from the caches.
///
/// On a volume smaller than `sandbox.cache_mib`, the caches would otherwise stop heals for good.
/// They stay if even all of them would not be enough.
fn evict(config: &Config, store: &Store, mib: u64) -> Result<()> {
    let caches = crate::sandbox::shrink(config, store, u64::MAX, true)?;
    let bytes = (mib + 1) << 20;
    if caches.kept_bytes - caches.in_use_bytes >= bytes {
        crate::sandbox::shrink(config, store, caches.kept_bytes - bytes, false)?;
    }
    Ok(())
}

/// Promises the memory to the holder of `slot`, or says why it must wait.
pub async fn reserve(
    config: &Config,
    store: &Store,
    slot: &LockedDir,
    machine: Machine,
) -> Result<Option<String>> {
    let _turn = store.claim_in_turn("room").await?;
    if let Some((mib, _)) = missing_disk(config, store, machine)? {
        evict(config, store, mib)?;
    }
    let shortage = shortage(config, store, machine)?;
    if shortage.is_none() {
        promise(slot, heal_mib(store, machine))?;
    }
    Ok(shortage)
}

fn promise(claim: &LockedDir, mib: u64) -> Result<()> {
    std::fs::write(claim.path().join(PROMISE), mib.to_string()).context("reserve memory")
}

/// A line of `/proc/meminfo`.
pub fn memory_mib(name: &str) -> Result<u64> {
    let info = std::fs::read_to_string("/proc/meminfo").context("read /proc/meminfo")?;
    let line = info.lines().find_map(|line| line.strip_prefix(name));
    let kib = line.unwrap_or_default().trim().trim_end_matches(" kB");
    let kib: u64 = (kib.parse()).context(format_args!("read {name} in /proc/meminfo"))?;
    Ok(kib >> 10)
}

impl Memory {
    fn now(store: &Store, slots: u32) -> Result<Self> {
        let mut promised = 0;
        for claim in (0..slots)
            .map(slot_name)
            .chain(room::cpu_names(room::cpus()))
        {
            if let Ok(promise) = std::fs::read_to_string(store.claim_path(&claim).join(PROMISE))
                && store.is_claimed(&claim)?
            {
                promised += promise.parse().unwrap_or(0);
            }
        }
        Ok(Self {
            total: memory_mib("MemTotal:")?,
            available: memory_mib("MemAvailable:")?,
            promised,
        })
    }

    fn free(self, spare: u64) -> u64 {
        let unpromised = self.total.saturating_sub(self.promised);
        unpromised.min(self.available).saturating_sub(spare)
    }

    fn shortage(self, needed: u64, spare: u64) -> Option<String> {
        let free = self.free(spare);
        (free < needed).then(|| {
            format!(
                "a heal needs {needed} MiB of memory, and {free} can be spared \
                 (`watch.spare_memory_mib`)"
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn guests_that_have_touched_nothing_yet_are_never_promised_more_than_there_is(
            total in 0..8000u64,
            spare in 0..1000u64,
            heals in prop::collection::vec(1..3000u64, 1..12),
        ) {
            let mut memory = Memory { total, available: total, promised: 0 };
            for needed in heals {
                let fits = memory.promised + needed + spare <= total;
                prop_assert_eq!(memory.shortage(needed, spare).is_none(), fits);
                memory.promised += if fits { needed } else { 0 };
            }
        }
    }

    #[tokio::test]
    async fn a_promise_counts_for_as_long_as_its_slot_is_held() {
        let root = tempfile::tempdir().unwrap();
        let (mut config, store) = (Config::default(), Store::open(root.path()).unwrap());
        (config.watch.spare_disk_mib, config.watch.spare_memory_mib) = (0, 0);
        let machine = Machine {
            memory_mib: 256,
            ..config.machine()
        };
        let slot = store.claim(&slot_name(0)).unwrap();
        assert_eq!(
            reserve(&config, &store, &slot, machine).await.unwrap(),
            None
        );
        assert_eq!(Memory::now(&store, 1).unwrap().promised, 514);
        drop(slot);
        assert_eq!(Memory::now(&store, 1).unwrap().promised, 0);
    }
}
