//! The host's side of a VM.

use super::Local;
use crate::namespace::Namespace;
use crate::uid::Uid;
use crate::vm::in_time;
use crate::vmm::{Confinement, Monitor, Process};
use healhost_base::{Error, HEADROOM_MIB, LockedDir, Result};
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::UnixStream;

#[derive(Debug)]
pub struct Shell {
    /// Absent once the VM has been stopped.
    pub(super) remains: Option<Remains>,
    pub(super) monitor: Monitor,
    pub(super) namespace: Namespace,
    pub(super) id: String,
    /// An id is the caller's, and may come again. This never does.
    pub(super) serial: u64,
    pub(super) local: Arc<Local>,
}

/// What is slow to free. Fields drop in order, and the process must go first.
#[derive(Debug)]
pub struct Remains {
    pub(super) process: Process,
    pub(super) _uid: Uid,
    pub(super) _claim: LockedDir,
}

impl Shell {
    /// Boots or restores the guest, and returns the stream to its agent.
    pub async fn connect(&mut self) -> Result<UnixStream> {
        let remains = self.remains.as_mut().ok_or_else(stopped)?;
        let stream = self.monitor.run(&mut remains.process).await?;
        self.local.guest_has_started();
        Ok(stream)
    }

    /// After a fault: how the VMM died if it did, and whether the volume is short.
    pub async fn troubles(&mut self) -> (Option<Error>, Option<String>) {
        let Some(Remains { process, .. }) = &mut self.remains else {
            return (Some(stopped()), None);
        };
        // A dying process closes its sockets a moment before it can be reaped.
        for _ in 0..50 {
            if process.has_ended() {
                break;
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        let shortage = self.local.store.require_space(HEADROOM_MIB, "a VM").err();
        let death = process.cause_of_death();
        (death, shortage.map(|shortage| shortage.to_string()))
    }

    pub fn open_port(&self, port: u16) -> Result<TcpListener> {
        self.namespace.open_port(port)
    }

    pub fn confinement(&self) -> Result<Confinement> {
        Confinement::of(self.pid()?, &self.id)
    }

    pub fn pid(&self) -> Result<u32> {
        Ok(self.remains.as_ref().ok_or_else(stopped)?.process.pid())
    }

    /// A killed VMM runs no more, so nobody need wait for the kernel to take it apart.
    pub fn stop(&mut self) -> Result<Vec<String>> {
        if let Some(mut remains) = self.remains.take() {
            remains.process.kill();
            self.local
                .chores
                .start(Duration::ZERO, move || drop(remains));
        }
        self.namespace.denied()
    }

    /// Returns when the VMM is gone, and can write no file.
    pub(super) fn end(&mut self) -> Result<()> {
        self.remains.as_mut().ok_or_else(stopped)?.process.end();
        Ok(())
    }

    pub(super) async fn snapshot(&mut self) -> Result<()> {
        match in_time("snapshot", self.monitor.snapshot()).await {
            Err(symptom @ (Error::Internal(_) | Error::TimedOut(_))) => {
                let (death, shortage) = self.troubles().await;
                Err(failure(&self.id, &death.unwrap_or(symptom), shortage))
            }
            result => result.and_then(|()| self.end()),
        }
    }
}

fn stopped() -> Error {
    Error::Internal("the VM has been stopped".into())
}

/// Names the VM in `cause`, which keeps its kind.
pub fn failure(id: &str, cause: &Error, shortage: Option<String>) -> Error {
    let shortage = shortage.map_or_else(String::new, |shortage| format!("; {shortage}"));
    let text = format!("VM {id} failed: {cause}{shortage}");
    match cause {
        Error::TimedOut(_) => Error::TimedOut(text),
        Error::Killed(_) => Error::Killed(text),
        _ => Error::Internal(text),
    }
}
