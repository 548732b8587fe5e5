//! Calls to the daemon, and the leases on what they create.

use crate::private::PrivateSocket;
use crate::remote::{Attachment, RemoteDaemon};
use healhost_base::{Context, Error, Result};
use healhost_port::{Connection, Port};
use healhost_sandbox_wire::{Call, Outcome, Reply, Request, transport};
use std::io::{self, Read};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

/// For a reply that needs no guest. The service may have to be started first.
const TIMEOUT: Duration = Duration::from_secs(60);
/// How long dropping a lease waits. After that, the daemon finishes freeing it unobserved.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(10);

/// A daemon on this host.
#[derive(Debug, Clone)]
pub enum Daemon {
    Service(Arc<Path>),
    Private(PrivateSocket),
}

/// Where calls go.
#[derive(Debug, Clone)]
pub enum Route {
    Local(Daemon),
    Remote(Arc<dyn RemoteDaemon>),
}

/// A resource in the daemon, which frees it when this is dropped or its process dies.
#[derive(Debug)]
pub struct Lease {
    pub token: String,
    pub route: Route,
    hold: Hold,
}

/// The connection whose end frees a resource.
#[derive(Debug)]
enum Hold {
    Local(UnixStream),
    /// The mutex only lets threads share the lease.
    Remote {
        _connection: Mutex<Connection>,
    },
}

pub struct Answer {
    pub reply: Reply,
    lease: Option<Lease>,
    pub file: Option<OwnedFd>,
    relayed: Option<Attachment>,
}

impl Answer {
    pub fn into_lease(self) -> Result<(Reply, Lease)> {
        Ok((self.reply, self.lease.ok_or_else(Reply::unexpected)?))
    }

    pub fn into_connection(self) -> Result<Connection> {
        match (self.file, self.relayed) {
            (Some(file), _) => Ok(Box::new(adopt(file)?)),
            (_, Some(Attachment::Connection(connection))) => Ok(connection),
            _ => Err(Reply::unexpected()),
        }
    }

    pub fn into_port(self) -> Result<Port> {
        match (self.file, self.relayed) {
            (Some(file), _) => Port::adopt(file.into()).context("listen to a VM"),
            (_, Some(Attachment::Port(port))) => Ok(port),
            _ => Err(Reply::unexpected()),
        }
    }

    pub fn into_bool(self) -> Result<bool> {
        match self.reply {
            Reply::Is(answer) => Ok(answer),
            _ => Err(Reply::unexpected()),
        }
    }
}

/// Takes over a socket that the daemon has sent.
pub fn adopt(socket: OwnedFd) -> Result<tokio::net::UnixStream> {
    let socket = UnixStream::from(socket);
    (socket.set_nonblocking(true))
        .and_then(|()| tokio::net::UnixStream::from_std(socket))
        .context("take a socket from the daemon")
}

/// A reply as it came, and the connection that it came on.
type Received = (Outcome, Option<OwnedFd>, UnixStream);

impl Daemon {
    pub async fn exchange(&self, call: Call) -> Result<Received> {
        let answered = async {
            let connection = self.send(&call)?;
            transport::readable(&connection).await?;
            connection.set_nonblocking(false).and(Ok(connection))
        };
        self.receive(answered.await)
    }

    fn send(&self, call: &Call) -> io::Result<UnixStream> {
        let connection = match self {
            Self::Service(socket) => UnixStream::connect(socket)?,
            Self::Private(socket) => socket.connect()?,
        };
        connection.set_read_timeout(Some(TIMEOUT))?;
        connection.set_write_timeout(Some(TIMEOUT))?;
        match transport::send(&connection, call, None) {
            // The daemon refuses another user before reading, and its refusal can still be read.
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error),
            _ => Ok(connection),
        }
    }

    fn receive(&self, connection: io::Result<UnixStream>) -> Result<Received> {
        let unreachable = |cause| self.unreachable(&cause);
        let connection = connection.map_err(unreachable)?;
        let (outcome, file) = transport::receive(&connection).map_err(unreachable)?;
        Ok((outcome, file, connection))
    }

    fn unreachable(&self, cause: &io::Error) -> Error {
        Error::Internal(match self {
            Self::Service(socket) => format!(
                "cannot reach the sandbox service at {}: {cause}; \
                 see `systemctl status healhost-sandbox`",
                socket.display()
            ),
            Self::Private(_) => {
                format!("cannot reach healhost-sandboxd: {cause}; start healhost again")
            }
        })
    }
}

impl Route {
    /// For a request that is answered at once.
    pub fn ask(&self, of: Option<String>, request: Request) -> Result<Answer> {
        match self {
            Self::Local(daemon) => self.answer(daemon.receive(daemon.send(&Call { of, request }))?),
            Self::Remote(_) => {
                // The runtime's other threads make the call. A nested `block_on` would swallow the
                // wake-ups of this thread's own futures.
                let (route, (sender, answer)) = (self.clone(), mpsc::channel());
                let call =
                    tokio::spawn(
                        async move { drop(sender.send(route.wait_for(of, request).await)) },
                    );
                let answer = tokio::task::block_in_place(|| answer.recv_timeout(TIMEOUT));
                call.abort();
                answer.context("ask a worker")?
            }
        }
    }

    pub async fn wait_for(&self, of: Option<String>, request: Request) -> Result<Answer> {
        let call = Call { of, request };
        let (reply, token, attachment) = match self {
            Self::Local(daemon) => return self.answer(daemon.exchange(call).await?),
            Self::Remote(daemon) => daemon.call(call).await?,
        };
        let (lease, relayed) = match (token, attachment) {
            (Some(token), Attachment::Connection(connection)) => {
                let _connection = Mutex::new(connection);
                (Some(self.lease(token, Hold::Remote { _connection })), None)
            }
            (_, attachment) => (None, Some(attachment)),
        };
        Ok(Answer {
            reply,
            lease,
            file: None,
            relayed,
        })
    }

    fn answer(&self, (outcome, file, connection): Received) -> Result<Answer> {
        let (reply, token) = outcome?;
        Ok(Answer {
            reply,
            lease: token.map(|token| self.lease(token, Hold::Local(connection))),
            file,
            relayed: None,
        })
    }

    fn lease(&self, token: String, hold: Hold) -> Lease {
        let route = self.clone();
        Lease { token, route, hold }
    }
}

impl Lease {
    /// For a request that is answered at once.
    pub fn ask(&self, request: Request) -> Result<Answer> {
        self.route.ask(Some(self.token.clone()), request)
    }

    /// For one that takes time. Dropping the future withdraws the request.
    pub async fn wait_for(&self, request: Request) -> Result<Answer> {
        self.route.wait_for(Some(self.token.clone()), request).await
    }
}

impl Drop for Lease {
    /// The daemon closes its end once the resource is freed. Waiting for that means that a dropped
    /// VM has given back its memory before the next one starts.
    fn drop(&mut self) {
        if let Hold::Local(connection) = &mut self.hold {
            let _ = connection.shutdown(Shutdown::Write);
            let _ = connection.set_read_timeout(Some(RELEASE_TIMEOUT));
            let _ = connection.read_exact(&mut [0]);
        }
    }
}
