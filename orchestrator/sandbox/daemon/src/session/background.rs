//! Work that nobody waits for: freeing a stopped VM, and making the next one's slot.

use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

/// Dropping it cancels the tasks that have not begun, and waits for the rest.
#[derive(Debug, Default)]
pub struct BackgroundTasks(Mutex<Vec<Task>>);

#[derive(Debug)]
struct Task {
    thread: JoinHandle<()>,
    /// A message ends the delay, and dropping it cancels the task.
    start: Sender<()>,
}

impl BackgroundTasks {
    /// A task that is cancelled, or gets no thread, is dropped with all that it holds.
    pub fn start(&self, delay: Duration, work: impl FnOnce() + Send + 'static) {
        let (start, started) = mpsc::channel();
        let thread = std::thread::Builder::new().name("background".into());
        let thread = thread.spawn(move || {
            if started.recv_timeout(delay) != Err(RecvTimeoutError::Disconnected) {
                work();
            }
        });
        let mut tasks = self.all();
        tasks.retain(|task| !task.thread.is_finished());
        tasks.extend(thread.map(|thread| Task { thread, start }));
    }

    /// Skips the delays, and waits for every task.
    pub fn finish(&self) {
        let tasks = std::mem::take(&mut *self.all());
        for Task { thread, start } in tasks {
            let _ = start.send(());
            let _ = thread.join();
        }
    }

    fn all(&self) -> MutexGuard<'_, Vec<Task>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for BackgroundTasks {
    fn drop(&mut self) {
        for Task { thread, start } in self.all().drain(..) {
            drop(start);
            let _ = thread.join();
        }
    }
}
