//! Connections to a model's provider, a package registry or a forge: direct or through the host's
//! proxy, and never redirected.

use crate::proxy::HostProxy;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::header::{HeaderValue, PROXY_AUTHORIZATION};
use hyper::http::response::Parts;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use std::io;
use std::net::{IpAddr, SocketAddr};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::ServerName;

pub use crate::endpoint::Endpoint;
pub use crate::proxy::{Environment, PROXY_VARIABLES};
pub use crate::trust::Trust;

const MAX_TUNNEL_HEAD: usize = 16 << 10;

trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

impl HostProxy {
    async fn open(&self, socket: &mut dyn Socket, target: &str) -> io::Result<()> {
        let mut request = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n");
        if let Some(authorization) = &self.authorization {
            request += &format!("Proxy-Authorization: {authorization}\r\n");
        }
        socket.write_all((request + "\r\n").as_bytes()).await?;
        socket.flush().await?;
        // Byte by byte, because what follows the head belongs to TLS.
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            if head.len() == MAX_TUNNEL_HEAD {
                return Err(io::Error::other("its answer has no end"));
            }
            head.push(AsyncReadExt::read_u8(&mut &mut *socket).await?);
        }
        let head = String::from_utf8_lossy(&head);
        match head.split_whitespace().nth(1).map(str::parse::<u16>) {
            Some(Ok(200..300)) => Ok(()),
            Some(Ok(status)) => Err(io::Error::other(format!("it answered {status}"))),
            _ => Err(io::Error::other("its answer is not HTTP")),
        }
    }
}

pub struct Transport {
    pub endpoint: Endpoint,
    /// Where the endpoint is, if its name must not be resolved again.
    addresses: Option<Vec<SocketAddr>>,
    tunnel: Option<HostProxy>,
    trust: Trust,
}

impl Transport {
    /// With `addresses`, it goes to those alone, even through a proxy.
    pub fn new(
        endpoint: Endpoint,
        addresses: Option<&[IpAddr]>,
        trust: Trust,
        env: Environment,
    ) -> Result<Self, String> {
        let socket = |address: &IpAddr| SocketAddr::new(*address, endpoint.port);
        Ok(Self {
            tunnel: HostProxy::towards(&endpoint, env)?,
            addresses: addresses.map(|all| all.iter().map(socket).collect()),
            endpoint,
            trust,
        })
    }

    pub fn secrets(&self) -> Vec<String> {
        let authorization = self.tunnel.iter().flat_map(|tunnel| &tunnel.authorization);
        authorization
            .map(|value| value.trim_start_matches("Basic ").to_owned())
            .collect()
    }

    pub async fn connect(&self) -> io::Result<Connection> {
        // A proxy takes plain HTTP as whole URLs, but then it resolves the name itself.
        let is_relayed = !self.endpoint.is_tls && self.addresses.is_none();
        let socket = match &self.tunnel {
            None => self.dial(&self.endpoint, self.addresses.as_deref()).await?,
            Some(tunnel) => {
                let socket = match is_relayed {
                    true => self.dial(&tunnel.endpoint, None).await,
                    false => self.open(tunnel).await,
                };
                let proxy = &tunnel.endpoint.authority;
                let socket = socket.map_err(|cause| {
                    io::Error::other(format!("the proxy {proxy} failed: {cause}"))
                })?;
                self.secure(socket, &self.endpoint).await?
            }
        };
        let (sender, driver) = handshake(TokioIo::new(socket))
            .await
            .map_err(io::Error::other)?;
        let mut _driver = JoinSet::new();
        _driver.spawn(driver);
        let relay = self.tunnel.as_ref().filter(|_| is_relayed);
        Ok(Connection {
            relay: relay.map(|tunnel| Relay {
                origin: format!("http://{}", self.endpoint.authority),
                authorization: tunnel.authorization.clone(),
            }),
            sender,
            _driver,
        })
    }

    async fn open(&self, tunnel: &HostProxy) -> io::Result<Box<dyn Socket>> {
        let targets = match &self.addresses {
            Some(addresses) => addresses.iter().map(SocketAddr::to_string).collect(),
            None => vec![self.endpoint.host_and_port()],
        };
        let mut failure = io::Error::other("there is no address to ask for");
        for target in targets {
            let mut socket = self.dial(&tunnel.endpoint, None).await?;
            match tunnel.open(&mut *socket, &target).await {
                Ok(()) => return Ok(socket),
                Err(cause) => failure = cause,
            }
        }
        Err(failure)
    }

