//! Runs one command within its limits, and ends all that it started.
#![allow(unsafe_code)]

use crate::cgroup::Cgroup;
use crate::channel::{CHUNK, Channel};
use crate::{Doing, disks};
use healhost_protocol::layout::WORKER_ID;
use healhost_protocol::{Exec, Exit, Frame, Limit, Reply, User};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{self, Gid, Pid, PidfdFlags, Resource, Rlimit, Uid, WaitOptions, WaitStatus};
use rustix::thread;
use std::ffi::CString;
use std::io::{self, PipeReader, PipeWriter, Read};
use std::os::fd::OwnedFd;
use std::os::unix::fs::fchown;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// How often the limits are looked at.
const TICK: Duration = Duration::from_millis(200);
const OPEN_FILES: u64 = 65536;

/// Runs commands. Making and removing a cgroup is much of a short one's time, so it keeps the last.
#[derive(Default)]
pub struct Runner {
    /// One that is as good as new.
    spare: Option<Cgroup>,
    /// One that is empty, and goes when the next is needed.
    spent: Option<Cgroup>,
}

impl Runner {
    pub fn run(&mut self, exec: &Exec, is_own: bool, channel: &mut Channel) -> io::Result<Exit> {
        let cgroup = self.cgroup(exec)?;
        let exit = run(exec, is_own, &cgroup, channel)?;
        // Any other command may have left shared memory, which would count against the next.
        match is_own && exit.passed() && !cgroup.ran_out_of_memory() {
            true => self.spare = Some(cgroup),
            false => self.spent = Some(cgroup),
        }
        Ok(exit)
    }

    pub fn detach(&mut self, exec: &Exec) -> io::Result<()> {
        let cgroup = self.cgroup(exec)?;
        spawn(exec, false, &cgroup, Stdio::null(), Stdio::null())?;
        // Dropping it would end the command.
        std::mem::forget(cgroup);
        Ok(())
    }

    fn cgroup(&mut self, exec: &Exec) -> io::Result<Cgroup> {
        self.spent = None;
        let mut cgroup = self.spare.take().map_or_else(Cgroup::create, Ok)?;
        cgroup.limit_processes(exec.limits.processes).and(Ok(cgroup))
    }
}

fn run(exec: &Exec, is_own: bool, cgroup: &Cgroup, channel: &mut Channel) -> io::Result<Exit> {
    let mut output = Output::new(exec.limits.output_bytes);
    let stdout = output.pipe(Frame::Data)?;
    let stderr = match exec.merge_output {
        true => stdout.try_clone()?,
        false => output.pipe(Frame::Stderr)?,
    };
    let child = spawn(exec, is_own, cgroup, stdout.into(), stderr.into())?;
    let exited = process::pidfd_open(child, PidfdFlags::empty())?;

    let started = Instant::now();
    let mut looked = started;
    let (mut status, mut stopped_by, mut disk_filled) = (None, None, false);
    while status.is_none() && stopped_by.is_none() {
        output.forward(channel, Some(&exited))?;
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

fn spawn(exec: &Exec, is_own: bool, cgroup: &Cgroup, stdout: Stdio, stderr: Stdio) -> io::Result<Pid> {
    let (program, arguments) = exec.argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let (entrance, user) = (cgroup.entrance()?, exec.user);
    let (root, cwd) = (CString::new(disks::ROOT)?, CString::new(&*exec.cwd)?);
    let mut command = Command::new(program);
    command.args(arguments).env_clear().envs(&exec.env);
    command.stdin(Stdio::null()).stdout(stdout).stderr(stderr);
    let confine = move || {
        rustix::io::write(&entrance, b"0")?;
        process::setsid()?;
        if is_own {
            // SAFETY: the call takes a number.
            unsafe { libc::personality(libc::ADDR_NO_RANDOMIZE.cast_unsigned().into()) };
        }
        process::chroot(&*root)?;
        let (current, maximum) = (Some(OPEN_FILES), Some(OPEN_FILES));
        process::setrlimit(Resource::Nofile, Rlimit { current, maximum })?;
        if user == User::Worker {
            thread::set_thread_groups(&[])?;
            thread::set_thread_gid(Gid::from_raw(WORKER_ID))?;
            thread::set_thread_uid(Uid::from_raw(WORKER_ID))?;
        }
        thread::set_no_new_privs(true)?;
        Ok(process::chdir(&*cwd)?)
    };
    // SAFETY: the closure makes system calls only, and this process has one thread.
    let child = unsafe { command.pre_exec(confine) }.spawn();
    let child = child.doing(format_args!("start {program} in {}", exec.cwd))?;
    Ok(Pid::from_child(&child))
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
    fn new(max_bytes: u64) -> Self {
        Self {
            pipes: Vec::new(),
            allowance: Some(max_bytes),
            buffer: vec![0; CHUNK],
        }
    }

    fn pipe(&mut self, wrap: Wrap) -> io::Result<PipeWriter> {
        let (reader, writer) = io::pipe()?;
        // Writing to /dev/stdout opens the pipe again, which only its owner may do.
        fchown(&writer, Some(WORKER_ID), Some(WORKER_ID))?;
        self.pipes.push((reader, wrap));
        Ok(writer)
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
