//! A gateway on loopback, and a client that sends exactly what it is given.

use crate::registry::{CA, Registry, ok};
use healhost_gateway::{Gateway, GatewayConfig, Recorder, Rules};
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use tempfile::TempDir;
use tokio::runtime::Runtime;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

/// What the file `secret` holds.
pub const SECRET: &str = "planted-for-the-registry";

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

pub fn hello() -> Registry {
    Registry::start(|_, _| ok("", "hello"))
}

/// Reads a `[gateway]` table, whose files are in `directory`. A `[git]` table may follow it.
pub fn rules(directory: &Path, table: &str, env: &[(&str, &str)]) -> Result<Rules, String> {
    std::fs::write(directory.join("company.pem"), CA.pem()).unwrap();
    std::fs::write(directory.join("secret"), format!("{SECRET}\r\n")).unwrap();
    let (table, git) = table.split_once("[git]").unwrap_or((table, ""));
    let mut config: GatewayConfig = toml::from_str(table).map_err(|error| error.to_string())?;
    config.git = toml::from_str(git).unwrap();
    config.git.validate()?;
    config
        .named_files()
        .for_each(|file| *file.path = directory.join(&file.path));
    let env = |name: &str| Some(env.iter().find(|(own, _)| *own == name)?.1.to_owned());
    Rules::with_env(&config, &[], &env).map_err(|error| error.to_string())
}

pub struct Rig {
    pub gateway: Gateway,
    pub address: SocketAddr,
    pub directory: TempDir,
}

impl Rig {
    /// Allows the registry and trusts its CA.
    pub fn allowing(registry: &Registry, more: &str) -> Self {
        let host = &registry.host;
        let table = format!("allow_hosts = ['{host}']\nca_file = 'company.pem'\n{more}");
        Self::new(&table, &[])
    }

    pub fn new(table: &str, env: &[(&str, &str)]) -> Self {
        Self::with_recorder(table, env, None)
    }

    pub fn with_recorder(
        table: &str,
        env: &[(&str, &str)],
        recorder: Option<Arc<Recorder>>,
    ) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let rules = rules(directory.path(), table, env).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let _inside = RUNTIME.enter();
        Self {
            address: listener.local_addr().unwrap(),
            gateway: Gateway::start(
                healhost_port::Port::adopt(listener).unwrap(),
                rules.into(),
                recorder,
            )
            .unwrap(),
            directory,
        }
    }

    pub fn connect(&self) -> TcpStream {
        let socket = TcpStream::connect(self.address).unwrap();
        let timeout = Some(Duration::from_secs(20));
        socket.set_read_timeout(timeout).unwrap();
        socket
    }

    /// The connection, or the answer that refused it.
    pub fn tunnel(&self, host: &str) -> Result<TcpStream, String> {
        let mut socket = self.connect();
        write!(socket, "CONNECT {host} HTTP/1.1\r\n\r\n").unwrap();
        let answer = read_until(&mut socket, "\r\n\r\n");
        answer
            .starts_with("HTTP/1.1 200")
            .then_some(socket)
            .ok_or(answer)
    }

    pub fn get(&self, url: &str) -> String {
        self.send("GET", url, "", "")
    }

    /// Returns the whole answer. Each of `headers` ends its own line.
    pub fn send(&self, method: &str, url: &str, headers: &str, body: &str) -> String {
        let length = body.len();
        let rest = format!(
            "HTTP/1.1\r\nconnection: close\r\ncontent-length: {length}\r\n{headers}\r\n{body}"
        );
        let Some(url) = url.strip_prefix("https://") else {
            return exchange(self.connect(), &format!("{method} {url} {rest}"));
        };
        let (host, path) = url.split_at(url.find('/').unwrap());
        let socket = match self.tunnel(host) {
            Ok(socket) => socket,
            Err(refusal) => return refusal,
        };
        let mut roots = RootCertStore::empty();
        let ca = CertificateDer::from_pem_slice(&self.gateway.trust_files()[0].1);
        roots.add(ca.unwrap()).unwrap();
        let config = ClientConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots);
        let name = host
            .split(':')
            .next()
            .unwrap()
            .to_owned()
            .try_into()
            .unwrap();
        let tls = ClientConnection::new(config.with_no_client_auth().into(), name).unwrap();
        exchange(
            StreamOwned::new(tls, socket),
            &format!("{method} {path} {rest}"),
        )
    }
}

pub fn exchange(mut socket: impl Read + Write, request: &str) -> String {
    socket.write_all(request.as_bytes()).unwrap();
    let mut answer = Vec::new();
    let _ = socket.read_to_end(&mut answer);
    String::from_utf8_lossy(&answer).into_owned()
}

pub fn read_until(socket: &mut TcpStream, end: &str) -> String {
    let (mut text, mut byte) = (String::new(), [0]);
    while !text.ends_with(end) {
        socket.read_exact(&mut byte).expect(&text);
        text.push(byte[0].into());
    }
    text
}

#[track_caller]
pub fn expect(answer: &str, status: u16, words: &str) {
    let is_right = answer.starts_with(&format!("HTTP/1.1 {status} ")) && answer.contains(words);
    assert!(is_right, "no {status} with {words:?}: {answer:.600}");
}
