//! Work that nobody waits for: freeing a stopped VM, and making the next one's berth.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

/// Dropping it calls off those that have not begun, and waits for the rest.
#[derive(Debug, Default)]
pub struct Chores(Mutex<Vec<Chore>>);

#[derive(Debug)]
struct Chore {
    thread: JoinHandle<()>,
    /// A message ends the delay, and dropping it calls the chore off.
    call: Sender<()>,
}

impl Chores {
    /// One that is called off, or gets no thread, is dropped with all that it holds.
    pub fn start(&self, delay: Duration, work: impl FnOnce() + Send + 'static) {
        let (call, called) = mpsc::channel();
        let thread = std::thread::Builder::new().name("chore".into());
        let thread = thread.spawn(move || {
            if called.recv_timeout(delay) != Err(RecvTimeoutError::Disconnected) {
                work();
            }
        });
        let mut chores = self.all();
        chores.retain(|chore| !chore.thread.is_finished());
        chores.extend(thread.map(|thread| Chore { thread, call }));
    }

    /// Has all done now.
    pub fn finish(&self) {
        let chores = std::mem::take(&mut *self.all());
        for Chore { thread, call } in chores {
            let _ = call.send(());
            let _ = thread.join();
        }
    }

    fn all(&self) -> MutexGuard<'_, Vec<Chore>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Chores {
    fn drop(&mut self) {
        for Chore { thread, call } in self.all().drain(..) {
            drop(call);
            let _ = thread.join();
        }
    }
}
