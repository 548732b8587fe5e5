//! Listening sockets, and the bounded accept loop that healhost's servers share.

use healhost_base::{Context, Error, Result};
use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;

/// The kernel ignores a client that finds the queue full, and it tries again only after a second.
const BACKLOG: u32 = 1024;

/// Listens where the configuration says. Returns the address too, since port 0 stands for any.
pub async fn bind(address: SocketAddr) -> Result<(TcpListener, SocketAddr)> {
    let listen = || {
        let socket = match address {
            SocketAddr::V4(_) => TcpSocket::new_v4(),
            SocketAddr::V6(_) => TcpSocket::new_v6(),
        }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    let listener = listen()
        .map_err(|cause| Error::InvalidInput(format!("cannot listen on {address}: {cause}")))?;
    let address = listener.local_addr().context("read the server's address")?;
    Ok((listener, address))
}

/// Takes over a socket that was bound elsewhere, such as in a VM's network namespace.
pub fn adopt(listener: std::net::TcpListener) -> std::io::Result<TcpListener> {
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}

/// Runs [`accept`] in the background, until the result is dropped.
pub fn spawn<F>(
    listener: TcpListener,
    max: usize,
    serve: impl Fn(TcpStream) -> F + Send + 'static,
) -> JoinSet<()>
where
    F: Future<Output: Send> + Send + 'static,
{
    let mut task = JoinSet::new();
    task.spawn(accept(listener, max, std::future::pending(), serve));
    task
}

/// Serves at most `max` connections at once, and any more wait their turn. They all end when
/// `closing` does, or when this is dropped.
pub async fn accept<F>(
    listener: TcpListener,
    max: usize,
    closing: impl Future<Output = ()>,
    serve: impl Fn(TcpStream) -> F,
) where
    F: Future<Output: Send> + Send + 'static,
{
    let mut connections = JoinSet::new();
    let mut closing = pin!(closing);
    loop {
        tokio::select! {
            () = &mut closing => break,
            Some(_) = connections.join_next() => {}
            (socket, _) = next(&listener), if connections.len() < max => {
                connections.spawn(serve(socket));
            }
        }
    }
    drop(listener);
    connections.shutdown().await;
}

/// The next connection. An error only delays it.
pub async fn next(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    loop {
        match listener.accept().await {
            Ok(accepted) => return accepted,
            // Such as too many open files, which trying again at once would not fix.
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}
