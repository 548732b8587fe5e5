//! A VMM's process, and the end of its console.

use super::cgroup::Cgroup;
use crate::network::Network;
use healhost_base::{Context, Error, Result};
use healhost_sandbox_host::pid_namespace::{ChildProcess, PidNamespace};
use std::io::{self, PipeReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::thread::JoinHandle;

/// A guest can write to its console without end, so only this much is kept.
const CONSOLE_BYTES: usize = 16 << 10;

#[derive(Debug)]
pub struct Process {
    // The cgroup can be removed only after the process has been, so the order matters.
    child: ChildProcess,
    pub(super) cgroup: Option<Cgroup>,
    console: Option<JoinHandle<Vec<u8>>>,
}

impl Process {
    pub(super) fn spawn(
        mut command: Command,
        network: &Network,
        pid_namespace: PidNamespace,
        cgroup: Option<Cgroup>,
    ) -> Result<Self> {
        let action = format!("start {}", command.get_program().display());
        let (reader, writer) = io::pipe().context(&action)?;
        command.stdout(writer.try_clone().context(&action)?);
        command.stderr(writer).env_clear();
        Ok(Self {
            child: pid_namespace
                .spawn(command, || network.enter())
                .context(&action)?,
            cgroup,
            console: Some(std::thread::spawn(|| keep_tail(reader))),
        })
    }

    pub fn pid(&self) -> u32 {
        self.child.pid()
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.status().is_some()
    }

    pub fn kill(&mut self) {
        self.child.kill();
    }

    pub fn end(&mut self) {
        self.child.end();
    }

    /// If the VMM has ended by itself, says how, with the console's most telling line.
    pub fn cause_of_death(&mut self) -> Option<Error> {
        let status = self.child.status()?;
        if let Some(signal) = status.signal() {
            let death = format!("its VMM was killed by signal {signal}");
            // The others, such as SIGBUS or SIGABRT, come from what the VMM itself did.
            return Some(match signal {
                libc::SIGKILL | libc::SIGTERM | libc::SIGINT | libc::SIGHUP => Error::Killed(death),
                _ => Error::Internal(death),
            });
        }
        self.end();
        let console = self.console.take()?.join().ok()?;
        let console = String::from_utf8_lossy(&console);
        let mut lines = console.lines().map(str::trim).filter(|l| !l.is_empty());
        let telling = ["healhost-init:", "Kernel panic", "ERROR", "Error"]
            .iter()
            .find_map(|sign| lines.clone().find(|line| line.contains(sign)));
        let line = telling.or_else(|| lines.next_back()).unwrap_or("no output");
        let line: String = line.chars().take(300).collect();
        Some(Error::Internal(format!("its VMM ended ({status}): {line}")))
    }
}

pub fn private_memory(pid: u32) -> Result<u64> {
    let rollup = std::fs::read_to_string(format!("/proc/{pid}/smaps_rollup"));
    let rollup = rollup.context("read the VMM's use of memory")?;
    let private = rollup.lines().filter(|line| line.starts_with("Private_"));
    let kib = private.filter_map(|line| line.split_whitespace().nth(1)?.parse::<u64>().ok());
    Ok(kib.sum::<u64>() << 10)
}

fn keep_tail(mut console: PipeReader) -> Vec<u8> {
    let mut tail = Vec::new();
    let mut buffer = [0; 4096];
    while let Ok(length @ 1..) = console.read(&mut buffer) {
        tail.extend_from_slice(&buffer[..length]);
        tail.drain(..tail.len().saturating_sub(CONSOLE_BYTES));
    }
    tail
}
