//! The forge that holds the repositories, behind the [`Forge`] trait. All that it says is untrusted.
//!
//! ```text
//! kinds             checks the configuration, and opens the forge that it names
//! github, gitea,    one implementation each
//! gitlab
//!   compat          the part of GitHub's API that Gitea copies
//!   rest            what any forge needs: retries, rate limits, the cache, pages and logs
//! forge, model      the trait, and what it takes and returns
//! people            accounts and comments
//! suggestions       the Markdown of a suggested change, and the lines that can take one
//! rules             what a forge demands of a push
//! ```
//!
//! To add a forge, give it a folder with a `PROFILE` and a [`Forge`], and a variant of [`Kind`].
#![forbid(unsafe_code)]

mod compat;
mod config;
mod error;
mod forge;
mod gitea;
mod github;
mod gitlab;
mod kinds;
mod model;
mod names;
mod people;
mod rest;
mod rules;
mod secrets;
mod suggestions;
#[cfg(test)]
mod tests;

pub use config::{ForgeConfig, Kind};
pub use error::{ForgeError, Result};
pub use forge::{Forge, LogSink};
pub use healhost_domain::pull_request::Suggestion;
pub use kinds::open;
pub use model::{
    Access, Activity, Author, Branch, ChangedFile, Ci, Concern, Deployments, Drafted, Failure,
    JobRun, MissingAccess, NewCommit, NewPull, Pull, PullState, RedHead, Repository, Status,
};
pub use names::is_repo_name;
pub use people::{Account, Comment, CommentKind, OAuthEndpoints};
pub use rules::{Field, Pattern, Rule};

/// Seconds since 1970.
fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

/// Ignores poisoning: each guarded value is consistent after every statement.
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
