//! A proxy with its ledger and its provider, and a bare client.

use healhost_ledger::Ledger;
use healhost_model_proxy::{Allowance, Api, Backend, BudgetConfig, Dialect, ModelConfig, Proxy};
use healhost_scripted_model::{Reply, Request, Server};
use rusqlite::Connection;
use serde_json::{Value, json};
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use tempfile::TempDir;
use tokio::runtime::Runtime;

pub const KEY: &str = "sk-planted/0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJ";
pub const HEAL: &str = "a";
pub const APIS: [Api; 3] = [Api::Anthropic, Api::OpenaiChat, Api::OpenaiResponses];
const TIMEOUT: Duration = Duration::from_secs(60);

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

#[derive(Clone)]
pub struct Setup {
    pub model: ModelConfig,
    pub budget: BudgetConfig,
    pub allowance: Allowance,
    pub env: Vec<(&'static str, String)>,
}

impl Setup {
    pub fn new(api: Api, origin: &str) -> Self {
        let is_openai = matches!(api, Api::OpenaiChat | Api::OpenaiResponses);
        Self {
            model: ModelConfig {
                api: Some(api),
                url: Some(format!("{origin}{}", if is_openai { "/v1" } else { "" })),
                name: Some("chosen".into()),
                retries: 0,
                ..ModelConfig::default()
            },
            budget: BudgetConfig {
                requests_per_minute: 10_000,
                ..BudgetConfig::default()
            },
            allowance: Allowance {
                tokens: 200_000,
                requests: 1000,
            },
            env: vec![("HEALHOST_MODEL_KEY", KEY.into())],
        }
    }

    pub fn backend(&self) -> healhost_base::Result<Option<Backend>> {
        let env = |name: &str| Some(self.env.iter().find(|pair| pair.0 == name)?.1.clone());
        Backend::for_role(
            healhost_model_proxy::ModelRole::Fixer,
            &self.model,
            &self.budget,
            &env,
        )
    }

    pub fn start(&self, root: &Path, heal: &str) -> (Proxy, Client) {
        let _runtime = RUNTIME.enter();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, backend) = (
            listener.local_addr().unwrap(),
            self.backend().unwrap().unwrap(),
        );
        let dialect = backend.dialect();
        let proxy = Proxy::start(
            healhost_port::Port::adopt(listener).unwrap(),
            backend.into(),
            root,
            heal,
            self.allowance,
        )
        .unwrap();
        let token = proxy.token().to_owned();
        (
            proxy,
            Client {
                address,
                token,
                dialect,
            },
        )
    }
}

/// A ledger with the running heals `a` and `b`.
pub struct TestLedger {
    pub connection: Connection,
    pub root: TempDir,
}

impl TestLedger {
    pub fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        drop(Ledger::open(root.path()).unwrap());
        let connection = Connection::open(root.path().join("ledger.db")).unwrap();
        let admit = "INSERT INTO heals (id, repo, base, command, incident, state, started_at) \
                     VALUES ('a', '', '', '', '', 'fix', ''), ('b', '', '', '', '', 'fix', '')";
        connection.execute_batch(admit).unwrap();
        Self { connection, root }
    }

    pub fn number(&self, query: &str) -> u64 {
        let number: i64 = self
            .connection
            .query_row(query, [], |row| row.get(0))
            .unwrap();
        number.try_into().unwrap()
    }

    /// What all heals were charged. It must equal the sum of their calls.
    pub fn tokens(&self) -> u64 {
        self.number(
            "SELECT sum(tokens) FROM heals HAVING sum(tokens) = (SELECT total(tokens) FROM calls)",
        )
    }

    pub fn states(&self) -> String {
        let query = "SELECT coalesce(group_concat(state, ' ' ORDER BY id), '') FROM calls";
        self.connection
            .query_row(query, [], |row| row.get(0))
            .unwrap()
    }
}

pub struct Rig {
    pub proxy: Proxy,
    pub client: Client,
    pub provider: Server,
    pub ledger: TestLedger,
    pub setup: Setup,
}

impl Rig {
    pub fn new(api: Api, script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self::with(api, |_| {}, script)
    }

