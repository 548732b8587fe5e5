//! The control socket, by which people steer the service without being root or its user.
//!
//! Whoever may open the socket may give an [`Order`], and the kernel says who that was. A call is
//! one line of JSON, and the answer is lines of [`Said`].

use crate::frozen::Reading;
use crate::worker::{ConfigSource, Task};
use healhost_base::account::Account;
use healhost_base::text::one_line;
use healhost_base::{Context, Error, Result};
use healhost_sandbox::bind_socket;
use serde::{Deserialize, Serialize};
use serde_json::Value as Order;
use std::convert::Infallible;
use std::io::{BufRead, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{Semaphore, mpsc, oneshot, watch};

const MAX_CALLERS: u32 = 32;
const MAX_ORDER: u64 = 64 << 10;
/// Root sends the keys too.
const MAX_RELOAD: u64 = 64 << 20;
const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
struct Call<O> {
    /// The device and inode of the state directory that the caller means.
    directory: (u64, u64),
    wish: Wish<O>,
}

#[derive(Serialize, Deserialize)]
pub enum Wish<O> {
    /// Only root is believed about `caller`: it knows who ran `sudo`.
    Order {
        order: O,
        json: bool,
        caller: String,
    },
    Reload(Reading),
}

#[derive(Serialize, Deserialize)]
enum Said {
    Out(String),
    Err(String),
    Exit(u8),
    Failed(Error),
    /// This service has another state directory.
    NotMine,
}

/// For `serve` to carry out. The answer is what to tell the caller.
pub struct Reload {
    pub reading: Reading,
    pub answer: oneshot::Sender<Result<String>>,
}

pub struct Control {
    listener: UnixListener,
    desk: Arc<Desk>,
    callers: Arc<Semaphore>,
}

struct Desk {
    root: PathBuf,
    config_source: watch::Receiver<Arc<ConfigSource>>,
    reloads: mpsc::Sender<Reload>,
}

fn identity(root: &Path) -> Result<(u64, u64)> {
    let directory = root
        .metadata()
        .map_err(|why| Error::unreadable(root, &why))?;
    Ok((directory.dev(), directory.ino()))
}

/// Has the service carry out a wish, and passes on what it prints. Returns the exit status, or
/// nothing if no service runs on the state directory `root`.
pub fn call(socket: &Path, root: &Path, wish: Wish<&Order>) -> Result<Option<u8>> {
    let action = format!("reach the service at {}", socket.display());
    let mut connection = match std::os::unix::net::UnixStream::connect(socket) {
        Err(why) if [ErrorKind::NotFound, ErrorKind::ConnectionRefused].contains(&why.kind()) => {
            return Ok(None);
        }
        Err(why) if why.kind() == ErrorKind::PermissionDenied => {
            return Err(Error::InvalidInput(format!(
                "cannot {action}: {why}; join the group healhost-operators, or use sudo"
            )));
        }
        connection => connection.context(&action)?,
    };
    // The account can put a link to another socket in its place.
    let peer = rustix::net::sockopt::socket_peercred(&connection).context(&action)?;
    if root
        .metadata()
        .is_ok_and(|root| root.uid() != peer.uid.as_raw())
    {
        return Ok(None);
    }
    let directory = identity(root)?;
    let line = serde_json::to_string(&Call { directory, wish }).context(&action)? + "\n";
    // If it stops reading, its answer says why.
    let _ = connection.write_all(line.as_bytes());
    for line in std::io::BufReader::new(connection).lines() {
        // A reader that has gone, such as `head`, changes nothing.
        let _ = match serde_json::from_str(&line.context(&action)?).context(&action)? {
            Said::Out(text) => std::io::stdout().write_all(text.as_bytes()),
            Said::Err(text) => std::io::stderr().write_all(text.as_bytes()),
            Said::Exit(status) => return Ok(Some(status)),
            Said::Failed(error) => return Err(error),
            Said::NotMine => return Ok(None),
        };
    }
    Err("it hung up; see `healhost status`").context(action)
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
        let root = root.to_owned();
        Ok(Self {
            listener: listener.context("listen on the control socket")?,
            desk: Arc::new(Desk {
                root,
                config_source,
                reloads,
            }),
            callers: Arc::new(Semaphore::new(MAX_CALLERS as usize)),
        })
    }

    pub fn is_idle(&self) -> bool {
        self.callers.available_permits() == MAX_CALLERS as usize
    }

    pub async fn run(&self) -> Infallible {
        loop {
            let Ok((mut connection, _)) = self.listener.accept().await else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let (desk, place) = (self.desk.clone(), self.callers.clone().try_acquire_owned());
            tokio::spawn(async move {
                let last = match &place {
                    Ok(_) => desk.attend(&mut connection).await,
                    Err(_) => Err(Error::Internal("the service has too many callers".into())),
                };
                say(&mut connection, &last.unwrap_or_else(Said::Failed)).await;
            });
        }
    }
}