    async fn dial(
        &self,
        endpoint: &Endpoint,
        addresses: Option<&[SocketAddr]>,
    ) -> io::Result<Box<dyn Socket>> {
        let socket = match addresses {
            Some(addresses) => TcpStream::connect(addresses).await?,
            None => TcpStream::connect((&*endpoint.host, endpoint.port)).await?,
        };
        socket.set_nodelay(true)?;
        self.secure(Box::new(socket), endpoint).await
    }

    async fn secure(
        &self,
        socket: Box<dyn Socket>,
        endpoint: &Endpoint,
    ) -> io::Result<Box<dyn Socket>> {
        if !endpoint.is_tls {
            return Ok(socket);
        }
        let name = ServerName::try_from(endpoint.host.clone()).map_err(io::Error::other)?;
        let connector = TlsConnector::from(self.trust.tls.clone());
        Ok(Box::new(connector.connect(name, socket).await?))
    }
}

/// What a proxy needs in each plain request.
struct Relay {
    origin: String,
    authorization: Option<String>,
}

/// Dropping it closes the socket.
pub struct Connection {
    relay: Option<Relay>,
    sender: SendRequest<Full<Bytes>>,
    _driver: JoinSet<hyper::Result<()>>,
}

impl Connection {
    /// Sends a request, once the last answer has been read.
    pub async fn request(
        &mut self,
        mut request: Request<Bytes>,
    ) -> hyper::Result<Response<Incoming>> {
        if let Some(relay) = &self.relay {
            // Each part has been parsed already.
            if let Ok(whole) = format!("{}{}", relay.origin, request.uri()).parse() {
                *request.uri_mut() = whole;
            }
            let values = relay.authorization.iter().flat_map(HeaderValue::try_from);
            let headers = values.map(|value| (PROXY_AUTHORIZATION, value));
            request.headers_mut().extend(headers);
        }
        self.sender.ready().await?;
        self.sender.send_request(request.map(Full::new)).await
    }

    /// Sends the connection's only request. A failure to connect has then certainly cost nothing,
    /// and dropping the answer is what stops the server's work.
    pub async fn send(mut self, request: Request<Bytes>) -> hyper::Result<(Parts, Download)> {
        let (head, body) = self.request(request).await?.into_parts();
        Ok((
            head,
            Download {
                body,
                _connection: self,
            },
        ))
    }
}

/// The body of an answer.
pub struct Download {
    body: Incoming,
    _connection: Connection,
}

impl Download {
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, String> {
        let frame = self.body.frame().await.transpose();
        let frame = frame.map_err(|cause| format!("its answer was cut: {cause}"))?;
        Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
    }

    pub async fn whole(mut self, max_bytes: usize) -> Result<Vec<u8>, String> {
        let mut bytes = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            bytes.extend_from_slice(&chunk);
            if bytes.len() > max_bytes {
                return Err(format!("its answer is longer than {max_bytes} bytes"));
            }
        }
        Ok(bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tokio::net::TcpListener;

    /// The first bytes that a listener gets, from a transport that is pinned to its address.
    async fn first_bytes(scheme: &str, is_proxy: bool) -> String {
        let listener = TcpListener::bind("127.0.0.2:0").await.unwrap();
        let own = listener.local_addr().unwrap();
        let url = format!("{scheme}://localhost:{}", own.port());
        let env = |name: &str| match name {
            "NO_PROXY" => Some("other.example".into()),
            _ => is_proxy.then(|| own.to_string()),
        };
        let (endpoint, trust) = (Endpoint::parse(&url), Trust::new(None, "", false));
        let transport = Transport::new(endpoint.unwrap(), Some(&[own.ip()]), trust.unwrap(), &env);
        let transport = transport.unwrap();
        let listen = async {
            let (mut socket, _) = listener.accept().await.unwrap();
            let mut bytes = [0; 18];
            socket.read_exact(&mut bytes).await.unwrap();
            String::from_utf8_lossy(&bytes).into_owned()
        };
        tokio::select! {
            bytes = listen => bytes,
            _ = transport.connect() => "nothing".into(),
        }
    }

    #[tokio::test]
    async fn a_checked_address_is_used_and_its_name_is_not_resolved_again() {
        assert!(first_bytes("https", false).await.starts_with('\x16'));
        for scheme in ["https", "http"] {
            assert_eq!(first_bytes(scheme, true).await, "CONNECT 127.0.0.2:");
        }
    }
}