    pub fn with(
        api: Api,
        change: impl FnOnce(&mut Setup),
        script: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let (provider, ledger) = (Server::start(script), TestLedger::new());
        let mut setup = Setup::new(api, &provider.url());
        change(&mut setup);
        let (proxy, client) = setup.start(ledger.root.path(), HEAL);
        Self {
            proxy,
            client,
            provider,
            ledger,
            setup,
        }
    }

    pub fn forwarded(&self) -> usize {
        self.provider.requests().len()
    }

    pub fn last(&self) -> Request {
        self.provider.requests().pop().unwrap()
    }

    pub fn cause(&self) -> String {
        self.proxy
            .report()
            .cause
            .map(|cause| cause.to_string())
            .unwrap_or_default()
    }
}

#[derive(Clone)]
pub struct Client {
    pub address: SocketAddr,
    pub token: String,
    pub dialect: Dialect,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl Answer {
    pub fn read(mut socket: TcpStream) -> io::Result<Self> {
        let mut text = String::new();
        socket.read_to_string(&mut text)?;
        let (head, body) = text
            .split_once("\r\n\r\n")
            .ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(Self {
            status: head[9..12].parse().unwrap(),
            head: head.into(),
            body: body.into(),
        })
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }

    #[track_caller]
    pub fn expect(&self, status: u16, words: &str) -> &Self {
        assert!(
            self.status == status && self.body.contains(words),
            "wanted {status} {words:?}: {self:?}"
        );
        self
    }

    pub fn is_final(&self) -> bool {
        self.head.contains("x-should-retry: false")
    }
}

impl Client {
    /// A short request with an output cap of 100, and with `extra`'s fields.
    pub fn body(&self, extra: Value) -> Value {
        let turns = json!([{"role": "user", "content": "Hello"}]);
        let mut body = match self.dialect {
            Dialect::OpenaiResponses => {
                json!({"model": "wanted", "input": turns, "max_output_tokens": 100})
            }
            _ => json!({"model": "wanted", "messages": turns, "max_tokens": 100}),
        };
        body.as_object_mut()
            .unwrap()
            .extend(extra.as_object().unwrap().clone());
        body
    }

    /// HTTP/1.0, so that a stream comes with no chunk framing.
    pub fn open(&self, line: &str, headers: &str, body: &str) -> io::Result<TcpStream> {
        let mut socket = TcpStream::connect(self.address)?;
        socket.set_read_timeout(Some(TIMEOUT))?;
        let (token, length) = (&self.token, body.len());
        let head = format!(
            "{line} HTTP/1.0\r\n{headers}authorization: Bearer {token}\r\ncontent-length: {length}"
        );
        socket.write_all(format!("{head}\r\n\r\n{body}").as_bytes())?;
        Ok(socket)
    }

    pub fn send(&self, line: &str, headers: &str, body: &str) -> Answer {
        self.open(line, headers, body)
            .and_then(Answer::read)
            .unwrap()
    }

    pub fn line(&self) -> String {
        format!("POST {}", self.dialect.path())
    }

    pub fn begin(&self, extra: Value) -> io::Result<TcpStream> {
        self.open(&self.line(), "", &self.body(extra).to_string())
    }

    pub fn ask_with(&self, extra: Value) -> Answer {
        self.begin(extra).and_then(Answer::read).unwrap()
    }

    pub fn ask(&self, is_streamed: bool) -> Answer {
        self.ask_with(json!({"stream": is_streamed}))
    }
}

pub fn hello(_: &Request) -> Reply {
    Reply::text("Hi")
}

/// A 200 that streams these events.
pub fn events(events: &[Value]) -> Reply {
    let events = events.iter().map(|event| match event.as_str() {
        Some(text) => format!("data: {text}\n\n"),
        None => format!("data: {event}\n\n"),
    });
    Reply::status(200, events.collect::<String>()).header("content-type", "text/event-stream")
}

#[track_caller]
pub fn eventually(is_so: impl Fn() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < TIMEOUT / 2, "it did not happen in time");
        std::thread::sleep(Duration::from_millis(5));
    }
}
