//! The two ends of a relay, through which one host uses another's daemon.

use crate::connection::{Daemon, Route, adopt};
use crate::image::IncomingImage;
use async_trait::async_trait;
use healhost_base::Result;
use healhost_port::{Connection, Port};
use healhost_sandbox_host::image::Manifest;
use healhost_sandbox_wire::settings::SandboxSettings;
use healhost_sandbox_wire::{Call, Outcome, Reply, Request};
use std::fmt::Debug;
use std::os::fd::OwnedFd;
use tokio::net::UnixStream;

/// The client's end. Its replies are no more trusted than a guest's.
#[async_trait]
pub trait RemoteDaemon: Debug + Send + Sync {
    /// The name of its host.
    fn name(&self) -> &str;

    /// Returns the reply, the token of the resource that it created, and what came with it.
    async fn call(&self, call: Call) -> Result<(Reply, Option<String>, Attachment)>;
}

/// What stands for a connection to the daemon, or for the descriptor that a reply brought.
pub enum Attachment {
    /// A guest's channel, or else the connection that keeps a resource alive.
    Connection(Connection),
    Port(Port),
}

/// The end on the daemon's host. It holds no session, so it does not keep the daemon from stopping.
#[derive(Debug, Clone)]
pub struct Relay {
    pub(crate) daemon: Daemon,
    pub(crate) settings: Option<SandboxSettings>,
}

impl Relay {
    /// Returns the daemon's answer, and the connection that keeps its resource alive. It is an error
    /// only if the daemon cannot be reached.
    pub async fn forward(&self, mut call: Call) -> Result<(Outcome, Option<OwnedFd>, OwnedFd)> {
        // This host's settings hold, whatever the caller's are.
        if let Request::Open { settings, .. } = &mut call.request {
            *settings = self.settings;
        }
        let (outcome, file, connection) = self.daemon.exchange(call).await?;
        Ok((outcome, file, connection.into()))
    }

    /// Also returns the socket to which the artefacts are written, in the order of their names.
    pub fn receive_image(&self, manifest: Manifest) -> Result<(IncomingImage, UnixStream)> {
        let route = Route::Local(self.daemon.clone());
        let (_, session) = route
            .ask(None, Request::open(self.settings))?
            .into_lease()?;
        let mut answer = session.ask(Request::ReceiveImage(manifest))?;
        let sink = adopt(answer.file.take().ok_or_else(Reply::unexpected)?)?;
        Ok((IncomingImage(answer.into_lease()?.1), sink))
    }
}
