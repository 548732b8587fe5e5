//! An image in use, and the building or receiving of one that is missing.

use crate::connection::Lease;
use crate::private::PrivateSocket;
use healhost_base::{Context, Error, Result};
use healhost_sandbox_host::image::Manifest;
use healhost_sandbox_wire::{BuildEvent, Reply, Request, transport};
use std::fs::File;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::UnixStream;

/// An image whose artefacts matched its manifest. Its files stay even if its name is rebuilt.
#[derive(Debug)]
pub struct Image {
    pub manifest: Manifest,
    pub(crate) lease: Lease,
}

impl Image {
    pub fn read_artefact(&self, name: &str) -> Result<File> {
        let answer = self.lease.ask(Request::ReadArtefact(name.to_owned()))?;
        Ok(answer.file.ok_or_else(Reply::unexpected)?.into())
    }
}

/// An image that the daemon is ready to take in.
pub struct IncomingImage(pub(crate) Lease);

impl IncomingImage {
    /// Has the daemon read, check and keep the artefacts. The caller must write them meanwhile.
    pub async fn store(&self) -> Result<()> {
        self.0.wait_for(Request::StoreImage).await.map(drop)
    }
}

/// Has the image builder build a built-in recipe. Dropping the future stops the build.
pub(crate) async fn build(
    builder: &PrivateSocket,
    name: &str,
    progress: &(dyn Fn(&str) + Sync),
) -> Result<()> {
    let connection = builder.connect().and_then(|connection| {
        transport::send(&connection, &name, None)?;
        connection.set_nonblocking(true)?;
        UnixStream::from_std(connection)
    });
    let action = "reach the image builder";
    let mut lines = BufReader::new(connection.context(action)?).lines();
    while let Some(line) = lines.next_line().await.context(action)? {
        match serde_json::from_str(&line).context(action)? {
            BuildEvent::Progress(step) => progress(&step),
            BuildEvent::Finished(result) => return result,
        }
    }
    Err(Error::Internal("the image builder hung up".into()))
}
