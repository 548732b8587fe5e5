//! The listener, over real sockets on loopback.

mod gitlab;
mod intake;
mod openapi;

use super::webhook::MAX_BODY;
use super::*;
use aws_lc_rs::hmac;
use healhost_config::ServerConfig;
use healhost_net::server::MAX_CONNECTIONS;
use healhost_net::server::READ_TIME;
use healhost_net::{Trust, client};
use sha2::{Digest, Sha256};
use std::time::Duration;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::timeout_at;
use tokio::time::{Instant, timeout};

const SECRET: &str = "a secret of some length";
const ROUTE: &str = "/v1/webhooks/forge";
const ENDED: &str = r#"{"action": "completed", "repository": {"full_name": "acme/app"}}"#;

fn sign(body: &str) -> String {
    let key = hmac::Key::new(hmac::HMAC_SHA256, SECRET.as_bytes());
    hex::encode(hmac::sign(&key, body.as_bytes()))
}

fn configure(is_tls: bool) -> (ServerConfig, TempDir) {
    let directory = tempfile::tempdir().unwrap();
    let own = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let (cert, key) = (own.cert.pem(), own.signing_key.serialize_pem());
    for (name, text) in [("secret", SECRET), ("cert", &cert), ("key", &key)] {
        std::fs::write(directory.path().join(name), text).unwrap();
    }
    let mut text = "listen = '127.0.0.1:0'\nwebhook_secret_file = 'secret'\n".to_owned();
    if is_tls {
        text += "tls_cert_file = 'cert'\ntls_key_file = 'key'";
    }
    let mut config: ServerConfig = toml::from_str(&text).unwrap();
    config.relative_to(&directory.path().join("healhost.toml"));
    (config, directory)
}

async fn start(
    config: &ServerConfig,
    deliveries: mpsc::Sender<Delivery>,
) -> Result<Option<Server>> {
    let mut whole = Config::default();
    whole.server = config.clone();
    Server::open(&whole, deliveries, mpsc::channel(1).0).await
}

struct Rig {
    server: Server,
    client: reqwest::Client,
    origin: String,
}

impl Rig {
    async fn new(is_tls: bool) -> (Self, mpsc::Receiver<Delivery>) {
        let (config, _files) = configure(is_tls);
        let (sender, deliveries) = mpsc::channel(1);
        let server = start(&config, sender).await.unwrap().unwrap();
        let scheme = if is_tls { "https" } else { "http" };
        let origin = format!("{scheme}://{}", server.address());
        let trust = Trust::new(config.tls_cert_file.as_deref(), "", false).unwrap();
        let client = client::unpooled(&trust, &|_| None).unwrap();
        (
            Self {
                server,
                client,
                origin,
            },
            deliveries,
        )
    }

