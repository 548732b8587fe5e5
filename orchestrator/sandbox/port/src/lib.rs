//! Where a server's connections come from: a socket on this host, or a relay from another host.
#![forbid(unsafe_code)]

use std::fmt::Debug;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;

pub trait Duplex: AsyncRead + AsyncWrite + Debug + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Debug + Send + Unpin> Duplex for T {}

pub type Connection = Box<dyn Duplex>;

#[derive(Debug)]
pub enum Port {
    Socket(TcpListener),
    /// With the address that its clients connect to. Nothing on this host can reach it.
    Relayed(SocketAddr, mpsc::Receiver<Connection>),
}

impl Port {
    /// Takes over a socket that was bound elsewhere, such as in a VM's network namespace.
    pub fn adopt(listener: std::net::TcpListener) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        TcpListener::from_std(listener).map(Self::Socket)
    }

    pub fn address(&self) -> io::Result<SocketAddr> {
        match self {
            Self::Socket(listener) => listener.local_addr(),
            Self::Relayed(address, _) => Ok(*address),
        }
    }

    /// The next connection. Once a relay has ended, none comes.
    pub async fn accept(&mut self) -> Connection {
        match self {
            Self::Socket(listener) => {
                let (socket, _) = next(listener).await;
                let _ = socket.set_nodelay(true);
                Box::new(socket)
            }
            Self::Relayed(_, connections) => match connections.recv().await {
                Some(connection) => connection,
                None => std::future::pending().await,
            },
        }
    }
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
