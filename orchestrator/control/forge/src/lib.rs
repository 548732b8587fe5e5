//! The forge that holds the repositories: GitHub or Gitea. All that it says is untrusted.
//!
//! ```text
//! ci, log, pulls, deployments, probe…    what is asked, in each forge's dialect
//!   └▶ pages ─▶ api                      conditional requests, retries and errors
//!                ├▶ keys, app            which token a request carries
//!                ├▶ limit, cache         what outlives the process
//!                └▶ wire                 octocrab, over the project's own connections
//! ```
#![forbid(unsafe_code)]

mod api;
mod app;
mod cache;
mod ci;
mod config;
mod deployments;
mod draft;
mod error;
mod keys;
mod limit;
mod log;
mod names;
mod notes;
mod pages;
mod probe;
mod pulls;
mod runs;
#[cfg(test)]
mod tests;
mod wire;

pub use ci::{Ci, Failure};
pub use config::{ForgeConfig, Kind};
pub use deployments::Deployments;
pub use draft::{Drafted, NewPull};
pub use error::ForgeError;
pub use healhost_git::mirror::Source;
pub use names::{is_branch_name, is_repo_name};
pub use notes::Status;
pub use pulls::{Pull, PullState};

use api::Call;
use cache::Cache;
use healhost_base::Error;
use healhost_net::transport::Endpoint;
use keys::{Keys, Scope};
use limit::Limit;
use serde::{Deserialize, Serialize};
use std::path::Path;
use std::time::Duration;
use wire::Wire;

type Result<T> = std::result::Result<T, ForgeError>;

/// The name of healhost's own check run or commit status.
const CONTEXT: &str = "healhost";

pub struct Forge {
    config: ForgeConfig,
    keys: Keys,
    cache: Cache,
    limit: Limit,
    wire: Wire,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Repository {
    pub default_branch: String,
    pub is_archived: bool,
    pub is_private: bool,
    /// The repository that it is a fork of.
    pub parent: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct RawRepository {
    default_branch: String,
    #[serde(default)]
    archived: bool,
    private: bool,
    parent: Option<RepoName>,
}

#[derive(Serialize, Deserialize)]
struct RepoName {
    full_name: String,
}

#[derive(Serialize, Deserialize)]
struct RawBranch {
    name: String,
    commit: RawCommit,
}

#[derive(Serialize, Deserialize)]
struct RawCommit {
    #[serde(alias = "id")]
    sha: String,
}

impl Forge {
    /// Reads the keys, and sends nothing.
    pub fn new(
        config: &ForgeConfig,
        cache: Option<&Path>,
        may_write_cache: bool,
    ) -> healhost_base::Result<Self> {
        let open = || {
            config.validate()?;
            Ok(Self {
                keys: Keys::read(config)?,
                wire: Wire::new(Endpoint::parse(&config.api())?, config)?,
                cache: Cache::new(cache, &config.identity(), may_write_cache),
                limit: Limit::default(),
                config: config.clone(),
            })
        };
        open().map_err(|why: String| Error::InvalidInput(format!("cannot use the forge: {why}")))
    }

    /// Every token and key in use. An App's tokens come and go, so ask each time.
    pub fn secrets(&self) -> Vec<String> {
        [self.keys.secrets(), self.wire.secrets()].concat()
    }

    /// The repository's git URL.
    pub fn address(&self, repo: &str) -> String {
        self.config.address(repo)
    }

    /// The repository, with credentials that may last only a few minutes more.
    pub async fn source(&self, repo: &str, access: Access) -> Result<Source> {
        let scope = match access {
            Access::Read => Scope::Read,
            Access::Write => Scope::Push,
        };
        let token = self.token(names::repo(repo)?, scope).await?;
        Ok(Source::with_authorization(
            self.address(repo),
            format!("Basic {}", keys::for_git(&token)),
            self.config.ca_file.clone(),
        ))
    }

    pub async fn repository(&self, repo: &str) -> Result<Repository> {
        let call = Call::get(repo, "", "read the settings")?;
        let raw: RawRepository = self.get(&call).await?;
        let parent = raw.parent.map(|parent| parent.full_name);
        if !is_branch_name(&raw.default_branch) || !parent.as_deref().is_none_or(is_repo_name) {
            return Err(call.unavailable("its answer holds a malformed name"));
        }
        Ok(Repository {
            default_branch: raw.default_branch,
            is_archived: raw.archived,
            is_private: raw.private,
            parent,
        })
    }

    /// Absent if the repository has no such branch.
    pub async fn branch_head(&self, repo: &str, branch: &str) -> Result<Option<String>> {
        let path = format!("/branches/{}", names::encode(names::branch(branch)?));
        let call = Call::get(repo, &path, format!("read the branch {branch}"))?;
        match self.get::<RawBranch>(&call).await {
            Ok(raw) if raw.name != branch => Ok(None),
            Ok(raw) => names::object_id(&raw.commit.sha)
                .map(Some)
                .ok_or_else(|| call.unavailable("its answer holds a malformed commit id")),
            // A repository that is out of reach or renamed gets the same answers as such a branch.
            Err(problem) if matches!(problem.status, Some(301 | 404)) => {
                self.repository(repo).await.map(|_| None)
            }
            Err(problem) => Err(problem.error),
        }
    }

    fn is_gitea(&self) -> bool {
        self.config.kind == Kind::Gitea
    }

    fn patience(&self) -> Duration {
        Duration::from_secs(self.config.timeout)
    }
}

/// Seconds since 1970.
fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

/// What a mutex guards here is whole after each statement, so a panic elsewhere cannot damage it.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(|poisoned| poisoned.into_inner())
}

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(7),
        failure_persistence: None,
        ..Default::default()
    }
}
