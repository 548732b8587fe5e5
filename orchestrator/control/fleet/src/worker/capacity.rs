//! A worker's free CPUs and memory, which it alone hands out.

use crate::message::{Report, VERSION, room_for};
use healhost_domain::fleet::Room;
use healhost_sandbox::{Machine, Vmm};
use tokio::sync::watch;

/// As many as a sandbox keeps by default.
const REMEMBERED_BASELINES: usize = 32;

#[derive(Clone)]
pub struct Capacity(watch::Sender<Report>);

/// Dropping it gives the room back.
pub struct Slot {
    capacity: Capacity,
    room: Room,
}

impl Capacity {
    pub fn new(size: Room, vmm: Vmm) -> Self {
        Self(watch::Sender::new(Report {
            version: VERSION.to_owned(),
            vmm: vmm.name().to_owned(),
            size,
            free: size,
            ..Report::default()
        }))
    }

    pub fn report(&self) -> Report {
        self.0.borrow().clone()
    }

    pub fn changes(&self) -> watch::Receiver<Report> {
        self.0.subscribe()
    }

    /// Even a refusal counts as a change, since the controller's picture was out of date.
    pub fn take(&self, machine: Machine, baseline: String) -> Option<Slot> {
        let mut taken = None;
        self.0.send_modify(|report| {
            let room = room_for(machine).on(report.size);
            if let Some(free) = report.free.less(room).filter(|_| !report.is_stopping) {
                (report.free, taken) = (free, Some(room));
                report.jobs += 1;
                report.baselines.retain(|other| *other != baseline);
                report.baselines.insert(0, baseline);
                report.baselines.truncate(REMEMBERED_BASELINES);
            }
        });
        taken.map(|room| Slot {
            capacity: self.clone(),
            room,
        })
    }

    /// Refuses every job from now on. The future ends when the last one has.
    pub fn close(&self) -> impl Future<Output = ()> + use<> {
        self.0.send_modify(|report| report.is_stopping = true);
        let mut changes = self.changes();
        async move { drop(changes.wait_for(|report| report.jobs == 0).await) }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.capacity.0.send_modify(|report| {
            report.free.vcpus += self.room.vcpus;
            report.free.memory_mib += self.room.memory_mib;
            report.jobs -= 1;
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_more_is_handed_out_than_there_is_and_nothing_once_it_stops() {
        let size = Room {
            vcpus: 3,
            memory_mib: 1200,
        };
        let capacity = Capacity::new(size, Vmm::Qemu);
        let take = |vcpus| {
            let machine = Machine {
                vcpus,
                memory_mib: 256,
                disk_mib: 64,
            };
            capacity.take(machine, String::new())
        };
        let slots = [take(1), take(3), take(1), take(1)];
        assert_eq!(
            slots.each_ref().map(Option::is_some),
            [true, false, true, false]
        );
        drop(slots);
        assert_eq!((capacity.report().free, capacity.report().jobs), (size, 0));
        drop(capacity.close());
        assert!(take(1).is_none());
    }
}
