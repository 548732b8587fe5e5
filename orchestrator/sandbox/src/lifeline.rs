//! A process that cannot outlive healhost.
//!
//! It runs in a PID namespace whose init is `cat`, reading a pipe from healhost. However healhost
//! ends, the pipe closes, `cat` exits, and the kernel kills the rest of the namespace.
//! `PR_SET_PDEATHSIG` would not do: the jailer's change of uid clears it.
#![allow(unsafe_code)]

use crate::program;
use rustix::thread::UnshareFlags;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};

#[derive(Debug)]
pub struct Tethered {
    child: Child,
    init: Child,
}

impl Tethered {
    /// Starts `command` from a new thread, in the namespaces that `enter` puts that thread in.
    pub fn spawn(
        mut command: Command,
        enter: impl FnOnce() -> io::Result<()> + Send,
    ) -> io::Result<Self> {
        // SAFETY: the closure makes one system call.
        unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
        on_own_thread(move || {
            enter()?;
            // SAFETY: the descriptor table stays shared.
            unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWPID) }?;
            let mut init = Command::new("cat");
            init.env_clear().env("PATH", program::SYSTEM_PATH);
            init.stdin(Stdio::piped()).stdout(Stdio::null());
            let mut init = init.stderr(Stdio::null()).process_group(0).spawn()?;
            match command.stdin(Stdio::null()).spawn() {
                Ok(child) => Ok(Self { child, init }),
                Err(error) => init.wait().and(Err(error)),
            }
        })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// How the process ended, if it has.
    pub fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    /// Kills the process and all that it started, and returns when they are gone.
    pub fn end(&mut self) {
        // The namespace's init cannot finish dying until the child has been reaped from outside.
        for process in [&mut self.child, &mut self.init] {
            let _ = process.kill();
            let _ = process.wait();
        }
    }
}

impl Drop for Tethered {
    fn drop(&mut self) {
        self.end();
    }
}

/// Namespaces belong to threads, so work that enters one gets a thread that then ends.
pub fn on_own_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    std::thread::scope(|scope| scope.spawn(work).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