    async fn ask(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> u16 {
        let url = format!("{}{path}", self.origin);
        let start = self.client.request(method.parse().unwrap(), url);
        let request = headers.iter().fold(start, |r, (k, v)| r.header(*k, *v));
        let response = request.body(body.to_owned()).send().await;
        response.unwrap().status().as_u16()
    }

    async fn deliver(&self, event: &str, body: &str) -> u16 {
        let (signature, id) = (format!("sha256={}", sign(body)), "7".repeat(500));
        let headers = [
            ("x-github-event", event),
            ("x-github-delivery", &id),
            ("x-hub-signature-256", &signature),
        ];
        self.ask("POST", ROUTE, &headers, body).await
    }

    async fn open(&self, bytes: &[u8]) -> TcpStream {
        let mut socket = TcpStream::connect(self.server.address()).await.unwrap();
        let _ = socket.write_all(bytes).await;
        socket
    }

    /// Starts an unsigned delivery, and sends `sent` bytes of its body.
    async fn begin(&self, framing: &str, sent: usize) -> TcpStream {
        let head = format!("POST {ROUTE} HTTP/1.1\r\nx-github-event: status\r\n{framing}");
        self.open((head + &" ".repeat(sent)).as_bytes()).await
    }
}

/// Waits until the server closes the connection.
async fn status(mut socket: TcpStream) -> String {
    let mut bytes = Vec::new();
    let _ = socket.read_to_end(&mut bytes).await;
    String::from_utf8_lossy(bytes.get(9..12).unwrap_or_default()).into_owned()
}

fn length(bytes: usize) -> String {
    format!("content-length: {bytes}\r\n\r\n")
}

#[tokio::test]
async fn an_ended_run_is_handed_over_through_tls_and_answered_by_its_receipt() {
    let (rig, mut deliveries) = Rig::new(true).await;
    let status = ENDED.replace(r#"action": "completed"#, r#"state": "failure"#);
    let form = ENDED.replace('"', "%22").replace(' ', "+");
    for (event, body, receipt, expected) in [
        ("workflow_run", ENDED, Receipt::Accepted, 202),
        ("workflow_run", ENDED, Receipt::Duplicate, 200),
        ("status", &status, Receipt::NotWatched, 202),
        ("check_run", ENDED, Receipt::Accepted, 202),
        (
            "action_run_failure",
            &format!(r#"{{"run": {ENDED}}}"#),
            Receipt::Accepted,
            202,
        ),
        (
            "workflow_run",
            &format!("payload={form}"),
            Receipt::Accepted,
            202,
        ),
    ] {
        let take = async {
            let delivery = deliveries.recv().await.unwrap();
            assert_eq!(delivery.repo, "acme/app");
            assert_eq!(delivery.id.chars().count(), 100);
            assert_eq!(delivery.body_sha256, hex::encode(Sha256::digest(body)));
            delivery.answer.send(receipt).unwrap();
        };
        let ask = async { assert_eq!(rig.deliver(event, body).await, expected) };
        tokio::join!(ask, take);
    }
}

#[tokio::test]
async fn only_the_right_signature_is_accepted_and_it_is_checked_before_parsing() {
    let (rig, mut deliveries) = Rig::new(true).await;
    let (right, other) = (sign("{"), format!("sha256={}", sign("}")));
    for (name, value, expected) in [
        ("x-gitea-signature", right.as_str(), 400),
        ("x-gitea-signature", &right[..62], 401),
        ("x-gitea-signature", "", 401),
        ("x-hub-signature-256", &other, 401),
        ("x-hub-signature-256", "sha256=", 401),
        ("x-hub-signature", &right, 401),
    ] {
        let headers = [("x-gitea-event", "workflow_run"), (name, value)];
        assert_eq!(rig.ask("POST", ROUTE, &headers, "{").await, expected);
    }
    let ping = [("x-github-event", "ping")];
    assert_eq!(rig.ask("POST", ROUTE, &ping, "{}").await, 401);
    assert!(deliveries.try_recv().is_err());
}

#[tokio::test]
async fn other_events_and_routes_hand_nothing_over() {
    let (rig, mut deliveries) = Rig::new(true).await;
    let pending = ENDED.replace(r#"action": "completed"#, r#"state": "pending"#);
    for (event, body, expected) in [
        ("ping", "{}", 200),
        ("push", ENDED, 202),
        ("status", &pending, 202),
        (
            "workflow_run",
            &ENDED.replace("completed", "requested"),
            202,
        ),
        ("workflow_run", &ENDED.replace("acme", "a\\n"), 400),
        ("workflow_run", &"[".repeat(100_000), 400),
        ("", ENDED, 400),
    ] {
        assert_eq!(rig.deliver(event, body).await, expected, "{event}");
    }
    assert_eq!(rig.ask("GET", "/healthz", &[], "").await, 200);
    assert_eq!(rig.ask("GET", ROUTE, &[], "").await, 405);
    assert_eq!(rig.ask("GET", "/", &[], "").await, 404);
    assert!(deliveries.try_recv().is_err());
}

#[tokio::test]
async fn a_wrong_method_is_told_the_right_ones() {
    let (rig, _deliveries) = Rig::new(false).await;
    for (method, path, allowed) in [
        ("POST", "/healthz", "GET, HEAD"),
        ("GET", ROUTE, "POST"),
        ("PUT", "/v1/dispatch/", "POST"),
        ("GET", "/v1/webhooks/signals/%ff", "POST"),
        ("HEAD", "/v1/heals/a", "GET"),
        ("POST", "/v1/heals/a", "GET"),
    ] {
        let url = format!("{}{path}", rig.origin);
        let request = rig.client.request(method.parse().unwrap(), url);
        let response = request.send().await.unwrap();
        assert_eq!(response.status(), 405, "{method} {path}");
        assert_eq!(response.headers()["allow"], allowed);
    }
}

#[tokio::test]
async fn silence_on_either_side_ends_in_time() {
    let ((rig, _deliveries), (tls, _)) = (Rig::new(false).await, Rig::new(true).await);
    let start = Instant::now();
    let (handshake, head) = (tls.open(b"").await, rig.open(b"POST /").await);
    let body = rig.begin(&length(9), 1).await;
    assert_eq!(rig.deliver("workflow_run", ENDED).await, 503);
    assert_eq!(status(body).await, "408");
    let closed = async { tokio::join!(status(handshake), status(head)) };
    timeout_at(start + 2 * READ_TIME, closed).await.unwrap();
}

#[tokio::test]
async fn a_body_over_the_limit_is_refused_whether_or_not_it_says_so() {
    let (rig, _deliveries) = Rig::new(false).await;
    let over = MAX_BODY + 1;
    assert_eq!(status(rig.begin(&length(over), 0).await).await, "413");
    let chunk = format!("transfer-encoding: chunked\r\n\r\n{over:x}\r\n");
    assert_eq!(status(rig.begin(&chunk, over).await).await, "413");
    let largest = rig.begin(&length(MAX_BODY), MAX_BODY).await;
    assert_eq!(status(largest).await, "401");
}

#[tokio::test]
async fn bodies_share_a_bounded_memory_and_give_it_back() {
    let (rig, _deliveries) = Rig::new(false).await;
    let (framing, mut waiting) = (length(MAX_BODY), JoinSet::new());
    for _ in 0..3 {
        waiting.spawn(status(rig.begin(&framing, MAX_BODY - 1).await));
    }
    let mut statuses = waiting.join_all().await;
    statuses.sort();
    assert_eq!(statuses, ["408", "408", "503"]);
    assert_eq!(status(rig.begin(&framing, MAX_BODY).await).await, "401");
}

#[tokio::test]
async fn a_connection_over_the_limit_waits_its_turn() {
    let (rig, _deliveries) = Rig::new(false).await;
    let mut idle = Vec::new();
    for _ in 0..MAX_CONNECTIONS {
        idle.push(rig.open(b"").await);
    }
    let mut late = rig.open(b"GET /healthz HTTP/1.1\r\n\r\n").await;
    let soon = Instant::now() + Duration::from_millis(300);
    assert!(timeout_at(soon, late.read_u8()).await.is_err());
    idle.pop();
    assert_eq!(status(late).await, "200");
}

#[tokio::test]
async fn a_flood_is_evicted_but_not_a_sender_from_elsewhere_or_one_that_is_authenticated() {
    let (rig, mut deliveries) = Rig::new(false).await;
    let elsewhere = tokio::net::TcpSocket::new_v4().unwrap();
    elsewhere.bind("127.0.0.2:0".parse().unwrap()).unwrap();
    let mut elsewhere = elsewhere.connect(rig.server.address()).await.unwrap();
    let flood = async {
        let (delivery, start) = (deliveries.recv().await.unwrap(), Instant::now());
        let mut idle = Vec::new();
        for _ in 0..MAX_CONNECTIONS {
            idle.push(rig.open(b"").await);
        }
        assert_eq!(rig.ask("GET", "/healthz", &[], "").await, 200);
        assert!(start.elapsed() < READ_TIME * 3 / 4);
        delivery.answer.send(Receipt::Accepted).unwrap();
    };
    assert_eq!(
        tokio::join!(rig.deliver("workflow_run", ENDED), flood).0,
        202
    );
    let probe = b"GET /healthz HTTP/1.1\r\n\r\n";
    elsewhere.write_all(probe).await.unwrap();
    assert_eq!(status(elsewhere).await, "200");
}

#[tokio::test]
async fn dropping_the_server_ends_its_connections_and_its_sender() {
    let (rig, mut deliveries) = Rig::new(false).await;
    let socket = rig.begin(&length(9), 1).await;
    assert_eq!(rig.ask("GET", "/healthz", &[], "").await, 200);
    drop(rig);
    assert_eq!(status(socket).await, "");
    assert!(deliveries.recv().await.is_none());
}

#[tokio::test]
async fn an_unsafe_or_unusable_configuration_is_refused() {
    let start = async |config: &ServerConfig| start(config, mpsc::channel(1).0).await;
    assert!(start(&ServerConfig::default()).await.unwrap().is_none());
    for is_tls in [false, true] {
        let (mut config, _files) = configure(is_tls);
        config.listen = "0.0.0.0:8443".parse().ok();
        assert_eq!(config.validate().is_ok(), is_tls);
    }
    let other = rcgen::KeyPair::generate().unwrap().serialize_pem();
    for (file, text, why) in [
        ("secret", "\n", "is empty"),
        ("secret", "short", "at least 16"),
        ("key", "not a key", "no unencrypted PEM key"),
        ("key", &other, "cannot use"),
        ("cert", "", "cannot use"),
    ] {
        let (config, files) = configure(true);
        std::fs::write(files.path().join(file), text).unwrap();
        let error = start(&config).await.err().unwrap().to_string();
        assert!(error.contains(why), "{error}");
    }
}
