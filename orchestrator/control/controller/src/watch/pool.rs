//! The subprocesses of `serve`, at most one for each repository.

use crate::live::Live;
use crate::subprocess::ConfigSource;
use healhost_base::{Context, LockedDir, Result};
use rustix::process::{Pid, Signal, kill_process};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::process::Child;

/// A subprocess that has no slot by then is held up, as by a fetch, and another may go ahead of it.
const START_UP: Duration = Duration::from_secs(3);
/// How many more subprocesses than slots there may be.
const MAX_HELD_UP: usize = 16;

struct Subprocess {
    child: Child,
    started_at: Instant,
    /// It reads its configuration from this, even after a reload.
    _config: Arc<ConfigSource>,
}

/// What outlasts a reload.
pub struct SubprocessPool {
    pub live: RefCell<Live>,
    subprocesses: RefCell<BTreeMap<String, Subprocess>>,
    claim: LockedDir,
}

impl SubprocessPool {
    pub fn new(live: RefCell<Live>, claim: LockedDir) -> Self {
        let subprocesses = RefCell::default();
        Self {
            live,
            subprocesses,
            claim,
        }
    }

    pub fn update(&self, change: impl FnOnce(&mut Live)) {
        change(&mut self.live.borrow_mut());
        self.live.borrow().write(&self.claim);
    }

    pub fn running(&self) -> usize {
        self.reap(|_| {});
        self.subprocesses.borrow().len()
    }

    /// Has each subprocess end its heal as an error, and waits for that.
    pub async fn cancel(&self) -> Result<()> {
        let mut subprocesses = self.subprocesses.take();
        subprocesses.values().for_each(|it| terminate(&it.child));
        for Subprocess { child, .. } in subprocesses.values_mut() {
            child.wait().await.context("wait for a subprocess")?;
        }
        Ok(())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.subprocesses.borrow().is_empty()
    }

    pub(super) fn has_subprocess(&self, repo: &str) -> bool {
        self.subprocesses.borrow().contains_key(repo)
    }

    /// Whether another subprocess could expect one of the `slots`, of which `taken` are claimed.
    pub(super) fn has_room(&self, slots: usize, taken: usize) -> bool {
        let subprocesses = self.subprocesses.borrow();
        let starting = (subprocesses.values()).filter(|it| it.started_at.elapsed() < START_UP);
        subprocesses.len() < slots
            || (taken + starting.count() < slots && subprocesses.len() < slots + MAX_HELD_UP)
    }

    pub(super) fn add(&self, repo: &str, child: Child, config: &Arc<ConfigSource>) {
        let subprocess = Subprocess {
            child,
            started_at: Instant::now(),
            _config: config.clone(),
        };
        self.subprocesses
            .borrow_mut()
            .insert(repo.to_owned(), subprocess);
    }

    /// A subprocess that made a heal exits 0.
    pub(super) fn reap(&self, mut healed: impl FnMut(&str)) {
        (self.subprocesses.borrow_mut()).retain(|name, subprocess| {
            match subprocess.child.try_wait() {
                Ok(Some(status)) if status.success() => {
                    healed(name);
                    false
                }
                other => matches!(other, Ok(None)),
            }
        });
    }
}

pub(super) fn terminate(child: &Child) {
    // Until it is reaped, no other process can have its id.
    let id = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
    id.map(|id| kill_process(id, Signal::TERM));
}
