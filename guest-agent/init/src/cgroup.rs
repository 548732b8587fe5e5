//! The cgroup that holds one command and all that it starts.

use crate::Doing;
use std::fs::{self, File};
use std::io;
use std::sync::atomic::{AtomicU32, Ordering};

/// Memory kept back from commands, so that the agent can always report.
const RESERVE_KIB: u64 = 24 << 10;

pub struct Cgroup {
    path: String,
}

impl Cgroup {
    pub fn create(processes: u32) -> io::Result<Self> {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let number = NEXT.fetch_add(1, Ordering::Relaxed);
        let path = format!("/sys/fs/cgroup/command-{number}");
        fs::create_dir(&path).doing("create a cgroup")?;
        let cgroup = Self { path };
        cgroup.write("pids.max", &processes.to_string())?;
        let available = field("/proc/meminfo", "MemAvailable:");
        let memory = available.saturating_sub(RESERVE_KIB).max(RESERVE_KIB);
        cgroup.write("memory.max", &format!("{memory}K"))?;
        Ok(cgroup)
    }

    /// The file to which a process writes `0` to join.
    pub fn entrance(&self) -> io::Result<File> {
        File::create(format!("{}/cgroup.procs", self.path))
    }

    pub fn refused_a_fork(&self) -> bool {
        self.event("pids.events", "max")
    }

    pub fn ran_out_of_memory(&self) -> bool {
        self.event("memory.events", "oom_kill")
    }

    pub fn is_populated(&self) -> bool {
        self.event("cgroup.events", "populated")
    }

    /// Kills every process at once, so that none can fork its way out.
    pub fn kill(&self) -> io::Result<()> {
        self.write("cgroup.kill", "1")
    }

    fn event(&self, file: &str, name: &str) -> bool {
        field(&format!("{}/{file}", self.path), name) > 0
    }

    fn write(&self, file: &str, value: &str) -> io::Result<()> {
        fs::write(format!("{}/{file}", self.path), value).doing(format_args!("write {file}"))
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        // Only a lost connection leaves processes here. A cgroup that stays costs nothing.
        let _ = self.kill();
        let _ = fs::remove_dir(&self.path);
    }
}

/// The number after `name` in a file of `name value` lines, or 0.
fn field(path: &str, name: &str) -> u64 {
    let text = fs::read_to_string(path).unwrap_or_default();
    let mut words = text.split_whitespace().skip_while(|word| *word != name);
    words.nth(1).and_then(|word| word.parse().ok()).unwrap_or(0)
}
