//! Accepts connections, and answers the one call on each.
//!
//! Each connection has a thread, since most of the work blocks. That thread frees the resource that
//! its call created, so a client's death needs no other clean-up.

use crate::handler::{Handler, Response};
use healhost_base::{Context, Error, Result, pause, random_nonce};
use healhost_sandbox_wire::{Call, Outcome, transport};
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

/// A heal keeps about five open, one for each resource that it holds, and one more for a call.
const MAX_CONNECTIONS: u32 = 8192;
const IO_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Server {
    handler: Arc<Handler>,
    listener: tokio::net::UnixListener,
    /// The only user who is answered.
    client_uid: u32,
    permits: Arc<Semaphore>,
}

impl Server {
    pub fn new(handler: Handler, listener: UnixListener, client_uid: u32) -> Result<Self> {
        listener.set_nonblocking(true).context("listen")?;
        Ok(Self {
            handler: handler.into(),
            listener: tokio::net::UnixListener::from_std(listener).context("listen")?,
            client_uid,
            permits: Semaphore::new(MAX_CONNECTIONS as usize).into(),
        })
    }

    /// Answers calls until it is dropped.
    pub async fn run(&self) -> std::convert::Infallible {
        loop {
            if let Err(why) = self.accept().await {
                tracing::warn!("{why}");
                // The cause may be a lack of descriptors, which does not pass at once.
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }

    /// Starts no more sessions, and returns once every connection has closed. [`Server::run`]
    /// must go on meanwhile.
    pub async fn drain(&self) {
        self.handler.close();
        let began = Instant::now();
        while self.permits.available_permits() < MAX_CONNECTIONS as usize {
            pause(began, Duration::from_millis(100)).await;
        }
    }

    async fn accept(&self) -> Result<()> {
        let (connection, _) = self.listener.accept().await.context("accept a call")?;
        let uid = connection.peer_cred().context("identify a caller")?.uid();
        let connection = connection.into_std().context("accept a call")?;
        let permit = match self.permits.clone().try_acquire_owned() {
            _ if uid != self.client_uid => Err(Error::InvalidInput(format!(
                "the sandbox service refuses uid {uid}: it serves uid {} alone",
                self.client_uid
            ))),
            permit => permit
                .map_err(|_| Error::Internal("the sandbox service has too many callers".into())),
        };
        let permit = permit.inspect_err(|refusal| {
            let _ = transport::send(&connection, &Err::<(), _>(refusal), None);
        })?;
        let handler = self.handler.clone();
        let runtime = Handle::current();
        let answer = move || {
            // An error here means that the caller has gone.
            let _ = answer(&handler, &runtime, connection);
            drop(permit);
        };
        let thread = std::thread::Builder::new().name("call".into());
        thread.spawn(answer).map(drop).context("start a thread")
    }
}

fn answer(handler: &Handler, runtime: &Handle, mut connection: UnixStream) -> io::Result<()> {
    connection.set_nonblocking(false)?;
    connection.set_read_timeout(Some(IO_TIMEOUT))?;
    connection.set_write_timeout(Some(IO_TIMEOUT))?;
    let line = transport::read_line(&connection, transport::MAX_CALL_BYTES)?;
    let response = runtime.block_on(async {
        let work = async {
            let token = random_nonce()?;
            Ok((handler.handle(Call::parse(&line)?).await?, token))
        };
        tokio::select! {
            response = work => Ok(response),
            _ = transport::readable(&connection) => Err(io::Error::other("the caller withdrew")),
        }
    })?;
    connection.set_nonblocking(false)?;
    let (
        Response {
            reply,
            created,
            file,
        },
        token,
    ) = match response {
        Ok(response) => response,
        Err(error) => return transport::send(&connection, &Outcome::Err(error), None),
    };
    let file = file.as_ref().map(AsFd::as_fd);
    let Some(resource) = created else {
        return transport::send(&connection, &Outcome::Ok((reply, None)), file);
    };
    handler.resources().insert(token.clone(), resource.into());
    let held = transport::send(
        &connection,
        &Outcome::Ok((reply, Some(token.clone()))),
        file,
    )
    .and_then(|()| connection.set_read_timeout(None))
    .and_then(|()| connection.read_exact(&mut [0]));
    // Freeing a VM takes time, so the table is unlocked first.
    let resource = handler.resources().remove(&token);
    drop(resource);
    held
}
