//! The unprivileged end.

use crate::service::wire::{self, Call, Reply, Request};
use healhost_base::{Error, Result, Shrunk};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

/// For a reply that needs no guest. The service may have to be started first.
const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Debug, Clone)]
pub struct Client {
    socket: Arc<Path>,
}

/// A thing in the service, which frees it when this is dropped or its process dies.
#[derive(Debug)]
pub struct Lease {
    pub token: String,
    client: Client,
    _connection: UnixStream,
}

pub struct Answer {
    pub reply: Reply,
    lease: Option<Lease>,
    file: Option<OwnedFd>,
}

impl Answer {
    pub fn into_lease(self) -> Result<(Reply, Arc<Lease>)> {
        Ok((
            self.reply,
            self.lease.ok_or_else(Reply::out_of_turn)?.into(),
        ))
    }

    pub fn into_file(self) -> Result<OwnedFd> {
        self.file.ok_or_else(Reply::out_of_turn)
    }
}

/// Has the service at `socket` remove baselines, as [`healhost_base::Store::shrink`] does.
pub fn shrink_baselines(socket: &Path, max_bytes: u64, is_dry_run: bool) -> Result<Shrunk> {
    let request = Request::Shrink {
        max_bytes,
        is_dry_run,
    };
    match Client::new(socket).ask(request)?.reply {
        Reply::Shrunk(shrunk) => Ok(shrunk),
        _ => Err(Reply::out_of_turn()),
    }
}

impl Client {
    pub fn new(socket: &Path) -> Self {
        let socket = socket.into();
        Self { socket }
    }

    pub fn ask(&self, request: Request) -> Result<Answer> {
        self.hear(self.call(None, request))
    }

    fn call(&self, of: Option<String>, request: Request) -> io::Result<UnixStream> {
        let connection = UnixStream::connect(&self.socket)?;
        connection.set_read_timeout(Some(TIMEOUT))?;
        connection.set_write_timeout(Some(TIMEOUT))?;
        match wire::send(&connection, &Call { of, request }, None) {
            // A stranger is refused before it has spoken, and the refusal waits to be read.
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error),
            _ => Ok(connection),
        }
    }

    fn hear(&self, connection: io::Result<UnixStream>) -> Result<Answer> {
        let heard = connection.and_then(|connection| Ok((wire::receive(&connection)?, connection)));
        let ((outcome, file), _connection) = heard.map_err(|cause| {
            Error::Internal(format!(
                "cannot reach the sandbox service at {}: {cause}; see `systemctl status healhost-sandbox`",
                self.socket.display()
            ))
        })?;
        let ((reply, token), client) = (outcome?, self.clone());
        let lease = token.map(|token| Lease {
            token,
            client,
            _connection,
        });
        Ok(Answer { reply, lease, file })
    }
}

impl Lease {
    /// For a request that is answered at once.
    pub fn ask(&self, request: Request) -> Result<Answer> {
        let client = &self.client;
        client.hear(client.call(Some(self.token.clone()), request))
    }

    /// For one that takes time. Dropping the future withdraws the request.
    pub async fn wait_for(&self, request: Request) -> Result<Answer> {
        let answered = async {
            let connection = self.client.call(Some(self.token.clone()), request)?;
            wire::readable(&connection).await?;
            connection.set_nonblocking(false).and(Ok(connection))
        };
        self.client.hear(answered.await)
    }
}
