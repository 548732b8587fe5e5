//! The loop that every server here accepts its connections with.

use healhost_sandbox::{Doing, Error, Result};
use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

/// Listens where the configuration says. Returns the address too, since port 0 stands for any.
pub async fn bind(address: SocketAddr) -> Result<(TcpListener, SocketAddr)> {
    let listener = TcpListener::bind(address).await;
    let listener = listener
        .map_err(|cause| Error::Unusable(format!("cannot listen on {address}: {cause}")))?;
    let address = listener.local_addr().doing("read the server's address")?;
    Ok((listener, address))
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
    let (mut connections, mut closing) = (JoinSet::new(), pin!(closing));
    loop {
        tokio::select! {
            () = &mut closing => break,
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < max => match accepted {
                Ok((socket, _)) => drop(connections.spawn(serve(socket))),
                // Such as too many open files, which trying again at once would not mend.
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            },
        }
    }
    drop(listener);
    connections.shutdown().await;
}
