//! Lines of JSON, and descriptors, over a Unix socket.

use crate::Outcome;
use healhost_base::{Context, Error, Result};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::Serialize;
use std::fs::{self, Permissions};
use std::io::{self, BufRead, BufReader, ErrorKind, IoSlice, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::time::Duration;

pub const MAX_CALL_BYTES: u64 = 128 << 10;
const MAX_REPLY_BYTES: u64 = 4 << 20;
/// How long a boot, restore or snapshot may take, with room for an emulated and busy host.
const VM_TIMEOUT: Duration = Duration::from_secs(300);

pub fn send(
    stream: &UnixStream,
    message: &impl Serialize,
    file: Option<BorrowedFd>,
) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    let mut rest = &line[..];
    let mut file = file;
    while !rest.is_empty() {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut rights = SendAncillaryBuffer::new(&mut space);
        let files = file.take();
        if files.is_some() {
            rights.push(SendAncillaryMessage::ScmRights(files.as_slice()));
        }
        let data = [IoSlice::new(rest)];
        let send = || rustix::net::sendmsg(stream, &data, &mut rights, SendFlags::NOSIGNAL);
        rest = &rest[rustix::io::retry_on_intr(send)?..];
    }
    Ok(())
}

/// Waits until the peer speaks or hangs up. It leaves the stream non-blocking.
pub async fn readable(stream: &UnixStream) -> io::Result<()> {
    stream.set_nonblocking(true)?;
    let stream = tokio::net::UnixStream::from_std(stream.try_clone()?)?;
    let peek = || Ok(rustix::net::recv(&stream, &mut [0], RecvFlags::PEEK).map(drop)?);
    stream.async_io(tokio::io::Interest::READABLE, peek).await
}

/// A plain read, so the kernel closes any descriptor that the peer sent.
pub fn read_line(stream: &UnixStream, max_bytes: u64) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    BufReader::new(stream.take(max_bytes)).read_until(b'\n', &mut line)?;
    Ok(line)
}

pub fn receive(stream: &UnixStream) -> io::Result<(Outcome, Option<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut rights = RecvAncillaryBuffer::new(&mut space);
    let mut first = [0];
    let mut data = [IoSliceMut::new(&mut first)];
    let receive = || rustix::net::recvmsg(stream, &mut data, &mut rights, RecvFlags::CMSG_CLOEXEC);
    if rustix::io::retry_on_intr(receive)?.bytes == 0 {
        return Err(io::Error::other("it hung up"));
    }
    let file = rights.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    let line = [&first[..], &read_line(stream, MAX_REPLY_BYTES)?].concat();
    Ok((serde_json::from_slice(&line)?, file))
}

/// Bounds a boot, restore or snapshot. Both ends allow the same time.
pub async fn in_time<T>(what: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
    let late = |_| Error::TimedOut(format!("its {what} took over {} s", VM_TIMEOUT.as_secs()));
    tokio::time::timeout(VM_TIMEOUT, work).await.map_err(late)?
}

/// The socket on which a private child of healhost listens, which is its standard input.
pub fn inherited_listener() -> Result<UnixListener> {
    let socket = io::stdin().as_fd().try_clone_to_owned();
    let listener = UnixListener::from(socket.context("take the socket")?);
    let is_socket = listener.local_addr();
    is_socket.and(Ok(listener)).context("take the socket")
}

/// Returns when the parent of a private child has ended, or wants the child to. The child's
/// standard output is a socket whose other end only the parent holds, so even `kill -9` closes it.
pub async fn parent_gone() {
    if let Ok(link) = io::stdout().as_fd().try_clone_to_owned() {
        let _closed_or_broken = readable(&link.into()).await;
    }
}

/// Listens at `path`, replacing a socket whose process is dead, but no other file.
pub fn bind(path: &Path, mode: u32) -> Result<UnixListener> {
    let is_socket = (path.symlink_metadata()).is_ok_and(|file| file.file_type().is_socket());
    let is_dead =
        || UnixStream::connect(path).is_err_and(|e| e.kind() == ErrorKind::ConnectionRefused);
    let bind = || {
        if is_socket && is_dead() {
            fs::remove_file(path)?;
        }
        let listener = UnixListener::bind(path)?;
        fs::set_permissions(path, Permissions::from_mode(mode)).and(Ok(listener))
    };
    bind().map_err(|cause| {
        Error::InvalidInput(format!("cannot listen at {}: {cause}", path.display()))
    })
}
