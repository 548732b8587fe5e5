//! Connections to a model's provider, a package registry or a forge: direct or through the host's
//! proxy, and never redirected.

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::header::{HeaderValue, PROXY_AUTHORIZATION};
use hyper::http::response::Parts;
use hyper::{Request, Response, Uri};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioIo;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName};
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

/// What leads to the host's proxy. Each is also read in lower case.
pub const PROXY_VARIABLES: [&str; 4] = ["HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY"];
const MAX_TUNNEL_HEAD: usize = 16 << 10;

pub type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

pub struct Endpoint {
    pub is_tls: bool,
    /// In lower case, and without an IPv6 address's brackets.
    pub host: String,
    port: u16,
    pub authority: String,
    /// With no slash at its end.
    pub path: String,
}

impl Endpoint {
    /// Errors do not quote the URL, which may hold a secret.
    pub fn parse(url: &str) -> Result<Self, String> {
        let uri: Uri = url
            .parse()
            .map_err(|cause| format!("its URL is malformed: {cause}"))?;
        let (Some(scheme @ ("http" | "https")), Some(authority)) =
            (uri.scheme_str(), uri.authority())
        else {
            return Err("its URL must start with https:// or http://".into());
        };
        if authority.as_str().contains('@') || url.contains(['?', '#']) {
            return Err("its URL must hold no password, query or fragment".into());
        } else if authority.host().is_empty()
            || (uri.port().is_none() && authority.as_str() != authority.host())
        {
            return Err("its URL has a malformed host or port".into());
        }
        let is_tls = scheme == "https";
        Ok(Self {
            is_tls,
            host: authority
                .host()
                .trim_matches(['[', ']'])
                .to_ascii_lowercase(),
            port: uri.port_u16().unwrap_or(if is_tls { 443 } else { 80 }),
            authority: authority.to_string(),
            path: uri.path().trim_end_matches('/').to_owned(),
        })
    }

    pub fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }

    pub fn has_origin_of(&self, other: &Self) -> bool {
        (self.is_tls, &self.host, self.port) == (other.is_tls, &other.host, other.port)
    }

    fn host_and_port(&self) -> String {
        match self.host.contains(':') {
            true => format!("[{}]:{}", self.host, self.port),
            false => format!("{}:{}", self.host, self.port),
        }
    }
}

/// The host's proxy.
struct Tunnel {
    endpoint: Endpoint,
    authorization: Option<String>,
}

impl Tunnel {
    fn towards(target: &Endpoint, env: Environment) -> Result<Option<Self>, String> {
        let variable = |name: &str| env(name).or_else(|| env(&name.to_ascii_lowercase()));
        let name = if target.is_tls {
            "HTTPS_PROXY"
        } else {
            "HTTP_PROXY"
        };
        let Some(proxy) = variable(name).or_else(|| variable("ALL_PROXY")) else {
            return Ok(None);
        };
        let destination = format!("https://{}", target.authority).parse();
        let destination: Uri =
            destination.map_err(|cause| format!("its URL is malformed: {cause}"))?;
        let through = |except: &str| {
            Matcher::builder()
                .https(proxy.as_str())
                .no(except)
                .build()
                .intercept(&destination)
        };
        let unusable = || format!("{name} must be an http:// or https:// URL");
        through("").ok_or_else(unusable)?;
        let except = variable("NO_PROXY").unwrap_or_else(|| "localhost,127.0.0.0/8,::1".into());
        let Some(intercept) = through(&except) else {
            return Ok(None);
        };
        let authorization = intercept.basic_auth().and_then(|value| value.to_str().ok());
        Ok(Some(Self {
            endpoint: Endpoint::parse(&intercept.uri().to_string()).map_err(|_| unusable())?,
            authorization: authorization.map(str::to_owned),
        }))
    }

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

/// The CAs whose servers are believed.
#[derive(Clone)]
pub struct Trust(TlsConnector);

impl Trust {
    /// Those in `ca_file`, which the configuration calls `key`, and the host's if TLS `is_used`.
    pub fn new(ca_file: Option<&Path>, key: &str, is_used: bool) -> Result<Self, String> {
        let mut roots = RootCertStore::empty();
        if let Some(path) = ca_file {
            let certificates = CertificateDer::pem_file_iter(path)
                .and_then(Iterator::collect::<Result<Vec<_>, _>>);
            let certificates =
                certificates.map_err(|cause| format!("cannot read {key} {path:?}: {cause}"))?;
            if roots.add_parsable_certificates(certificates).0 == 0 {
                return Err(format!("{key} {path:?} holds no PEM certificate"));
            }
        }
        if is_used {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            if roots.is_empty() {
                return Err(format!(
                    "this host trusts no CA; install ca-certificates or set {key}"
                ));
            }
        }
        let tls = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .map_err(|cause| format!("cannot set up TLS: {cause}"))?
            .with_root_certificates(roots)
            .with_no_client_auth();
        Ok(Self(Arc::new(tls).into()))
    }
}

pub struct Transport {
    pub endpoint: Endpoint,
    /// Where the endpoint is, if its name must not be resolved again.
    addresses: Option<Vec<SocketAddr>>,
    tunnel: Option<Tunnel>,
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
            tunnel: Tunnel::towards(&endpoint, env)?,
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

    async fn open(&self, tunnel: &Tunnel) -> io::Result<Box<dyn Socket>> {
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
        Ok(Box::new(self.trust.0.connect(name, socket).await?))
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
