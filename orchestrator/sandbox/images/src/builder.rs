//! Builds missing images for a healhost that has given up its privileges.
//!
//! It runs as a private child of that healhost, which can send it nothing but the name of a
//! built-in recipe.

use crate::Images;
use healhost_base::{Context, Result, Store};
use healhost_sandbox_wire::{BuildEvent, transport};
use std::io;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;
use tokio::net::UnixListener;

const MAX_NAME_BYTES: u64 = 1024;
const IO_TIMEOUT: Duration = Duration::from_secs(30);

/// Builds in the state directory `root`, one image at a time, until the parent has gone.
pub async fn serve_builds(root: &Path) -> Result<()> {
    let listener = transport::inherited_listener()?;
    listener.set_nonblocking(true).context("listen")?;
    let listener = UnixListener::from_std(listener).context("listen")?;
    let serve = async {
        loop {
            let (connection, _) = listener.accept().await.context("accept a call")?;
            if connection.peer_cred().is_ok_and(|peer| peer.uid() == 0)
                && let Ok(connection) = connection.into_std()
            {
                // An error here means that the caller has gone.
                let _ = answer(root, &connection).await;
            }
        }
    };
    tokio::select! {
        failed = serve => failed,
        () = transport::parent_gone() => Ok(()),
    }
}

/// If the caller hangs up, the build is dropped, which ends its processes and removes its files.
async fn answer(root: &Path, connection: &UnixStream) -> io::Result<()> {
    connection.set_nonblocking(false)?;
    connection.set_read_timeout(Some(IO_TIMEOUT))?;
    let name: String = serde_json::from_slice(&transport::read_line(connection, MAX_NAME_BYTES)?)?;
    let send = |event| transport::send(connection, &event, None);
    let progress = |line: &str| drop(send(BuildEvent::Progress(line.to_owned())));
    let build = async {
        let images = Images::new(&Store::open(root)?)?;
        images.build_missing(&name, &progress).await
    };
    tokio::select! {
        built = build => send(BuildEvent::Finished(built)),
        withdrawn = transport::readable(connection) => withdrawn,
    }
}
