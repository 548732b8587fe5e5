//! What a VM needs of the host's kernel, which is slow to make and the same for every VM.

use super::Chores;
use crate::lifeline::Lifeline;
use crate::namespace::Namespace;
use crate::uid::Uid;
use healhost_base::{Context, Result};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// It serves one VM, and goes with it.
#[derive(Debug)]
pub struct Berth {
    pub lifeline: Lifeline,
    pub namespace: Namespace,
    pub tap: OwnedFd,
    pub uid: Uid,
}

impl Berth {
    pub fn walled(first_uid: u32) -> Result<Self> {
        let berth = Self::without_rules(first_uid)?;
        berth.namespace.load_rules().and(Ok(berth))
    }

    /// For the floor alone.
    pub fn without_rules(first_uid: u32) -> Result<Self> {
        let uid = Uid::lease(first_uid)?;
        let (namespace, tap) = Namespace::create(uid.id)?;
        Ok(Self {
            lifeline: Lifeline::create().context("make a PID namespace")?,
            namespace,
            tap,
            uid,
        })
    }
}

/// Makes each berth while the VM before it runs.
#[derive(Debug)]
pub struct Berths {
    first_uid: u32,
    next: Arc<Mutex<Next>>,
}

#[derive(Debug, Default)]
struct Next {
    berth: Option<Berth>,
    is_on_order: bool,
}

impl Berths {
    pub fn new(first_uid: u32) -> Self {
        let next = Arc::default();
        Self { first_uid, next }
    }

    pub fn prepare(&self, chores: &Chores, delay: Duration) {
        let (next, first_uid) = (self.next.clone(), self.first_uid);
        {
            let mut next = lock(&next);
            if next.berth.is_some() || std::mem::replace(&mut next.is_on_order, true) {
                return;
            }
        }
        chores.start(delay, move || {
            // Whoever finds none makes one, and so learns what is wrong.
            let (berth, is_on_order) = (Berth::walled(first_uid).ok(), false);
            *lock(&next) = Next { berth, is_on_order };
        });
    }

    /// The one that is ready, or else a new one.
    pub fn take(&self) -> Result<Berth> {
        let next = lock(&self.next).berth.take();
        let whole = next.and_then(|mut berth| berth.lifeline.is_whole().then_some(berth));
        whole.map_or_else(|| Berth::walled(self.first_uid), Ok)
    }
}

fn lock(next: &Mutex<Next>) -> MutexGuard<'_, Next> {
    next.lock().unwrap_or_else(PoisonError::into_inner)
}
