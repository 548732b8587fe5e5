//! A registry on loopback, with a company's CA. The end-to-end tests use it too.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, LazyLock, Mutex};
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_rustls::rustls::{ServerConfig, ServerConnection, StreamOwned};

pub static CA: LazyLock<CertifiedIssuer<KeyPair>> = LazyLock::new(|| {
    let mut params = CertificateParams::default();
    params
        .distinguished_name
        .push(DnType::CommonName, "company");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
});

/// Takes a request's head and body, and gives all the bytes of the answer.
type Handler = dyn Fn(&str, &[u8]) -> Vec<u8> + Send + Sync;

pub struct Registry {
    /// `127.0.0.1:PORT`.
    pub host: String,
    heads: Arc<Mutex<Vec<String>>>,
}

impl Registry {
    /// It speaks TLS to whoever starts with it, and plain HTTP to the rest.
    /// It hangs up after a path that ends in `/last`.
    pub fn start(handler: impl Fn(&str, &[u8]) -> Vec<u8> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let host = listener.local_addr().unwrap().to_string();
        let heads = Arc::<Mutex<Vec<String>>>::default();
        let seen = heads.clone();
        let handler: Arc<Handler> = Arc::new(move |head, body| {
            seen.lock().unwrap().push(head.to_owned());
            handler(head, body)
        });
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let handler = handler.clone();
                std::thread::spawn(move || {
                    let mut first = [0];
                    socket.peek(&mut first)?;
                    match first {
                        [0x16] => serve(StreamOwned::new(tls(), socket), &*handler),
                        _ => serve(socket, &*handler),
                    }
                });
            }
        });
        Self { host, heads }
    }

    /// The head of each request so far.
    pub fn heads(&self) -> Vec<String> {
        self.heads.lock().unwrap().clone()
    }
}

/// A 200 answer. Each of `headers` ends its own line.
pub fn ok(headers: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let (body, status) = (body.as_ref(), "HTTP/1.1 200 OK");
    let head = format!(
        "{status}\r\ncontent-length: {}\r\n{headers}\r\n",
        body.len()
    );
    [head.as_bytes(), body].concat()
}

fn tls() -> ServerConnection {
    let key = KeyPair::generate().unwrap();
    let params = CertificateParams::new(["localhost", "127.0.0.1"].map(String::from)).unwrap();
    let chain = vec![params.signed_by(&key, &CA).unwrap().der().clone()];
    let key = PrivatePkcs8KeyDer::from(key.serialize_der());
    let config = ServerConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth();
    ServerConnection::new(config.with_single_cert(chain, key.into()).unwrap().into()).unwrap()
}

fn serve(socket: impl Read + Write, handler: &Handler) -> io::Result<()> {
    let mut socket = BufReader::new(socket);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if socket.read_line(&mut head)? == 0 {
                return Ok(());
            }
        }
        let length = head
            .lines()
            .find_map(|line| line.strip_prefix("content-length: "));
        let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
        socket.read_exact(&mut body)?;
        socket.get_mut().write_all(&handler(&head, &body))?;
        socket.get_mut().flush()?;
        if head.contains("/last ") {
            return Ok(());
        }
    }
}
