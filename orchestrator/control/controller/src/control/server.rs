//! The service's end of the control socket. Each call runs in a subprocess, so that a slow or
//! failing one cannot hold up polling.

use super::{DirectoryId, Message, Reply};
use crate::api::Caller;
use crate::config_snapshot::ConfigFiles;
use crate::subprocess::{Call, ConfigSource};
use healhost_base::account::Account;
use healhost_base::text::one_line;
use healhost_base::{Context, Error, Result};
use healhost_sandbox::bind_socket;
use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{Semaphore, mpsc, oneshot, watch};
use tokio::time::timeout;

const MAX_CALLERS: usize = 32;
const MAX_MESSAGE_BYTES: u64 = 64 << 10;
/// A reload holds the configuration and every key.
const MAX_ROOT_MESSAGE_BYTES: u64 = 64 << 20;
/// For a caller to send its message, and again to take its reply.
const TIMEOUT: Duration = Duration::from_secs(10);

/// A new configuration for `serve` to take up. The answer is what to tell the operator.
pub struct Reload {
    pub files: ConfigFiles,
    pub answer: oneshot::Sender<Result<String>>,
}

pub struct Control {
    listener: UnixListener,
    handler: Arc<Handler>,
    callers: Arc<Semaphore>,
}

struct Handler {
    root: PathBuf,
    config_source: watch::Receiver<Arc<ConfigSource>>,
    reloads: mpsc::Sender<Reload>,
}

impl Control {
    /// The socket takes its group from its directory.
    pub fn bind(
        root: &Path,
        config_source: watch::Receiver<Arc<ConfigSource>>,
        reloads: mpsc::Sender<Reload>,
    ) -> Result<Self> {
        let listener = bind_socket(
            &config_source.borrow().config().service.control_socket,
            0o660,
        )?;
        let listener =
            (listener.set_nonblocking(true)).and_then(|()| UnixListener::from_std(listener));
        Ok(Self {
            listener: listener.context("listen on the control socket")?,
            handler: Arc::new(Handler {
                root: root.to_owned(),
                config_source,
                reloads,
            }),
            callers: Arc::new(Semaphore::new(MAX_CALLERS)),
        })
    }

    pub fn is_idle(&self) -> bool {
        self.callers.available_permits() == MAX_CALLERS
    }

    /// A call is carried out whole even if its caller leaves.
    pub async fn run(&self) -> Infallible {
        loop {
            let Ok((mut connection, _)) = self.listener.accept().await else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let handler = self.handler.clone();
            let permit = self.callers.clone().try_acquire_owned();
            tokio::spawn(async move {
                let reply = match &permit {
                    Ok(_) => handler.handle(&mut connection).await,
                    Err(_) => Err(Error::Internal("the service has too many callers".into())),
                };
                if let Ok(line) = serde_json::to_string(&reply) {
                    let _ = timeout(TIMEOUT, connection.write_all((line + "\n").as_bytes())).await;
                }
            });
        }
    }
}

impl Handler {
    async fn handle(&self, connection: &mut UnixStream) -> Result<Reply> {
        let uid = connection.peer_cred().context("identify the caller")?.uid();
        match read_message(connection, uid).await? {
            Message::Directory => DirectoryId::of(&self.root).map(Reply::Directory),
            Message::Reload(_) if uid != 0 => {
                Err(Error::InvalidInput("only root may reload".into()))
            }
            Message::Reload(files) => self.reload(files).await.map(Reply::Reloaded),
            Message::Call { request, caller } => {
                let caller = match uid {
                    0 => one_line(&caller, 200),
                    _ => Account::of(uid).to_string(),
                };
                tracing::debug!(caller, ?request, "a call on the control socket");
                let caller = Caller::operator(caller);
                let config_source = self.config_source.borrow().clone();
                let call = config_source.call(&self.root, Call { caller, request });
                call.await.map(Reply::Call)
            }
        }
    }

    async fn reload(&self, files: ConfigFiles) -> Result<String> {
        let (answer, answered) = oneshot::channel();
        let stopping = || Error::Internal("the service is stopping".into());
        let sent = self.reloads.send(Reload { files, answer }).await;
        sent.map_err(|_| stopping())?;
        answered.await.map_err(|_| stopping())?
    }
}

async fn read_message(connection: &mut UnixStream, uid: u32) -> Result<Message> {
    let limit = match uid {
        0 => MAX_ROOT_MESSAGE_BYTES,
        _ => MAX_MESSAGE_BYTES,
    };
    let mut line = Vec::new();
    let mut reader = BufReader::new(connection.take(limit));
    let read = timeout(TIMEOUT, reader.read_until(b'\n', &mut line)).await;
    read.context("read the call")?.context("read the call")?;
    // The parser's own error could quote a key.
    serde_json::from_slice(&line).map_err(|_| {
        Error::InvalidInput(
            "the service does not know that call; restart it after an upgrade".into(),
        )
    })
}
