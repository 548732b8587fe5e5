//! What an account may do in each watched repository, as its forge says.

use crate::problem::{Problem, Result};
use axum::http::StatusCode;
use futures_util::{StreamExt, stream};
use healhost_base::text::one_line;
use healhost_config::Config;
use healhost_controller::watch::CACHE;
use healhost_forge::{Access, Account, Forge, Kind};
use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::Mutex;

const MAX_REQUESTS_AT_ONCE: usize = 16;
/// With `console.recheck`, this keeps any answer that is used under five minutes old.
const MAX_LOOK_UP_TIME: Duration = Duration::from_secs(30);
const MAX_ACCOUNTS: usize = 10_000;
/// The repositories that the forge did not answer for are asked about again after this long.
const RETRY_AFTER: Duration = Duration::from_secs(15);
/// Anyone with an account on GitHub can sign in, and a first look-up spends the quota of the key
/// that heals. So only this many requests an hour go to newcomers who may write nowhere. Later
/// look-ups are conditional requests, which cost none.
const MAX_STRANGER_REQUESTS: usize = 2000;

#[derive(Default)]
pub struct Directory {
    /// By the names in the configuration.
    forges: BTreeMap<String, Watched>,
    recheck: Duration,
    /// By forge and account. A look-up holds its entry, so that a person's requests share it.
    known: Mutex<HashMap<(String, u64), Entry>>,
    /// When each look-up for a stranger was made, and how many requests it took.
    spent_on_strangers: Mutex<Vec<(Instant, usize)>>,
}

type Entry = Arc<Mutex<Option<Found>>>;

pub struct Watched {
    pub forge: Box<dyn Forge>,
    pub repos: Vec<String>,
    has_quota: bool,
}

#[derive(Clone)]
pub struct Found {
    pub repos: BTreeMap<String, Access>,
    /// These give no access meanwhile.
    pub unanswered: Vec<String>,
    asked_at: Instant,
    tried_at: Instant,
}

impl Directory {
    pub fn new(config: &Config, root: &Path) -> healhost_base::Result<Self> {
        let mut forges = BTreeMap::new();
        for (name, forge) in &config.forges {
            let repos = config.watched().filter(|repo| repo.forge == *name);
            let watched = Watched {
                forge: healhost_forge::open(forge, Some(&root.join(CACHE)), true)?,
                has_quota: forge.kind == Kind::Github,
                repos: repos.map(|repo| repo.name.clone()).collect(),
            };
            forges.insert(name.clone(), watched);
        }
        Ok(Self {
            forges,
            recheck: Duration::from_secs(config.console.recheck),
            ..Self::default()
        })
    }

    pub fn forge(&self, name: &str) -> &Watched {
        &self.forges[name]
    }

    /// A look-up goes on if the browser leaves, so that the forge's answers are paid for once.
    pub async fn access(self: &Arc<Self>, forge: &str, account: &Account) -> Result<Found> {
        let (this, forge, account) = (self.clone(), forge.to_owned(), account.clone());
        let task = tokio::spawn(async move { this.recall_or_look_up(&forge, &account).await });
        let failed = |_| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "the look-up failed");
        task.await.map_err(failed)?
    }

    async fn recall_or_look_up(&self, forge: &str, account: &Account) -> Result<Found> {
        let entry = {
            let mut known = self.known.lock().await;
            if known.len() >= MAX_ACCOUNTS {
                known.clear();
            }
            known
                .entry((forge.to_owned(), account.id))
                .or_default()
                .clone()
        };
        let mut last = entry.lock().await;
        let watched = self.forge(forge);
        // It is charged first, since many newcomers may come at once.
        let charge =
            (last.is_none() && watched.has_quota).then(|| (Instant::now(), watched.repos.len()));
        if let Some(charge) = charge {
            self.charge_a_stranger(charge).await?;
        }
        let mut found = match last
            .clone()
            .filter(|it| it.asked_at.elapsed() < self.recheck)
        {
            Some(found)
                if found.unanswered.is_empty() || found.tried_at.elapsed() < RETRY_AFTER =>
            {
                return Ok(found);
            }
            Some(partial) => partial,
            None => Found {
                repos: BTreeMap::new(),
                unanswered: watched.repos.clone(),
                asked_at: Instant::now(),
                tried_at: Instant::now(),
            },
        };
        watched.look_up(account, &mut found).await;
        if found.repos.values().any(|access| *access == Access::Write) {
            (self.spent_on_strangers.lock().await).retain(|other| Some(*other) != charge);
        }
        Ok(last.insert(found).clone())
    }

    async fn charge_a_stranger(&self, charge: (Instant, usize)) -> Result<()> {
        let mut spent = self.spent_on_strangers.lock().await;
        spent.retain(|(at, _)| at.elapsed() < Duration::from_hours(1));
        if spent.iter().map(|(_, requests)| requests).sum::<usize>() >= MAX_STRANGER_REQUESTS {
            let why = "too many new people have signed in within an hour; try again later";
            return Err(Problem::new(StatusCode::TOO_MANY_REQUESTS, why));
        }
        spent.push(charge);
        Ok(())
    }
}

