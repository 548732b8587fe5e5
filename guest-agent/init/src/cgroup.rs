//! The cgroup that holds one command and all that it starts.

use crate::Context;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU32, Ordering};

/// Memory kept back from commands, so that the agent can always report.
const RESERVE_KIB: u64 = 24 << 10;

/// The kernel holds back a notice that follows another within 10 ms.
const MAX_WAIT: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 10_000_000,
};

pub struct Cgroup {
    path: String,
    processes: Option<u32>,
}

impl Cgroup {
    pub fn create() -> io::Result<Self> {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let number = NEXT.fetch_add(1, Ordering::Relaxed);
        let path = format!("/sys/fs/cgroup/command-{number}");
        fs::create_dir(&path).context("create a cgroup")?;
        let cgroup = Self {
            path,
            processes: None,
        };
        let available = field("/proc/meminfo", "MemAvailable:");
        let memory = available.saturating_sub(RESERVE_KIB).max(RESERVE_KIB);
        cgroup.write("memory.max", &format!("{memory}K"))?;
        Ok(cgroup)
    }

    pub fn limit_processes(&mut self, processes: u32) -> io::Result<()> {
        if self.processes.replace(processes) == Some(processes) {
            Ok(())
        } else {
            self.write("pids.max", &processes.to_string())
        }
    }

    /// Moves the calling process in.
    pub fn join(&self) -> io::Result<()> {
        self.write("cgroup.procs", "0")
    }

    pub fn refused_a_fork(&self) -> bool {
        self.event("pids.events", "max")
    }

    pub fn ran_out_of_memory(&self) -> bool {
        self.event("memory.events", "oom_kill")
    }

    /// Kills every process at once, so that none can fork its way out, and waits until all are gone.
    pub fn empty(&self) -> io::Result<()> {
        let events = File::open(format!("{}/cgroup.events", self.path))?;
        let mut text = [0; 64];
        loop {
            // Reading arms the file: any later change ends the wait.
            let length = events.read_at(&mut text, 0)?;
            if text[..length].starts_with(b"populated 0") {
                return Ok(());
            }
            self.write("cgroup.kill", "1")?;
            poll(&mut [PollFd::new(&events, PollFlags::PRI)], Some(&MAX_WAIT))?;
        }
    }

    fn event(&self, file: &str, name: &str) -> bool {
        field(&format!("{}/{file}", self.path), name) > 0
    }

    fn write(&self, file: &str, value: &str) -> io::Result<()> {
        fs::write(format!("{}/{file}", self.path), value).context(format_args!("write {file}"))
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        // Only a lost connection leaves processes here. A cgroup that stays costs nothing.
        if fs::remove_dir(&self.path).is_err() {
            let _ = self.write("cgroup.kill", "1");
        }
    }
}

/// The number after `name` in a file of `name value` lines, or 0.
fn field(path: &str, name: &str) -> u64 {
    let text = fs::read_to_string(path).unwrap_or_default();
    let mut words = text.split_whitespace().skip_while(|word| *word != name);
    words.nth(1).and_then(|word| word.parse().ok()).unwrap_or(0)
}
