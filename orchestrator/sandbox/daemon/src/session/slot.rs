//! What a VM needs of the host's kernel, which is slow to make and the same for every VM.

use super::BackgroundTasks;
use crate::network::Network;
use crate::uid::Uid;
use healhost_base::{Context, Result};
use healhost_sandbox_host::pid_namespace::PidNamespace;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// A user id, a network and a PID namespace. Each slot serves one VM, and is never reused.
#[derive(Debug)]
pub struct VmSlot {
    pub pid_namespace: PidNamespace,
    pub network: Network,
    pub tap: OwnedFd,
    pub uid: Uid,
}

impl VmSlot {
    pub fn with_firewall(first_uid: u32) -> Result<Self> {
        let slot = Self::without_firewall(first_uid)?;
        slot.network.load_rules().and(Ok(slot))
    }

    /// Leaves out the firewall. Only the benchmark uses this, to time a bare VMM.
    pub fn without_firewall(first_uid: u32) -> Result<Self> {
        let uid = Uid::lease(first_uid)?;
        let (network, tap) = Network::create(uid.id)?;
        Ok(Self {
            pid_namespace: PidNamespace::create().context("make a PID namespace")?,
            network,
            tap,
            uid,
        })
    }
}

/// Makes each slot while the VM before it runs.
#[derive(Debug)]
pub struct VmSlots {
    first_uid: u32,
    next: Arc<Mutex<Next>>,
}

#[derive(Debug, Default)]
struct Next {
    slot: Option<VmSlot>,
    is_pending: bool,
}

impl VmSlots {
    pub fn new(first_uid: u32) -> Self {
        let next = Arc::default();
        Self { first_uid, next }
    }

    pub fn prepare(&self, background: &BackgroundTasks, delay: Duration) {
        let next = self.next.clone();
        let first_uid = self.first_uid;
        {
            let mut next = lock(&next);
            if next.slot.is_some() || std::mem::replace(&mut next.is_pending, true) {
                return;
            }
        }
        background.start(delay, move || {
            // An error is dropped here, since `take` then tries again and reports it.
            *lock(&next) = Next {
                slot: VmSlot::with_firewall(first_uid).ok(),
                is_pending: false,
            };
        });
    }

    /// The one that is ready, or else a new one.
    pub fn take(&self) -> Result<VmSlot> {
        let next = lock(&self.next).slot.take();
        let usable = next.and_then(|mut slot| slot.pid_namespace.is_alive().then_some(slot));
        usable.map_or_else(|| VmSlot::with_firewall(self.first_uid), Ok)
    }
}

fn lock(next: &Mutex<Next>) -> MutexGuard<'_, Next> {
    next.lock().unwrap_or_else(PoisonError::into_inner)
}
