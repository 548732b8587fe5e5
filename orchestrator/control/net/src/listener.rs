//! Listening sockets, and the bounded accept loop that healhost's servers share.

use healhost_base::{Context, Error, Result};
use healhost_port::{Connection, Port};
use std::net::SocketAddr;
use std::pin::pin;
use tokio::net::{TcpListener, TcpSocket};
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

/// Runs [`accept`] in the background, until the result is dropped.
pub fn spawn<F>(
    port: Port,
    max: usize,
    serve: impl Fn(Connection) -> F + Send + 'static,
) -> JoinSet<()>
where
    F: Future<Output: Send> + Send + 'static,
{
    let mut task = JoinSet::new();
    task.spawn(accept(port, max, std::future::pending(), serve));
    task
}

/// Serves at most `max` connections at once, and any more wait their turn. They all end when
/// `closing` does, or when this is dropped.
pub async fn accept<F>(
    mut port: Port,
    max: usize,
    closing: impl Future<Output = ()>,
    serve: impl Fn(Connection) -> F,
) where
    F: Future<Output: Send> + Send + 'static,
{
    let mut connections = JoinSet::new();
    let mut closing = pin!(closing);
    loop {
        tokio::select! {
            () = &mut closing => break,
            Some(_) = connections.join_next() => {}
            socket = port.accept(), if connections.len() < max => {
                connections.spawn(serve(socket));
            }
        }
    }
    drop(port);
    connections.shutdown().await;
}
