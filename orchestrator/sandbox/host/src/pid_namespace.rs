//! A process that cannot outlive the one that started it.
//!
//! It runs in a PID namespace whose init is `cat`, reading a pipe from the parent. However the
//! parent ends, the pipe closes, `cat` exits, and the kernel kills the rest of the namespace.
//! `PR_SET_PDEATHSIG` would not do: the jailer's change of uid clears it.
#![allow(unsafe_code)]

use crate::program;
use rustix::process::{Pid, PidfdFlags};
use rustix::thread::{ThreadNameSpaceType, UnshareFlags};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};

/// The PID namespace, held by its init. Dropping it kills all that is in it.
#[derive(Debug)]
pub struct PidNamespace(Child);

impl PidNamespace {
    pub fn create() -> io::Result<Self> {
        on_own_thread(|| {
            // SAFETY: the descriptor table stays shared.
            unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWPID) }?;
            let mut init = Command::new("cat");
            init.env_clear().env("PATH", program::SYSTEM_PATH);
            init.stdin(Stdio::piped()).stdout(Stdio::null());
            let init = init.stderr(Stdio::null()).process_group(0);
            init.spawn().map(Self)
        })
    }

    /// A namespace whose init has died takes no process.
    pub fn is_alive(&mut self) -> bool {
        matches!(self.0.try_wait(), Ok(None))
    }

    /// Starts `command` from a new thread, in the namespaces that `enter` puts that thread in.
    pub fn spawn(
        self,
        mut command: Command,
        enter: impl FnOnce() -> io::Result<()> + Send,
    ) -> io::Result<ChildProcess> {
        // SAFETY: the closure makes one system call.
        unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
        let init = rustix::process::pidfd_open(Pid::from_child(&self.0), PidfdFlags::empty())?;
        let child = on_own_thread(move || {
            enter()?;
            let kind = ThreadNameSpaceType::PROCESS_ID;
            rustix::thread::move_into_thread_name_spaces(init.as_fd(), kind)?;
            command.stdin(Stdio::null()).spawn()
        })?;
        Ok(ChildProcess {
            child,
            namespace: self,
        })
    }
}

impl Drop for PidNamespace {
    fn drop(&mut self) {
        end(&mut self.0);
    }
}

/// A process in a [`PidNamespace`] of its own. Dropping it kills the process.
#[derive(Debug)]
pub struct ChildProcess {
    child: Child,
    namespace: PidNamespace,
}

impl ChildProcess {
    pub fn spawn(command: Command) -> io::Result<Self> {
        PidNamespace::create()?.spawn(command, || Ok(()))
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// How the process ended, if it has.
    pub fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    /// Kills the process and all that it started, but does not wait for the kernel to free them.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.namespace.0.kill();
    }

    /// Kills the process and all that it started, and returns when they are gone.
    pub fn end(&mut self) {
        // The namespace's init cannot finish dying until the child has been reaped from outside.
        end(&mut self.child);
        end(&mut self.namespace.0);
    }
}

impl Drop for ChildProcess {
    fn drop(&mut self) {
        self.end();
    }
}

fn end(process: &mut Child) {
    let _ = process.kill();
    let _ = process.wait();
}

/// Namespaces belong to threads, so work that enters one gets a thread that then ends.
pub fn on_own_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(work).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
