//! The host's side of a VM.

use crate::namespace::Namespace;
use crate::store::HEADROOM_MIB;
use crate::uid::Uid;
use crate::vm::in_time;
use crate::vmm::{Confinement, Monitor, Process};
use crate::{Claim, Error, Result, Store};
use std::net::TcpListener;
use std::time::Duration;
use tokio::net::UnixStream;

/// Fields drop in order, and the process must go first.
#[derive(Debug)]
pub struct Shell {
    pub(super) process: Process,
    pub(super) monitor: Monitor,
    pub(super) namespace: Namespace,
    pub(super) id: String,
    /// An id is the caller's, and may come again. This never does.
    pub(super) serial: u64,
    pub(super) store: Store,
    pub(super) _uid: Uid,
    pub(super) _claim: Claim,
}

impl Shell {
    /// Boots or restores the guest, and returns the stream to its agent.
    pub async fn connect(&mut self) -> Result<UnixStream> {
        self.monitor.run(&mut self.process).await
    }

    /// After a fault: how the VMM died if it did, and whether the volume is short.
    pub async fn troubles(&mut self) -> (Option<String>, Option<String>) {
        // A dying process closes its sockets a moment before it can be reaped.
        for _ in 0..50 {
            if self.process.has_ended() {
                break;
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        let shortage = self.store.require_space(HEADROOM_MIB, "a VM").err();
        let death = self.process.cause_of_death();
        (death, shortage.map(|shortage| shortage.to_string()))
    }

    pub fn open_port(&self, port: u16) -> Result<TcpListener> {
        self.namespace.open_port(port)
    }

    pub fn confinement(&self) -> Result<Confinement> {
        Confinement::of(self.process.pid(), &self.id)
    }

    pub fn stop(&mut self) -> Result<Vec<String>> {
        self.end();
        self.namespace.denied()
    }

    pub(super) fn end(&mut self) {
        self.process.end();
    }

    pub(super) async fn snapshot(&mut self) -> Result<()> {
        match in_time("snapshot", self.monitor.snapshot()).await {
            Err(Error::Fault(symptom)) => {
                let (death, shortage) = self.troubles().await;
                Err(failure(&self.id, death.unwrap_or(symptom), shortage))
            }
            result => result.map(|()| self.end()),
        }
    }
}

pub fn failure(id: &str, cause: String, shortage: Option<String>) -> Error {
    let shortage = shortage.map_or_else(String::new, |shortage| format!("; {shortage}"));
    Error::Fault(format!("VM {id} failed: {cause}{shortage}"))
}
