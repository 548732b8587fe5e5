//! The command line's end of the control socket. It blocks, so that it needs no second thread.

use super::{DirectoryId, Message, Reply};
use crate::api::{Api, Request, Response};
use crate::config_snapshot::ConfigFiles;
use healhost_base::account::caller;
use healhost_base::{Context, Error, Result};
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

/// A running service.
#[derive(Clone)]
pub struct Client {
    socket: PathBuf,
    /// The owner of the state directory.
    service_uid: u32,
}

impl Client {
    /// The service that runs on the state directory `root`, if one does.
    pub fn find(socket: &Path, root: &Path) -> Result<Option<Self>> {
        let directory = root
            .metadata()
            .map_err(|why| Error::unreadable(root, &why))?;
        let client = Self {
            socket: socket.to_owned(),
            service_uid: directory.uid(),
        };
        let wanted = DirectoryId::of(root)?;
        let reply = client.send(&Message::Directory)?;
        Ok(matches!(reply, Some(Reply::Directory(served)) if served == wanted).then_some(client))
    }

    /// Returns what the operator should know about the new configuration.
    pub fn reload(&self, files: ConfigFiles) -> Result<String> {
        match self.send(&Message::Reload(files))? {
            Some(Reply::Reloaded(remarks)) => Ok(remarks),
            _ => Err(has_stopped()),
        }
    }

    pub fn call_blocking(&self, request: Request) -> Result<Response> {
        let caller = caller();
        match self.send(&Message::Call { request, caller })? {
            Some(Reply::Call(response)) => Ok(response),
            _ => Err(has_stopped()),
        }
    }

    /// Returns nothing if the service does not listen.
    fn send(&self, message: &Message) -> Result<Option<Reply>> {
        let action = format!("reach the service at {}", self.socket.display());
        let mut connection = match UnixStream::connect(&self.socket) {
            Err(why)
                if matches!(
                    why.kind(),
                    ErrorKind::NotFound | ErrorKind::ConnectionRefused
                ) =>
            {
                return Ok(None);
            }
            Err(why) if why.kind() == ErrorKind::PermissionDenied => {
                return Err(Error::InvalidInput(format!(
                    "cannot {action}: {why}; join the group healhost-operators, or use sudo"
                )));
            }
            connection => connection.context(&action)?,
        };
        // The service's account could replace the socket with a link to another, such as root's.
        let peer = rustix::net::sockopt::socket_peercred(&connection).context(&action)?;
        if peer.uid.as_raw() != self.service_uid {
            return Ok(None);
        }
        let line = serde_json::to_string(message).context(&action)? + "\n";
        // If the service stops reading, its reply says why.
        let _ = connection.write_all(line.as_bytes());
        let line = BufReader::new(connection).lines().next();
        let line = line.ok_or_else(has_stopped)?.context(&action)?;
        let reply: Result<Reply> = serde_json::from_str(&line).map_err(|_| {
            Error::InvalidInput("the service is of another version; restart it".into())
        })?;
        reply.map(Some)
    }
}

impl Api for Client {
    async fn call(&self, request: Request) -> Result<Response> {
        self.call_blocking(request)
    }
}

fn has_stopped() -> Error {
    Error::Internal("the service hung up; see `healhost status`".into())
}
