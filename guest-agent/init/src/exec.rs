//! Runs one command within its limits, and ends all that it started.

use crate::cgroup::Cgroup;
use crate::channel::{CHUNK, Channel};
use crate::disks;
use crate::launcher::{Child, Launcher, StartMode};
use healhost_protocol::{Exec, Exit, Frame, Limit, Reply};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{self, Pid, WaitOptions, WaitStatus};
use std::io::{self, PipeReader, Read};
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

/// How often the limits are looked at.
const TICK: Duration = Duration::from_millis(200);

#[derive(Default)]
pub struct Runner {
    next: Option<Launcher>,
    /// The last command's cgroup, which is removed after the reply.
    spent: Option<Cgroup>,
    /// The last command's limit, which the next will probably have too.
    processes: u32,
}

impl Runner {
    /// Gets ready for a command. If that fails, the command's own attempt reports it.
    pub fn get_ready(&mut self) {
        self.spent = None;
        if self.next.is_none() {
            self.next = Launcher::fork(self.processes).ok();
        }
    }

    /// Ends the waiting launcher, whose chroot would keep the disks from being unmounted.
    pub fn stand_down(&mut self) {
        if let Some(launcher) = self.next.take() {
            launcher.dismiss();
        }
    }

    pub fn run(
        &mut self,
        exec: &Exec,
        start_mode: StartMode,
        channel: &mut Channel,
    ) -> io::Result<Exit> {
        let child = self.start(exec, start_mode)?;
        let pipes: [(_, Wrap); 2] = [(child.stdout, Frame::Data), (child.stderr, Frame::Stderr)];
        let output = Output::new(pipes.into(), exec.limits.output_bytes);
        let exit = follow(
            exec,
            (child.pid, &child.exited, &child.cgroup),
            output,
            channel,
        )?;
        self.spent = Some(child.cgroup);
        Ok(exit)
    }

    pub fn detach(&mut self, exec: &Exec) -> io::Result<()> {
        // Dropping it would end the command.
        std::mem::forget(self.start(exec, StartMode::Detached)?.cgroup);
        Ok(())
    }

    fn start(&mut self, exec: &Exec, start_mode: StartMode) -> io::Result<Child> {
        self.processes = exec.limits.processes;
        let launcher = self.next.take().filter(Launcher::is_waiting);
        let launcher = launcher.map_or_else(|| Launcher::fork(self.processes), Ok)?;
        launcher.start(exec, start_mode)
    }
}

fn follow(
    exec: &Exec,
    (child, exited, cgroup): (Pid, &OwnedFd, &Cgroup),
    mut output: Output,
    channel: &mut Channel,
) -> io::Result<Exit> {
    let started = Instant::now();
    let mut looked = started;
    let mut status = None;
    let mut stopped_by = None;
    let mut disk_filled = false;
    while status.is_none() && stopped_by.is_none() {
        output.forward(channel, Some(exited))?;
        status = reap(child);
        if output.is_over_limit() {
            stopped_by = Some(Limit::Output);
        } else if status.is_some() || looked.elapsed() >= TICK {
            looked = Instant::now();
            let has_passed = status.and_then(WaitStatus::exit_status) == Some(0);
            disk_filled |= !has_passed && disks::is_full();
            let late = started.elapsed() >= Duration::from_millis(exec.limits.timeout_ms);
            if cgroup.refused_a_fork() {
                stopped_by = Some(Limit::Processes);
            } else if late && status.is_none() {
                stopped_by = Some(Limit::Time);
            }
        }
    }

    // Every orphan is PID 1's child, so without a child there is nothing to kill.
    if has_children() {
        cgroup.empty()?;
        reap(child);
    }
    while !output.is_over_limit() && output.forward(channel, None)? {}

    let code = status.and_then(WaitStatus::exit_status);
    let limit = match stopped_by {
        _ if output.is_over_limit() => Some(Limit::Output),
        None if code == Some(0) => None,
        // A command that ran out of something often hangs, and the shortage is the better reason.
        None | Some(Limit::Time) if cgroup.ran_out_of_memory() => Some(Limit::Memory),
        None | Some(Limit::Time) if disk_filled => Some(Limit::Disk),
        other => other,
    };
    Ok(Exit { code, limit })
}

/// Reaps every ended process, as PID 1 must, and returns the status of `child` if it was one.
fn reap(child: Pid) -> Option<WaitStatus> {
    let mut found = None;
    while let Ok(Some((pid, status))) = process::wait(WaitOptions::NOHANG) {
        if pid == child {
            found = Some(status);
        }
    }
    found
}

fn has_children() -> bool {
    !matches!(process::wait(WaitOptions::NOHANG), Err(Errno::CHILD))
}

type Wrap = fn(Vec<u8>) -> Frame<Reply>;

/// A command's pipes, and how much more they may carry.
struct Output {
    pipes: Vec<(PipeReader, Wrap)>,
    /// `None` once the command has written more than it may.
    allowance: Option<u64>,
    buffer: Vec<u8>,
}

impl Output {
    fn new(pipes: Vec<(PipeReader, Wrap)>, max_bytes: u64) -> Self {
        Self {
            pipes,
            allowance: Some(max_bytes),
            buffer: vec![0; CHUNK],
        }
    }

    fn is_over_limit(&self) -> bool {
        self.allowance.is_none()
    }

    /// Sends what is ready, and says whether a pipe was. Given `exited`, it first waits up to a
    /// tick for output or for that descriptor.
    fn forward(&mut self, channel: &mut Channel, exited: Option<&OwnedFd>) -> io::Result<bool> {
        let pipes = self.pipes.iter();
        let mut watched: Vec<_> = pipes
            .map(|(pipe, _)| PollFd::new(pipe, PollFlags::IN))
            .collect();
        watched.extend(exited.map(|exited| PollFd::new(exited, PollFlags::IN)));
        let wait = exited.map_or(Duration::ZERO, |_| TICK);
        poll(&mut watched, Timespec::try_from(wait).ok().as_ref())?;
        let ready: Vec<usize> = (0..self.pipes.len())
            .filter(|index| !watched[*index].revents().is_empty())
            .collect();

        for &index in ready.iter().rev() {
            let (pipe, wrap) = &mut self.pipes[index];
            let length = pipe.read(&mut self.buffer)?;
            self.allowance = self
                .allowance
                .and_then(|left| left.checked_sub(length as u64));
            if length == 0 {
                self.pipes.remove(index);
            } else if self.allowance.is_some() {
                channel.send(&wrap(self.buffer[..length].to_vec()))?;
            }
        }
        Ok(!ready.is_empty())
    }
}
