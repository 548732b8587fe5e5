//! Calls to the daemon, and the leases on what they create.

use crate::private::PrivateSocket;
use healhost_base::{Error, Result};
use healhost_sandbox_wire::{Call, Reply, Request, transport};
use std::io::{self, Read};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

/// For a reply that needs no guest. The service may have to be started first.
const TIMEOUT: Duration = Duration::from_secs(60);
/// How long dropping a lease waits. After that, the daemon finishes freeing it unobserved.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, Clone)]
pub enum Daemon {
    Service(Arc<Path>),
    Private(PrivateSocket),
}

/// A resource in the daemon, which frees it when this is dropped or its process dies.
#[derive(Debug)]
pub struct Lease {
    pub token: String,
    daemon: Daemon,
    connection: UnixStream,
}

pub struct Answer {
    pub reply: Reply,
    lease: Option<Lease>,
    file: Option<OwnedFd>,
}

impl Answer {
    pub fn into_lease(self) -> Result<(Reply, Lease)> {
        Ok((self.reply, self.lease.ok_or_else(Reply::unexpected)?))
    }

    pub fn into_file(self) -> Result<OwnedFd> {
        self.file.ok_or_else(Reply::unexpected)
    }

    pub fn into_bool(self) -> Result<bool> {
        match self.reply {
            Reply::Is(answer) => Ok(answer),
            _ => Err(Reply::unexpected()),
        }
    }
}

impl Daemon {
    pub fn ask(&self, request: Request) -> Result<Answer> {
        self.receive(self.send(None, request))
    }

    fn send(&self, of: Option<String>, request: Request) -> io::Result<UnixStream> {
        let connection = match self {
            Self::Service(socket) => UnixStream::connect(socket)?,
            Self::Private(socket) => socket.connect()?,
        };
        connection.set_read_timeout(Some(TIMEOUT))?;
        connection.set_write_timeout(Some(TIMEOUT))?;
        match transport::send(&connection, &Call { of, request }, None) {
            // The daemon refuses another user before reading, and its refusal can still be read.
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error),
            _ => Ok(connection),
        }
    }

    fn receive(&self, connection: io::Result<UnixStream>) -> Result<Answer> {
        let unreachable = |cause| self.unreachable(&cause);
        let connection = connection.map_err(unreachable)?;
        let (outcome, file) = transport::receive(&connection).map_err(unreachable)?;
        let (reply, token) = outcome?;
        let lease = token.map(|token| Lease {
            token,
            daemon: self.clone(),
            connection,
        });
        Ok(Answer { reply, lease, file })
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

impl Lease {
    /// For a request that is answered at once.
    pub fn ask(&self, request: Request) -> Result<Answer> {
        let connection = self.daemon.send(Some(self.token.clone()), request);
        self.daemon.receive(connection)
    }

    /// For one that takes time. Dropping the future withdraws the request.
    pub async fn wait_for(&self, request: Request) -> Result<Answer> {
        let answered = async {
            let connection = self.daemon.send(Some(self.token.clone()), request)?;
            transport::readable(&connection).await?;
            connection.set_nonblocking(false).and(Ok(connection))
        };
        self.daemon.receive(answered.await)
    }
}

impl Drop for Lease {
    /// The daemon closes its end once the resource is freed. Waiting for that means that a dropped
    /// VM has given back its memory before the next one starts.
    fn drop(&mut self) {
        let _ = self.connection.shutdown(Shutdown::Write);
        let _ = self.connection.set_read_timeout(Some(RELEASE_TIMEOUT));
        let _ = self.connection.read_exact(&mut [0]);
    }
}
