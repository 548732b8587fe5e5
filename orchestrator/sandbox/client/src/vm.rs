//! One running VM. Only its owner talks to the guest: the sandbox service reads nothing from one.

use crate::guest::{Guest, Sink};
use crate::held::Held;
use crate::local::{Shell, failure};
use crate::service::{Lease, Reply, Request};
use crate::vmm::{Confinement, Start};
use healhost_base::{Context, Error, Result, Stopwatch};
use healhost_protocol as protocol;
use healhost_protocol::{Exec, Exit};
use std::net::TcpListener;
use std::time::Duration;
use tokio::net::UnixStream;

/// How long a boot, restore or snapshot may take, with room for an emulated and busy host.
const TIMEOUT: Duration = Duration::from_secs(300);

/// A VM whose agent has answered. Dropping it kills the VMM and frees all that it held.
#[derive(Debug)]
pub struct Vm {
    guest: Guest,
    pub(crate) shell: Held<Shell>,
    id: String,
    start_times: Stopwatch,
}

impl Held<Shell> {
    /// Boots or restores the guest, and returns the stream to its agent.
    async fn connect(&mut self) -> Result<UnixStream> {
        let lease = match self {
            Self::Here(shell) => return shell.connect().await,
            Self::Lent(lease) => lease,
        };
        let file = lease.wait_for(Request::Connect).await?.into_file()?;
        let stream = std::os::unix::net::UnixStream::from(file);
        (stream.set_nonblocking(true))
            .and_then(|()| UnixStream::from_std(stream))
            .context("take a guest's channel")
    }

    /// Names the VM in a fault, and prefers its VMM's death to the symptom.
    async fn explain<T>(&mut self, id: &str, result: Result<T>) -> Result<T> {
        let Err(symptom @ (Error::Internal(_) | Error::TimedOut(_))) = result else {
            return result;
        };
        let (death, shortage) = match self {
            Self::Here(shell) => shell.troubles().await,
            Self::Lent(lease) => match lease.wait_for(Request::Troubles).await {
                Ok(answer) => match answer.reply {
                    Reply::Troubles { death, shortage } => (death, shortage),
                    _ => return Err(Reply::out_of_turn()),
                },
                Err(why) => (Some(why), None),
            },
        };
        Err(failure(id, &death.unwrap_or(symptom), shortage))
    }
}

impl Vm {
    /// Has the service start a VMM.
    pub(crate) async fn borrow(from: &Lease, request: Request) -> Result<Held<Shell>> {
        Ok(Held::Lent(from.wait_for(request).await?.into_lease()?.1))
    }

    pub(crate) async fn start(
        mut shell: Held<Shell>,
        id: &str,
        start: Start,
        mut stopwatch: Stopwatch,
    ) -> Result<Self> {
        stopwatch.lap("host");
        let answered = in_time("start", async {
            let mut guest = Guest::new(shell.connect().await?);
            stopwatch.lap("vmm");
            guest.reset().await?;
            if start != Start::Restore {
                // The first request may have waited through the boot, so its time is stale.
                guest.reset().await?;
                guest.ask(protocol::Request::Mount).await?;
            }
            stopwatch.lap("guest");
            Ok(guest)
        })
        .await;
        Ok(Self {
            guest: shell.explain(id, answered).await?,
            start_times: stopwatch,
            id: id.to_owned(),
            shell,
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

    /// The bytes of memory that the VMM shares with no other process. The sandbox service does
    /// not tell this.
    pub fn private_memory(&self) -> Result<u64> {
        crate::vmm::private_memory(self.shell.here()?.pid()?)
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
    pub fn open_port(&self, port: u16) -> Result<TcpListener> {
        match &self.shell {
            Held::Here(shell) => shell.open_port(port),
            Held::Lent(lease) => Ok(lease.ask(Request::OpenPort(port))?.into_file()?.into()),
        }
    }

    /// What the kernel says of the VMM's process.
    pub fn vmm_status(&self) -> Result<Confinement> {
        match &self.shell {
            Held::Here(shell) => shell.confinement(),
            Held::Lent(lease) => match lease.ask(Request::Confinement)?.reply {
                Reply::Confinement(confinement) => Ok(confinement),
                _ => Err(Reply::out_of_turn()),
            },
        }
    }

    /// Kills the VMM, and returns the addresses that the firewall kept the guest from. Its
    /// files are removed in the background, at the latest when its sandbox is dropped.
    pub fn stop(&mut self) -> Result<Vec<String>> {
        match &mut self.shell {
            Held::Here(shell) => shell.stop(),
            Held::Lent(lease) => match lease.ask(Request::Stop)?.reply {
                Reply::Denied(addresses) => Ok(addresses),
                _ => Err(Reply::out_of_turn()),
            },
        }
    }

    /// Has the guest leave its disk clean.
    pub(crate) async fn unmount(&mut self) -> Result<()> {
        let result = self.guest.ask(protocol::Request::Seal).await;
        self.explain(result).await
    }

    async fn explain<T>(&mut self, result: Result<T>) -> Result<T> {
        self.shell.explain(&self.id, result).await
    }
}

pub(crate) async fn in_time<T>(what: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
    let late = || Error::TimedOut(format!("its {what} took over {} s", TIMEOUT.as_secs()));
    let result = tokio::time::timeout(TIMEOUT, work).await;
    result.map_err(|_| late())?
}
