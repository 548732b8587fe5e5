//! A process that is forked, and put in its cgroup and root, before its command is known.
//!
//! That is most of what a start costs, and this way it is done while the agent would be idle, or
//! before the snapshot. The process stays root until it has its command, so no other can touch it.
#![allow(unsafe_code)]

use crate::cgroup::Cgroup;
use crate::{Context, disks};
use healhost_protocol::layout::WORKER_ID;
use healhost_protocol::{Exec, User};
use rustix::process::{self, Gid, Pid, PidfdFlags, Resource, Rlimit, Uid, WaitOptions};
use rustix::thread;
use std::convert::Infallible;
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::fchown;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

const OPEN_FILES: u64 = 65536;
const READY: u8 = 0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StartMode {
    Plain,
    /// Its addresses are not randomised.
    Own,
    /// Its output goes nowhere.
    Detached,
}

pub struct Launcher {
    orders: PipeWriter,
    /// It carries [`READY`], and then nothing, or why the command did not start.
    answers: PipeReader,
    child: Child,
}

pub struct Child {
    pub pid: Pid,
    /// Readable once the process has ended.
    pub exited: OwnedFd,
    pub stdout: PipeReader,
    pub stderr: PipeReader,
    pub cgroup: Cgroup,
}

/// The child's ends of the pipes.
struct Ends {
    orders: PipeReader,
    stdout: PipeWriter,
    stderr: PipeWriter,
}

impl Launcher {
    pub fn fork(processes: u32) -> io::Result<Self> {
        let mut cgroup = Cgroup::create()?;
        cgroup.limit_processes(processes)?;
        let ((their_orders, orders), (mut answers, mut answer)) = (io::pipe()?, io::pipe()?);
        let ((stdout, their_stdout), (stderr, their_stderr)) = (output_pipe()?, output_pipe()?);
        let ends = Ends {
            orders: their_orders,
            stdout: their_stdout,
            stderr: their_stderr,
        };
        // SAFETY: this process has one thread, so its child may do anything.
        let pid = match unsafe { libc::fork() } {
            ..0 => return Err(io::Error::last_os_error()).context("fork"),
            pid => Pid::from_raw(pid),
        };
        let Some(pid) = pid else {
            drop((orders, answers, stdout, stderr));
            let Err(why) = ends.obey(&cgroup, &mut answer);
            let _ = write!(answer, "{why}");
            // SAFETY: it ends the child without dropping what is its parent's.
            unsafe { libc::_exit(127) }
        };
        drop((ends, answer));
        let mut first = [0];
        answers
            .read_exact(&mut first)
            .context("hear a new process")?;
        if first != [READY] {
            let why = io::read_to_string(first.chain(answers))?;
            return Err(io::Error::other(why));
        }
        let exited = process::pidfd_open(pid, PidfdFlags::empty())?;
        Ok(Self {
            orders,
            answers,
            child: Child {
                pid,
                exited,
                stdout,
                stderr,
                cgroup,
            },
        })
    }

    /// The waiting process can be killed, by a command that runs as root or for lack of memory.
    pub fn is_waiting(&self) -> bool {
        matches!(
            process::waitpid(Some(self.child.pid), WaitOptions::NOHANG),
            Ok(None)
        )
    }

    pub fn start(mut self, exec: &Exec, start_mode: StartMode) -> io::Result<Child> {
        let program = exec.argv.first().ok_or(io::ErrorKind::InvalidInput)?;
        self.child.cgroup.limit_processes(exec.limits.processes)?;
        let mut order = serde_json::to_vec(exec)?;
        order.push(start_mode as u8);
        self.orders.write_all(&order).context("pass a command on")?;
        drop(self.orders);
        match io::read_to_string(self.answers)? {
            why if why.is_empty() => Ok(self.child),
            why => {
                Err(io::Error::other(why)).context(format_args!("start {program} in {}", exec.cwd))
            }
        }
    }

    /// Ends the process, which holds the root that it is in.
    pub fn dismiss(self) {
        drop(self.orders);
        let _ = process::waitpid(Some(self.child.pid), WaitOptions::empty());
    }
}

impl Ends {
    fn obey(mut self, cgroup: &Cgroup, answer: &mut PipeWriter) -> io::Result<Infallible> {
        let nothing = File::options().read(true).write(true).open("/dev/null")?;
        cgroup.join()?;
        process::setsid()?;
        let outside = File::open("/")?;
        process::chroot(disks::ROOT)?;
        let current = Some(OPEN_FILES);
        let maximum = Some(OPEN_FILES);
        process::setrlimit(Resource::Nofile, Rlimit { current, maximum })?;
        thread::set_no_new_privs(true)?;
        answer.write_all(&[READY])?;

        let mut order = Vec::new();
        self.orders.read_to_end(&mut order)?;
        let start_mode = order.pop().ok_or(io::ErrorKind::UnexpectedEof)?;
        let exec: Exec = serde_json::from_slice(&order)?;
        let (program, arguments) = exec.argv.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let (stdout, stderr): (Stdio, Stdio) = if start_mode == StartMode::Detached as u8 {
            (nothing.try_clone()?.into(), nothing.try_clone()?.into())
        } else if exec.merge_output {
            (self.stdout.try_clone()?.into(), self.stdout.into())
        } else {
            (self.stdout.into(), self.stderr.into())
        };
        if start_mode == StartMode::Own as u8 {
            // SAFETY: the call takes a number.
            unsafe { libc::personality(libc::ADDR_NO_RANDOMIZE.cast_unsigned().into()) };
        }
        if exec.user == User::WorkerWithNamespaces {
            leave_chroot_for_mount(&outside)?;
        }
        if exec.user != User::Root {
            thread::set_thread_groups(&[])?;
            thread::set_thread_gid(Gid::from_raw(WORKER_ID))?;
            thread::set_thread_uid(Uid::from_raw(WORKER_ID))?;
        }
        process::chdir(&exec.cwd)?;
        let mut command = Command::new(program);
        command.args(arguments).env_clear().envs(&exec.env);
        Err(command.stdin(nothing).stdout(stdout).stderr(stderr).exec())
    }
}

/// The kernel refuses a user namespace to a process in a chroot. This keeps the same root, but
/// makes it that of a new mount namespace.
fn leave_chroot_for_mount(outside: &File) -> io::Result<()> {
    process::fchdir(outside)?;
    process::chroot(".")?;
    // SAFETY: only the mount namespace is unshared, and no descriptor.
    unsafe { thread::unshare_unsafe(thread::UnshareFlags::NEWNS) }?;
    process::chdir(disks::ROOT)?;
    rustix::mount::mount_move(".", "/")?;
    Ok(process::chroot(".")?)
}

fn output_pipe() -> io::Result<(PipeReader, PipeWriter)> {
    let (reader, writer) = io::pipe()?;
    // Writing to /dev/stdout opens the pipe again, which only its owner may do.
    fchown(&writer, Some(WORKER_ID), Some(WORKER_ID))?;
    Ok((reader, writer))
}
