//! The guest's command, the host's listener and a service, all on loopback.

mod calls;
mod configuration;
mod replies;

use super::{ContextConfig, Entry, Queries, Server};
use healhost_base::toml_file::parse_toml;
use healhost_scripted_model::{Reply, Request, Server as Service};
use serde_json::{Value, json};
use std::sync::Arc;
use tokio::runtime::Runtime;

const SECRET: &str = "planted/0123456789+abcdefghijklmnopqrstuvwxyz";
const PARAMETERS: &str = "[context.query.parameters]\n\
    minutes = { type = 'integer', min = 1, max = 60, default = 15 }\n\
    level = { type = 'choice', values = ['error', 'a&b=\"c\"'], default = 'error' }\n\
    trace = { type = 'id', alphabet = 'hex', max_length = 8 }";
const TARGET: &str = "/logs/${trace}?query={level=\"${level}\"} |= 1&since=${minutes}m";

/// `keys` go into the one query of the repository `shop`.
fn config(caps: &str, keys: &str) -> Result<Config, String> {
    let text = format!(
        "[context]\n{caps}\n\
         [[context.query]]\nname = 'logs'\ndescription = 'Recent lines.'\nrepos = ['shop']\n{keys}"
    );
    let config: Config = parse_toml(&text)?;
    config.context.validate(&["shop", "other"])?;
    Ok(config)
}

#[derive(Debug, serde::Deserialize)]
struct Config {
    context: ContextConfig,
}

struct Rig {
    service: Service,
    queries: Arc<Queries>,
    runtime: Runtime,
}

/// One fix VM's listener.
struct Step {
    server: Server,
    url: String,
}

impl Rig {
    fn new(caps: &str, script: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        Self::with(caps, ("", ""), script)
    }

    fn with(
        caps: &str,
        (query_keys, credential_keys): (&str, &str),
        script: impl Fn(&Request) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let (service, file) = (
            Service::start(script),
            tempfile::NamedTempFile::new().unwrap(),
        );
        std::fs::write(&file, format!("{SECRET}\r\n")).unwrap();
        let keys = format!(
            "url = '{}{TARGET}'\n{query_keys}\n{PARAMETERS}\n\
             [[context.query.credential]]\nsecret_file = {:?}\n{credential_keys}",
            service.url(),
            file.path()
        );
        let config = config(caps, &keys).unwrap();
        let queries = Queries::new(&config.context, Some("shop")).unwrap();
        Self {
            service,
            queries: queries.unwrap().into(),
            runtime: Runtime::new().unwrap(),
        }
    }

    fn step(&self) -> Step {
        let _runtime = self.runtime.enter();
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = Server::start(
            healhost_port::Port::adopt(listener).unwrap(),
            self.queries.clone(),
            &self.queries.secrets(),
        );
        Step { server, url }
    }
}

/// The command's exit code, and what it printed.
fn ask(url: &str, words: &str) -> (u8, String) {
    let args: Vec<_> = words.split_whitespace().map(Into::into).collect();
    let (mut out, mut err) = (Vec::new(), Vec::new());
    let code = healhost_fixer::context::run(&args, Some(url), &mut out, &mut err);
    assert!(if code == 0 { &err } else { &out }.is_empty());
    (code, String::from_utf8([out, err].concat()).unwrap())
}

impl Step {
    #[track_caller]
    fn expect(&self, words: &str, code: u8, said: &str) -> String {
        let answer = ask(&self.url, words);
        assert!(
            answer.0 == code && answer.1.contains(said),
            "{words}: {answer:?}"
        );
        answer.1
    }

    /// Calls as objects, and refusals as strings.
    fn close(self) -> Vec<Value> {
        let value = |entry| match entry {
            Entry::Call(call) => json!(call),
            Entry::Refusal(summary) => json!(summary),
        };
        self.server.close().into_iter().map(value).collect()
    }
}

fn lines(_: &Request) -> Reply {
    Reply::status(200, "one\ntwo\n")
}
