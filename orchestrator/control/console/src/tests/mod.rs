//! The console over HTTP, on a real ledger. Most people are played by tokens. `tests/unattended`
//! has a real browser and a real forge.

mod access;
mod deciding;
mod listing;
mod openid;
mod safety;
mod signing_in;

use crate::Backend;
use crate::app::App;
use crate::auth::Auth;
use futures_util::future::BoxFuture;
use healhost_base::{Result, sha256};
use healhost_config::{Config, Origin};
use healhost_controller::api::{Api, Controller, Response};
use healhost_controller::subprocess::Call;
use healhost_domain::Outcome;
use healhost_domain::pull_request::PullRequestDetails;
use healhost_domain::watch::{Failure, Incident, IncidentState, Offer, Start};
use healhost_ledger::StateDir;
use healhost_net::server::Listener;
use healhost_net::{Trust, client};
use healhost_pipeline::progress::Progress;
use healhost_staged_heals::{NAME, REPO, Stage};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use std::path::PathBuf;
use std::sync::Arc;
use tempfile::TempDir;

const HEAL: &str = "0123456789ab";
const PATCH: &str = "diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -1 +1 @@\n-broken\n+mended\n";
const OTHER_REPO: &str = "acme/other";
/// Each token's name, role and repository.
const TOKENS: [(&str, &str, Option<&str>); 6] = [
    ("operator", "operator", None),
    ("auditor", "auditor", None),
    ("writer", "writer", Some(NAME)),
    ("colleague", "writer", Some(NAME)),
    ("reader", "reader", Some(NAME)),
    ("stranger", "writer", Some(OTHER_REPO)),
];

/// Answers calls on other threads, as subprocesses do in other processes.
#[derive(Clone)]
struct Threads {
    config: Arc<Config>,
    root: PathBuf,
}

impl Backend for Threads {
    fn call(&self, Call { caller, request }: Call) -> BoxFuture<'_, Result<Response>> {
        let Self { config, root } = self.clone();
        let answer = tokio::task::spawn_blocking(move || {
            let controller = Controller {
                config: &config,
                root: &root,
                caller: &caller,
                progress: &Progress::default(),
            };
            tokio::runtime::Handle::current().block_on(controller.call(request))
        });
        Box::pin(async { answer.await.unwrap() })
    }

    fn follow_up(&self, _: String) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }
}

struct Console {
    listener: Listener,
    backend: Threads,
    state: StateDir,
    http: reqwest::Client,
    _home: TempDir,
}

impl Console {
    async fn new() -> Self {
        Self::with("https://forge.invalid", "").await
    }

    /// `keys` go into the `[console]` table.
    async fn with(forge: &str, keys: &str) -> Self {
        let home = TempDir::new().unwrap();
        let mut text = format!(
            "forge = {{kind = 'gitea', url = '{forge}', token_file = 'reader'}}\n\
             repo = [{{name = '{NAME}'}}, {{name = '{OTHER_REPO}'}}]\n[console]\n{keys}\n"
        );
        for (name, role, repo) in TOKENS {
            std::fs::write(home.path().join(name), token(name)).unwrap();
            let repos = json!(Vec::from_iter(repo));
            text += &format!(
                "[[console.token]]\nname = '{name}'\ntoken_file = '{name}'\nrole = '{role}'\nrepos = {repos}\n"
            );
        }
        let path = home.path().join("healhost.toml");
        let backend = Threads {
            config: Config::located(&Origin { path, text }).unwrap().into(),
            root: home.path().join("state"),
        };
        let state = StateDir::open(&backend.root).unwrap();
        let auth = Auth::configured(&backend.config, &backend.root).unwrap();
        let router = crate::router(App::new(
            auth,
            Arc::new(backend.clone()),
            backend.root.clone(),
        ));
        let address = "127.0.0.1:0".parse().unwrap();
        let listener = Listener::open(address, None, router, crate::MAX_REQUEST_TIME);
        Self {
            listener: listener.await.unwrap(),
            http: client::unpooled(&Trust::new(None, "", false).unwrap(), &|_| None).unwrap(),
            backend,
            state,
            _home: home,
        }
    }

    async fn with_offer() -> Self {
        let console = Self::new().await;
        console.offer(HEAL, true);
        console
    }

    /// A heal whose patch awaits approval. It is not verified, so that it needs no proof.
    fn offer(&self, id: &str, is_for_readers: bool) {
        let ledger = &self.state.ledger;
        let staged = ledger.stage(id, (REPO, "c0ffee00"), id);
        let request = json!({ "is_for_readers": is_for_readers }).to_string();
        ledger.set_request(id, &request).unwrap();
        staged
            .fix("agent", "")
            .spend(10)
            .gate()
            .end(Outcome::Unverified);
        let patch = format!("{id}.patch");
        std::fs::write(ledger.root().join(&patch), PATCH).unwrap();
        let incident = Incident {
            id: format!("incident-{id}"),
            key: id.into(),
            state: IncidentState::Done(Outcome::Healed),
            failure: Failure::default(),
            starts: vec![Start {
                heal: id.into(),
                at: jiff::Timestamp::now().as_second(),
                is_attempt: true,
                is_forgiven: false,
            }],
            ..Incident::default()
        };
        let offer = Offer {
            id: id.into(),
            incident: incident.id.clone(),
            patch,
            patch_sha256: sha256(PATCH.as_bytes()),
            details: PullRequestDetails {
                heal: id.into(),
                ..PullRequestDetails::default()
            },
            ..Offer::default()
        };
        let offered = ledger.amend(NAME, |repo_state, _| {
            repo_state.offers.push(Offer {
                changed_at: repo_state.now,
                ..offer
            });
            repo_state.incidents.push(incident);
            Ok(())
        });
        offered.unwrap();
    }

    fn alter(&self, sql: &str) {
        let ledger = rusqlite::Connection::open(self.backend.root.join(healhost_ledger::db::FILE));
        ledger.unwrap().execute_batch(sql).unwrap();
    }

    fn offer_state(&self) -> &'static str {
        self.state
            .ledger
            .find_offer(HEAL)
            .unwrap()
            .unwrap()
            .1
            .state
            .name()
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        (self.http).request(method, format!("http://{}{path}", self.listener.address))
    }

    async fn get(&self, who: &str, path: &str) -> (u16, String) {
        reply(self.request(Method::GET, path).bearer_auth(token(who))).await
    }

    /// `path` is below the API's root, and the call must succeed.
    async fn json(&self, who: &str, path: &str) -> Value {
        let (status, body) = self.get(who, &format!("/api/v1{path}")).await;
        assert_eq!(status, 200, "{path}: {body}");
        serde_json::from_str(&body).unwrap()
    }

    async fn post(&self, who: &str, path: &str, body: impl ToString) -> (u16, String) {
        let request = self.request(Method::POST, path).bearer_auth(token(who));
        let request = request.header("content-type", "application/x-www-form-urlencoded");
        reply(request.body(body.to_string())).await
    }

    async fn decide(&self, who: &str, verdict: &str) -> (u16, String) {
        let answer = json!({"verdict": verdict, "sha256": sha256(PATCH.as_bytes())});
        self.post(who, &format!("/api/v1/heals/{HEAL}/decision"), answer)
            .await
    }
}

fn token(name: &str) -> String {
    format!("the-token-of-the-{name}")
}

async fn reply(request: RequestBuilder) -> (u16, String) {
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}
