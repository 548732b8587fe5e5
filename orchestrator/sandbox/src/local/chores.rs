//! Work that nobody waits for: freeing a stopped VM, and making the next one's berth.

use std::sync::{Mutex, PoisonError};
use std::thread::JoinHandle;

/// A chore gets about a tenth of a CPU that a VM wants too.
const NICENESS: i32 = 10;

/// Dropping it waits until all are done.
#[derive(Debug, Default)]
pub struct Chores(Mutex<Vec<JoinHandle<()>>>);

impl Chores {
    /// If no thread can be had, the chore is dropped at once, with all that it holds.
    pub fn start(&self, chore: impl FnOnce() + Send + 'static) {
        let thread = std::thread::Builder::new().name("chore".into()).spawn(|| {
            // On Linux this is the thread's own, and its children's.
            let _ = rustix::process::nice(NICENESS);
            chore();
        });
        let mut threads = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        threads.retain(|thread| !thread.is_finished());
        threads.extend(thread);
    }

    pub fn finish(&self) {
        let threads = std::mem::take(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner));
        threads.into_iter().for_each(|thread| drop(thread.join()));
    }
}

impl Drop for Chores {
    fn drop(&mut self) {
        self.finish();
    }
}
