//! The host's side of a VM.

use super::Session;
use crate::network::Network;
use crate::uid::Uid;
use crate::vmm::{self, Monitor, Process};
use healhost_base::{Error, HEADROOM_MIB, LockedDir, Result};
use healhost_sandbox_wire::transport::in_time;
use healhost_sandbox_wire::{Confinement, Diagnosis};
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::UnixStream;

#[derive(Debug)]
pub struct VmProcess {
    /// Absent once the VM has been stopped.
    pub(super) allocation: Option<Allocation>,
    pub(super) monitor: Monitor,
    pub(super) network: Network,
    pub(super) id: String,
    /// Unique in this process, unlike the id, which the client chooses.
    pub(super) serial: u64,
    pub(super) session: Arc<Session>,
}

/// The parts of a VM that are slow to free. Fields drop in order, and the process must go first.
#[derive(Debug)]
pub struct Allocation {
    pub(super) process: Process,
    pub(super) _uid: Uid,
    pub(super) _claim: LockedDir,
}

impl VmProcess {
    /// Boots or restores the guest, and returns the stream to its agent.
    pub async fn connect(&mut self) -> Result<UnixStream> {
        let allocation = self.allocation.as_mut().ok_or_else(stopped)?;
        let stream = self.monitor.run(&mut allocation.process).await?;
        self.session.guest_has_started();
        Ok(stream)
    }

    /// After a fault: how the VMM died if it did, and whether the volume is short.
    pub async fn diagnose(&mut self) -> Diagnosis {
        let Some(Allocation { process, .. }) = &mut self.allocation else {
            return Diagnosis {
                death: Some(stopped()),
                shortage: None,
            };
        };
        // A dying process closes its sockets a moment before it can be reaped.
        for _ in 0..50 {
            if process.has_ended() {
                break;
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        let shortage = self.session.store.require_space(HEADROOM_MIB, "a VM").err();
        Diagnosis {
            death: process.cause_of_death(),
            shortage: shortage.map(|shortage| shortage.to_string()),
        }
    }

    pub fn open_port(&self, port: u16) -> Result<TcpListener> {
        self.network.open_port(port)
    }

    pub fn confinement(&self) -> Result<Confinement> {
        vmm::confinement(self.pid()?, &self.id)
    }

    pub fn private_memory(&self) -> Result<u64> {
        vmm::private_memory(self.pid()?)
    }

    fn pid(&self) -> Result<u32> {
        Ok(self.allocation.as_ref().ok_or_else(stopped)?.process.pid())
    }

    /// Kills the VMM, and returns what the firewall denied. The rest is freed in the background.
    pub fn stop(&mut self) -> Result<Vec<String>> {
        if let Some(mut allocation) = self.allocation.take() {
            allocation.process.kill();
            self.session
                .background
                .start(Duration::ZERO, move || drop(allocation));
        }
        self.network.denied()
    }

    /// Returns when the VMM is gone, and can write no file.
    pub(super) fn end(&mut self) -> Result<()> {
        self.allocation.as_mut().ok_or_else(stopped)?.process.end();
        Ok(())
    }

    pub(super) async fn snapshot(&mut self) -> Result<()> {
        match in_time("snapshot", self.monitor.snapshot()).await {
            Err(symptom @ (Error::Internal(_) | Error::TimedOut(_))) => {
                Err(self.diagnose().await.explain(&self.id, symptom))
            }
            result => result.and_then(|()| self.end()),
        }
    }
}

fn stopped() -> Error {
    Error::Internal("the VM has been stopped".into())
}
