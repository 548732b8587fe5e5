//! One running VM.

use crate::guest::{Guest, Sink};
use crate::namespace::Namespace;
use crate::store::HEADROOM_MIB;
use crate::uid::Uid;
use crate::vmm::{Monitor, Process, Start};
use crate::{Claim, Error, Result, Store};
use healhost_protocol::{Exec, Exit, Request};
use std::net::TcpListener;
use std::time::{Duration, Instant};

/// How long a boot, restore or snapshot may take, with room for an emulated and busy host.
const PATIENCE: Duration = Duration::from_secs(300);

/// A VM whose agent has answered. Dropping it kills the VMM and frees all that it held.
#[derive(Debug)]
pub struct Vm {
    guest: Guest,
    shell: Shell,
    ready_after: Duration,
}

/// The host's side of a VM. Fields drop in order, and the process must go first.
#[derive(Debug)]
pub(crate) struct Shell {
    pub process: Process,
    pub monitor: Monitor,
    pub namespace: Namespace,
    pub id: String,
    pub store: Store,
    pub began: Instant,
    pub _uid: Uid,
    pub _claim: Claim,
}

impl Shell {
    /// Names the VM in a fault, and prefers its VMM's death to the symptom.
    async fn explain<T>(&mut self, result: Result<T>) -> Result<T> {
        let Err(Error::Fault(symptom)) = result else {
            return result;
        };
        // A dying process closes its sockets a moment before it can be reaped.
        for _ in 0..50 {
            if self.process.has_ended() {
                break;
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        let cause = self.process.cause_of_death().unwrap_or(symptom);
        let shortage = self.store.require_space(HEADROOM_MIB, "a VM").err();
        let shortage = shortage.map_or_else(String::new, |shortage| format!("; {shortage}"));
        Err(Error::Fault(format!(
            "VM {} failed: {cause}{shortage}",
            self.id
        )))
    }
}

impl Vm {
    pub(crate) async fn start(mut shell: Shell, start: Start) -> Result<Self> {
        let answered = in_time("start", async {
            let mut guest = Guest::new(shell.monitor.run(&mut shell.process).await?);
            guest.reset().await?;
            if start != Start::Restore {
                // The first request may have waited through the boot, so its time is stale.
                guest.reset().await?;
            }
            if start != Start::Template {
                guest.ask(Request::Mount).await?;
            }
            Ok(guest)
        })
        .await;
        Ok(Self {
            guest: shell.explain(answered).await?,
            ready_after: shell.began.elapsed(),
            shell,
        })
    }

    pub fn id(&self) -> &str {
        &self.shell.id
    }

    /// The time from the request for this VM until it could run a command.
    pub fn ready_after(&self) -> Duration {
        self.ready_after
    }

    /// Runs a command to its end, passing its output to `sink` as it comes.
    pub async fn run(&mut self, exec: Exec, sink: Sink<'_>) -> Result<Exit> {
        let result = self.guest.run(exec, sink).await;
        self.shell.explain(result).await
    }

    /// Starts a command that runs until the VM ends.
    pub async fn detach(&mut self, exec: Exec) -> Result<()> {
        let result = self.guest.ask(Request::Detach(exec)).await;
        self.shell.explain(result).await
    }

    pub async fn put(&mut self, path: &str, content: &[u8]) -> Result<()> {
        let result = self.guest.put(path, content).await;
        self.shell.explain(result).await
    }

    pub async fn get(&mut self, path: &str, max_bytes: u64) -> Result<Vec<u8>> {
        let result = self.guest.get(path, max_bytes).await;
        self.shell.explain(result).await
    }

    /// A listener that this VM alone can reach, on its gateway's address.
    pub fn open_port(&self, port: u16) -> Result<TcpListener> {
        self.shell.namespace.open_port(port)
    }

    /// Kills the VMM, and returns the addresses that the firewall kept the guest from.
    pub fn stop(&mut self) -> Result<Vec<String>> {
        self.shell.process.end();
        self.shell.namespace.denied()
    }

    pub(crate) async fn seal(&mut self) -> Result<()> {
        let result = self.guest.ask(Request::Seal).await;
        self.shell.explain(result).await?;
        self.shell.process.end();
        Ok(())
    }

    pub(crate) async fn snapshot(&mut self) -> Result<()> {
        let result = in_time("snapshot", self.shell.monitor.snapshot()).await;
        self.shell.explain(result).await?;
        self.shell.process.end();
        Ok(())
    }
}

async fn in_time<T>(what: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
    let late = || Error::Fault(format!("its {what} took over {} s", PATIENCE.as_secs()));
    let result = tokio::time::timeout(PATIENCE, work).await;
    result.map_err(|_| late())?
}
