//! One running VM. Only its owner talks to the guest: the daemon reads nothing from one.

use crate::connection::Lease;
use crate::guest::{Guest, Sink};
use crate::stopwatch::Stopwatch;
use healhost_base::{Error, Result};
use healhost_port::Port;
use healhost_protocol as protocol;
use healhost_protocol::{Exec, Exit};
use healhost_sandbox_wire::transport::in_time;
use healhost_sandbox_wire::{Confinement, Diagnosis, Reply, Request};
use std::time::Duration;

/// A VM whose agent has answered. Dropping it kills the VMM and frees all that it held.
#[derive(Debug)]
pub struct Vm {
    guest: Guest,
    vmm: Lease,
    id: String,
    start_times: Stopwatch,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Start {
    Boot,
    Restore,
}

impl Vm {
    /// Boots or restores the guest of a VMM that the daemon has launched.
    pub(crate) async fn start(
        vmm: Lease,
        id: &str,
        start: Start,
        mut stopwatch: Stopwatch,
    ) -> Result<Self> {
        stopwatch.lap("host");
        let answered = in_time("start", async {
            let mut guest = Guest::new(vmm.wait_for(Request::Connect).await?.into_connection()?);
            stopwatch.lap("vmm");
            guest.reset().await?;
            if start == Start::Boot {
                // The first request may have waited through the boot, so its time is stale.
                guest.reset().await?;
                guest.ask(protocol::Request::Mount).await?;
            }
            stopwatch.lap("guest");
            Ok(guest)
        })
        .await;
        Ok(Self {
            guest: explain(&vmm, id, answered).await?,
            start_times: stopwatch,
            id: id.to_owned(),
            vmm,
        })
    }

    /// Sets the clock and reseeds again. The answer shows that the agent is alive, and idle.
    pub(crate) async fn refresh(&mut self) -> Result<()> {
        let result = self.guest.reset().await;
        self.explain(result).await
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// The time from the request for this VM until it could run a command.
    pub fn ready_after(&self) -> Duration {
        self.start_times.total()
    }

    /// The phases of that time: the host's preparations, the VMM's start, and the guest's.
    pub fn start_times(&self) -> &Stopwatch {
        &self.start_times
    }

    /// The bytes of memory that the VMM shares with no other process.
    /// Only a benchmark's daemon has the capability to read this.
    pub fn private_memory(&self) -> Result<u64> {
        match self.vmm.ask(Request::PrivateMemory)?.reply {
            Reply::Bytes(bytes) => Ok(bytes),
            _ => Err(Reply::unexpected()),
        }
    }

    /// Runs a command to its end, passing its output to `sink` as it comes.
    pub async fn run(&mut self, exec: Exec, sink: Sink<'_>) -> Result<Exit> {
        let result = self.guest.run(protocol::Request::Exec, exec, sink).await;
        self.explain(result).await
    }

    /// As [`Vm::run`], for the caller's own plumbing, which starts sooner. It must never be a
    /// command whose result is measured, since its addresses are the same in every run.
    pub async fn run_own(&mut self, exec: Exec, sink: Sink<'_>) -> Result<Exit> {
        let result = self.guest.run(protocol::Request::ExecOwn, exec, sink).await;
        self.explain(result).await
    }

    /// Runs a command of the caller's own for what it reads into memory. One that fails, or does
    /// not start, has only done less good.
    pub async fn warm_up(&mut self, exec: Exec) -> Result<()> {
        match self.run_own(exec, &mut |_, _| {}).await {
            Ok(_) | Err(Error::Declined(_)) => Ok(()),
            Err(fault) => Err(fault),
        }
    }

    /// Starts a command that runs until the VM ends.
    pub async fn detach(&mut self, exec: Exec) -> Result<()> {
        let result = self.guest.ask(protocol::Request::Detach(exec)).await;
        self.explain(result).await
    }

    pub async fn put(&mut self, path: &str, content: &[u8]) -> Result<()> {
        let result = self.guest.put(path, content).await;
        self.explain(result).await
    }

    pub async fn get(&mut self, path: &str, max_bytes: u64) -> Result<Vec<u8>> {
        let result = self.guest.get(path, max_bytes).await;
        self.explain(result).await
    }

    /// A listener that this VM alone can reach, on its gateway's address.
    pub fn open_port(&self, port: u16) -> Result<Port> {
        self.vmm.ask(Request::OpenPort(port))?.into_port()
    }

    /// What the kernel says of the VMM's process.
    pub fn vmm_status(&self) -> Result<Confinement> {
        match self.vmm.ask(Request::Confinement)?.reply {
            Reply::Confinement(confinement) => Ok(confinement),
            _ => Err(Reply::unexpected()),
        }
    }

    /// Kills the VMM, and returns the addresses that the firewall kept the guest from. Its
    /// files are removed in the background, at the latest when its sandbox is dropped.
    pub fn stop(&mut self) -> Result<Vec<String>> {
        match self.vmm.ask(Request::Stop)?.reply {
            Reply::Denied(addresses) => Ok(addresses),
            _ => Err(Reply::unexpected()),
        }
    }

    /// The name by which the daemon knows this VM.
    pub(crate) fn token(&self) -> String {
        self.vmm.token.clone()
    }

    /// Has the guest leave its disk clean.
    pub(crate) async fn unmount(&mut self) -> Result<()> {
        let result = self.guest.ask(protocol::Request::Seal).await;
        self.explain(result).await
    }

    async fn explain<T>(&self, result: Result<T>) -> Result<T> {
        explain(&self.vmm, &self.id, result).await
    }
}

/// Adds to a fault what the daemon knows of its cause.
async fn explain<T>(vmm: &Lease, id: &str, result: Result<T>) -> Result<T> {
    let Err(symptom @ (Error::Internal(_) | Error::TimedOut(_))) = result else {
        return result;
    };
    let answer = vmm.wait_for(Request::Diagnose).await;
    let diagnosis = match answer.map(|answer| answer.reply) {
        Ok(Reply::Diagnosis(diagnosis)) => diagnosis,
        Ok(_) => return Err(Reply::unexpected()),
        Err(why) => Diagnosis {
            death: Some(why),
            shortage: None,
        },
    };
    Err(diagnosis.explain(id, symptom))
}
