//! How the API and git reach a forge: through a custom CA, and through a proxy.

use crate::rest::Transport;
use crate::{Access, ForgeConfig};
use healhost_git::Git;
use healhost_test_forges as servers;
use std::collections::BTreeMap;
use std::path::Path;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;

/// Serves `url` over TLS, with a certificate that is written to `ca_file`.
async fn behind_tls(url: &str, ca_file: &Path) -> String {
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    std::fs::write(ca_file, made.cert.pem()).unwrap();
    let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let config = config
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth();
    let config = config.with_single_cert(vec![made.cert.der().clone()], key);
    let acceptor = TlsAcceptor::from(std::sync::Arc::new(config.unwrap()));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let own = format!(
        "https://localhost:{}",
        listener.local_addr().unwrap().port()
    );
    let target = url.trim_start_matches("http://").to_owned();
    tokio::spawn(async move {
        while let Ok((near, _)) = listener.accept().await {
            let (near, mut far) = (
                acceptor.accept(near),
                TcpStream::connect(&target).await.unwrap(),
            );
            tokio::spawn(
                async move { tokio::io::copy_bidirectional(&mut near.await?, &mut far).await },
            );
        }
    });
    own
}

#[tokio::test]
#[ignore = "needs the tools of `make test`"]
async fn git_pushes_with_a_source_that_may_write_to_a_server_that_the_ca_file_vouches_for() {
    for start in [servers::Forge::github_with_app, servers::Forge::gitea] {
        let (server, home) = (start(), tempfile::tempdir().unwrap());
        let git = || Git::at(&home.path().join(".git")).env("GIT_WORK_TREE", home.path());
        for command in [
            "init --initial-branch=main",
            "commit --allow-empty -m first",
        ] {
            git().args(command.split(' ')).run(&[]).await.unwrap();
        }
        let repo = server.create_repo(home.path());
        let mut tables: BTreeMap<String, ForgeConfig> =
            toml::from_str(&server.config(home.path())).unwrap();
        let (mut config, ca_file) = (tables.remove("forge").unwrap(), home.path().join("ca.pem"));
        config.url = behind_tls(server.url(), &ca_file).await;
        let distrust = crate::open(&config, None, false)
            .unwrap()
            .repository(&repo)
            .await;
        assert!(distrust.unwrap_err().to_string().contains("certificate"));

        config.ca_file = Some(ca_file);
        let forge = crate::open(&config, None, false).unwrap();
        for (access, branch, may_push) in [
            (Access::Read, "read", !server.is_github()),
            (Access::Write, "write", true),
        ] {
            let source = forge.source(&repo, access).await.unwrap();
            source.reach(git(), &["fetch"]).run(&[]).await.unwrap();
            let push = source
                .reach(git(), &["push"])
                .args([format!("main:{branch}")]);
            assert_eq!(push.attempt(&[]).await.unwrap().is_ok(), may_push);
            assert_eq!(
                forge.branch_head(&repo, branch).await.unwrap().is_some(),
                may_push
            );
        }
    }
}

#[tokio::test]
async fn a_request_goes_through_the_hosts_proxy_whose_password_is_a_secret() {
    let proxy = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let forge = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let root = format!("http://{}/api", forge.local_addr().unwrap());
    let env = |name: &str| match name {
        "HTTP_PROXY" => Some(format!("http://a:b@{}", proxy.local_addr().unwrap())),
        "NO_PROXY" => Some("other.invalid".into()),
        _ => None,
    };
    let transport = Transport::with_environment(&root, &ForgeConfig::default(), &env).unwrap();
    assert_eq!(transport.secrets, ["YTpi"]);
    let serve = async {
        let (mut socket, _) = proxy.accept().await.unwrap();
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            head.push(socket.read_u8().await.unwrap());
        }
        socket.write_all(b"HTTP/1.1 204 \r\n\r\n").await.unwrap();
        String::from_utf8(head).unwrap()
    };
    let request = hyper::Request::get("/user").body("").unwrap();
    let (head, response) = tokio::join!(serve, transport.send(request));
    assert_eq!(response.unwrap().status(), 204);
    assert!(head.starts_with(&format!("GET {root}/user ")) && head.contains("Basic YTpi"));
}