impl Desk {
    async fn attend(&self, connection: &mut UnixStream) -> Result<Said> {
        let uid = connection.peer_cred().context("identify the caller")?.uid();
        let longest = if uid == 0 { MAX_RELOAD } else { MAX_ORDER };
        let (mut line, mut reader) = (Vec::new(), BufReader::new((&mut *connection).take(longest)));
        let read = tokio::time::timeout(TIMEOUT, reader.read_until(b'\n', &mut line)).await;
        read.context("read the call")?.context("read the call")?;
        // The parser's complaint could quote a key.
        let call: Call<Order> = serde_json::from_slice(&line).map_err(|_| {
            Error::InvalidInput(
                "the service does not know that call; restart it after an upgrade".into(),
            )
        })?;
        match call.wish {
            _ if call.directory != identity(&self.root)? => Ok(Said::NotMine),
            Wish::Reload(_) if uid != 0 => Err(Error::InvalidInput("only root may reload".into())),
            Wish::Reload(reading) => {
                let (answer, answered) = oneshot::channel();
                let stopping = || Error::Internal("the service is stopping".into());
                let sent = self.reloads.send(Reload { reading, answer }).await;
                sent.map_err(|_| stopping())?;
                let words = answered.await.map_err(|_| stopping())??;
                say(connection, &Said::Err(words + "\n")).await;
                Ok(Said::Exit(0))
            }
            Wish::Order {
                order,
                json,
                caller,
            } => {
                let caller = match uid {
                    0 => one_line(&caller, 200),
                    _ => Account::of(uid).to_string(),
                };
                self.carry_out(
                    Task::Order {
                        order,
                        json,
                        caller,
                    },
                    connection,
                )
                .await
            }
        }
    }

    /// An order is carried out whole even if its caller leaves.
    async fn carry_out(&self, task: Task, connection: &mut UnixStream) -> Result<Said> {
        let config_source = self.config_source.borrow().clone();
        let mut worker = config_source.worker(&self.root, task)?;
        worker
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        let mut worker = worker.spawn().context("start a worker")?;
        let pipes = worker.stdout.take().zip(worker.stderr.take());
        let (out, err) = pipes.ok_or("it has no pipes").context("start a worker")?;
        let (mut out, mut err) = (
            BufReader::new(out).split(b'\n'),
            BufReader::new(err).split(b'\n'),
        );
        let text = |line: Vec<u8>| String::from_utf8_lossy(&line).into_owned() + "\n";
        let mut is_heard = true;
        let (mut is_out_open, mut is_err_open) = (true, true);
        while is_out_open || is_err_open {
            let said = tokio::select! {
                line = out.next_segment(), if is_out_open => {
                    let line = line.ok().flatten();
                    is_out_open = line.is_some();
                    line.map(text).map(Said::Out)
                }
                line = err.next_segment(), if is_err_open => {
                    let line = line.ok().flatten();
                    is_err_open = line.is_some();
                    line.map(|line| Said::Err(config_source.in_own_words(&text(line))))
                }
            };
            if let Some(said) = said.filter(|_| is_heard) {
                is_heard = say(connection, &said).await;
            }
        }
        let status = worker.wait().await.context("wait for a worker")?;
        let code = status.code().and_then(|code| code.try_into().ok());
        code.map(Said::Exit)
            .ok_or(status)
            .context("finish the command")
    }
}

/// Returns whether the caller took it. One behind a pager may be slow to.
async fn say(connection: &mut UnixStream, said: &Said) -> bool {
    let line = format!("{}\n", serde_json::json!(said));
    let written = tokio::time::timeout(60 * TIMEOUT, connection.write_all(line.as_bytes()));
    matches!(written.await, Ok(Ok(())))
}
