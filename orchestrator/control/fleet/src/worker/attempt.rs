//! One attempt, from the worker's end. Each stream holds what it asked for until it closes.

use super::capacity::Capacity;
use super::image;
use crate::message::Request;
use crate::pipe::{Chunk, Pipe};
use crate::tunnel::{self, Stream, closed, write_line};
use async_nats::jetstream;
use healhost_base::{Context, Error, Result};
use healhost_port::Duplex;
use healhost_sandbox::Relay;
use healhost_sandbox_wire::{self as wire, Call};
use serde::Serialize;
use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use tokio::net::{TcpListener, UnixStream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

/// The open ports, by a VM's token and their number.
type Ports = HashMap<(String, u16), Arc<TcpListener>>;

struct Attempt {
    account: jetstream::Context,
    capacity: Capacity,
    relay: Relay,
    ports: Mutex<Ports>,
}

/// Returns when the attempt is over, and all that it held has been let go. It is an error only if
/// the sandbox daemon cannot be reached.
pub async fn serve(
    pipe: Pipe,
    mut chunks: mpsc::UnboundedReceiver<Chunk>,
    capacity: Capacity,
    relay: Relay,
) -> Result<()> {
    let attempt = Arc::new(Attempt {
        account: pipe.account.clone(),
        capacity,
        relay,
        ports: Mutex::default(),
    });
    let (ours, mut theirs) = tunnel::socket();
    let (sender, mut streams) = mpsc::unbounded_channel();
    let mut tasks = JoinSet::new();
    let answer_all = async {
        loop {
            tokio::select! {
                Some(stream) = streams.recv() => drop(tasks.spawn(attempt.clone().answer(stream))),
                Some(ended) = tasks.join_next() => if let Ok(Err(fault)) = ended {
                    return fault;
                },
                else => std::future::pending().await,
            }
        }
    };
    let chunks = futures_util::stream::poll_fn(|context| chunks.poll_recv(context));
    let ended = tokio::select! {
        why = pipe.carry(&mut theirs, chunks) => Ok(why),
        () = tunnel::serve(ours, pipe.lease, sender) => Ok("the controller closed it".to_owned()),
        fault = answer_all => Err(fault),
    };
    tasks.shutdown().await;
    pipe.hang_up().await;
    let (_, name) = pipe.subject.split_once('.').unwrap_or_default();
    tracing::info!("attempt {name} ended: {}", ended?);
    Ok(())
}

impl Attempt {
    async fn answer(self: Arc<Self>, mut stream: Stream) -> Result<()> {
        let stream = &mut stream;
        match tunnel::read_line(stream).await.context("read a request") {
            Ok(Request::Call(call)) => return self.call(call, stream).await,
            Ok(Request::Reserve { machine, baseline }) => {
                let slot = self.capacity.take(machine, baseline);
                reply(stream, Ok(slot.is_some())).await;
            }
            Ok(Request::Accept { vm, port }) => {
                let listener = self.ports().get(&(vm, port)).cloned();
                if let Some(listener) = listener
                    && let Some((socket, _)) =
                        unless_closed(stream, healhost_port::next(&listener)).await
                {
                    drop(listener);
                    let _ = socket.set_nodelay(true);
                    splice(stream, (), socket).await;
                }
            }
            Ok(Request::FetchImage(manifest)) => {
                let fetch = image::fetch(&self.account, &self.relay, manifest);
                if let Some(fetched) = unless_closed(stream, fetch).await {
                    reply(stream, fetched).await;
                }
            }
            Err(fault) => reply::<()>(stream, Err(fault)).await,
        }
        Ok(())
    }

    async fn call(&self, call: Call, stream: &mut Stream) -> Result<()> {
        let port = match call.request {
            wire::Request::OpenPort(port) => call.of.clone().zip(Some(port)),
            _ => None,
        };
        let Some(answer) = unless_closed(stream, self.relay.forward(call)).await else {
            return Ok(());
        };
        let (outcome, file, _lease) = answer?;
        let unusable = |cause| Error::Internal(format!("cannot use a VM's socket: {cause}"));
        match (outcome, file, port) {
            (Ok(answer), Some(file), Some(port)) => match listener(file) {
                Ok(listener) => {
                    self.ports().insert(port.clone(), listener.into());
                    reply(stream, Ok(answer)).await;
                    self.ports().remove(&port);
                }
                Err(cause) => reply::<()>(stream, Err(unusable(cause))).await,
            },
            (Ok(answer), Some(file), None) => match channel(file) {
                Ok(guest) => splice(stream, answer, guest).await,
                Err(cause) => reply::<()>(stream, Err(unusable(cause))).await,
            },
            (outcome, ..) => reply(stream, outcome).await,
        }
        Ok(())
    }

    fn ports(&self) -> MutexGuard<'_, Ports> {
        self.ports.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Sends the answer, and waits until the controller has no more use for the stream.
async fn reply<T: Serialize>(stream: &mut Stream, answer: Result<T>) {
    if write_line(stream, &answer).await.is_ok() {
        closed(stream).await;
    }
}

/// Sends the answer, and then joins the stream to `socket`.
async fn splice(stream: &mut Stream, answer: impl Serialize, mut socket: impl Duplex) {
    if write_line(stream, &Ok::<_, Error>(answer)).await.is_ok() {
        let _ = tokio::io::copy_bidirectional(stream, &mut socket).await;
    }
}

async fn unless_closed<T>(stream: &mut Stream, work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        done = work => Some(done),
        () = closed(stream) => None,
    }
}

fn listener(file: OwnedFd) -> io::Result<TcpListener> {
    let listener = std::net::TcpListener::from(file);
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}

fn channel(file: OwnedFd) -> io::Result<UnixStream> {
    let socket = std::os::unix::net::UnixStream::from(file);
    socket.set_nonblocking(true)?;
    UnixStream::from_std(socket)
}
