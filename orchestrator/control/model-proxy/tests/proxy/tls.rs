//! Company CAs and HTTPS proxies.

use crate::rig::{HEAL, RUNTIME, Setup, TestLedger, hello};
use healhost_model_proxy::Api;
use healhost_scripted_model::Server;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

/// Writes `ca.pem`, and serves its certificate for `localhost`.
fn acceptor(directory: &Path) -> TlsAcceptor {
    for arguments in [
        "-subj /CN=company -keyout ca.key -out ca.pem",
        "-subj /CN=localhost -keyout leaf.key -out leaf.pem -CA ca.pem -CAkey ca.key \
         -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE",
    ] {
        let mut openssl = Command::new("openssl");
        openssl.args("req -x509 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256".split(' '));
        let output = openssl
            .args(arguments.split(' '))
            .current_dir(directory)
            .output();
        assert!(output.expect("this test needs openssl").status.success());
    }
    let chain = vec![CertificateDer::from_pem_file(directory.join("leaf.pem")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(directory.join("leaf.key")).unwrap();
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let config = config
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth();
    Arc::new(config.with_single_cert(chain, key).unwrap()).into()
}

/// Relays each connection to `port`, after TLS and after a CONNECT, if asked to.
fn relay(port: u16, tls: Option<TlsAcceptor>, connects: Option<Arc<Mutex<String>>>) -> u16 {
    let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let own = listener.local_addr().unwrap().port();
    RUNTIME.spawn(async move {
        while let Ok((mut near, _)) = listener.accept().await {
            let (tls, connects) = (tls.clone(), connects.clone());
            tokio::spawn(async move {
                if let Some(connects) = connects {
                    let mut head = String::new();
                    while !head.ends_with("\r\n\r\n") {
                        head.push(near.read_u8().await?.into());
                    }
                    connects.lock().unwrap().push_str(&head);
                    let status = if head.contains("Basic dXNlcjpwQHNz") {
                        200
                    } else {
                        407
                    };
                    near.write_all(format!("HTTP/1.1 {status} \r\n\r\n").as_bytes())
                        .await?;
                }
                let mut far = TcpStream::connect(("127.0.0.1", port)).await?;
                match tls {
                    Some(tls) => copy_bidirectional(&mut tls.accept(near).await?, &mut far).await,
                    None => copy_bidirectional(&mut near, &mut far).await,
                }
            });
        }
    });
    own
}

struct Company {
    ledger: TestLedger,
    provider: Server,
    tls: TlsAcceptor,
    port: u16,
}

impl Company {
    fn new() -> Self {
        let (ledger, provider) = (TestLedger::new(), Server::start(hello));
        let plain = provider.url().rsplit(':').next().unwrap().parse().unwrap();
        let tls = acceptor(ledger.root.path());
        Self {
            port: relay(plain, Some(tls.clone()), None),
            ledger,
            provider,
            tls,
        }
    }

    fn expect(&self, host: &str, change: impl FnOnce(&mut Setup), status: u16, words: &str) {
        let mut setup = Setup::new(Api::Anthropic, &format!("https://{host}:{}", self.port));
        setup.model.ca_file = Some(self.ledger.root.path().join("ca.pem"));
        change(&mut setup);
        let (_proxy, client) = setup.start(self.ledger.root.path(), HEAL);
        client.ask(true).expect(status, words);
    }
}

#[test]
fn a_company_ca_is_trusted_only_when_configured_and_only_for_its_names() {
    let company = Company::new();
    company.expect(
        "localhost",
        |setup| setup.model.ca_file = None,
        502,
        "UnknownIssuer",
    );
    company.expect("127.0.0.1", |_| {}, 502, "not valid for name");
    assert!(company.provider.requests().is_empty());
    company.expect("localhost", |_| {}, 200, "message_stop");
    assert_eq!(company.ledger.states(), "released released settled");
}

#[test]
fn calls_go_through_an_https_proxy_unless_no_proxy_names_the_host() {
    let (company, connects) = (Company::new(), Arc::<Mutex<String>>::default());
    let plain = relay(company.port, None, Some(connects.clone()));
    let secure = relay(plain, Some(company.tls.clone()), None);
    for (proxy, except, status, words, is_used) in [
        (
            format!("http://user:p%40ss@127.0.0.1:{plain}"),
            "other.test",
            200,
            "message_stop",
            true,
        ),
        (
            format!("https://user:p%40ss@localhost:{secure}"),
            "other.test",
            200,
            "message_stop",
            true,
        ),
        (
            format!("127.0.0.1:{plain}"),
            "other.test",
            502,
            "answered 407",
            true,
        ),
        (
            format!("127.0.0.1:{plain}"),
            "localhost",
            200,
            "message_stop",
            false,
        ),
    ] {
        let env = [("https_proxy", proxy), ("NO_PROXY", except.into())];
        company.expect("localhost", |setup| setup.env.extend(env), status, words);
        let head = std::mem::take(&mut *connects.lock().unwrap());
        assert_eq!(
            head.starts_with(&format!("CONNECT localhost:{} ", company.port)),
            is_used
        );
    }
}