impl Watched {
    /// Asks about the repositories that have no answer yet.
    async fn look_up(&self, account: &Account, found: &mut Found) {
        let ask = |repo: String| async move { (self.forge.permission(&repo, account).await, repo) };
        let answers = stream::iter(found.unanswered.clone()).map(ask);
        let answers = answers.buffer_unordered(MAX_REQUESTS_AT_ONCE);
        let answers = answers.take_until(tokio::time::sleep(MAX_LOOK_UP_TIME));
        for (answer, repo) in answers.collect::<Vec<_>>().await {
            match answer {
                Ok(access) => {
                    found.unanswered.retain(|other| *other != repo);
                    found.repos.extend(access.map(|access| (repo, access)));
                }
                Err(why) => tracing::warn!("console: {}", one_line(&why.to_string(), 1000)),
            }
        }
        found.tried_at = Instant::now();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use axum::{Json, Router, extract, routing::get};
    use futures_util::FutureExt;
    use healhost_config::Origin;
    use healhost_net::server::Listener;
    use serde_json::{Value, json};

    const REPOS: usize = 2;
    const WRITER: u64 = 1;

    async fn permission(extract::Path((_, login)): extract::Path<(String, String)>) -> Json<Value> {
        let id: u64 = login.parse().unwrap();
        let permission = if id == WRITER { "write" } else { "read" };
        Json(json!({"permission": permission, "user": {"id": id, "login": login}}))
    }

    #[tokio::test]
    async fn newcomers_who_may_write_nowhere_spend_a_bounded_part_of_the_quota() {
        let route = "/api/v3/repos/acme/{name}/collaborators/{login}/permission";
        let router = Router::new().route(route, get(permission));
        let address = "127.0.0.1:0".parse().unwrap();
        let github = Listener::open(address, None, router, crate::MAX_REQUEST_TIME);
        let github = github.await.unwrap();
        let home = tempfile::tempdir().unwrap();
        std::fs::write(home.path().join("token"), "token").unwrap();
        let origin = Origin {
            path: home.path().join("healhost.toml"),
            text: format!(
                "forge = {{kind = 'github', url = 'http://{}', token_file = 'token'}}\n\
                 repo = [{{name = 'acme/a'}}, {{name = 'acme/b'}}]",
                github.address
            ),
        };
        let config = Config::located(&origin).unwrap();
        let directory = Arc::new(Directory::new(&config, home.path()).unwrap());
        let all_but_one_look_up = (Instant::now(), MAX_STRANGER_REQUESTS - REPOS);
        (directory.spent_on_strangers.lock().await).push(all_but_one_look_up);

        let forge = config.forges.keys().next().unwrap();
        for (id, expected) in [
            (WRITER, Ok(REPOS)),
            (2, Ok(REPOS)),
            (3, Err(429)),
            (2, Ok(REPOS)),
        ] {
            let account = Account {
                id,
                login: id.to_string(),
                is_bot: false,
            };
            // A browser that leaves at once.
            drop(directory.access(forge, &account).now_or_never());
            let found = directory.access(forge, &account).await;
            let found = found.map(|it| it.repos.len());
            assert_eq!(found.map_err(|it| it.status.as_u16()), expected, "{id}");
        }
    }
}
