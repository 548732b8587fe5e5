//! What people can ask of the host. Every front end makes these calls, and formats the
//! replies itself.
//!
//! ```text
//! command line ─▶ Api::call ─┬─ no service runs ──────────────────▶ Controller
//!                            └─ control socket ─▶ serve ─▶ subprocess ─▶ Controller
//! console ──────▶ Api::call ─────────────────────────────▶ subprocess ─▶ Controller
//! ```
//!
//! A front end says who is calling, as a [`Caller`]. What they may see and do is enforced here.

mod caller;
mod details;
mod heals;
mod host;
mod offers;
mod page;
mod pauses;
mod redaction;
mod repos;
mod scope;
mod steering;
#[cfg(test)]
mod tests;
mod triage;

pub use crate::watch::{ListedJob, RepoJobs};
pub use caller::{Caller, Rights};
pub use details::{Artifact, HealDetails, OfferDetails, Output, ShownPatch, Waiting};
pub use healhost_ledger::db::search::{AuditEvent, HealSummary};
pub use heals::HealFilter;
pub use host::{Trends, audit_export};
pub use offers::{Decided, OfferList, OfferSummary, Reopened};
pub use page::{Page, Paged};
pub use pauses::Pauses;
pub use repos::{IncidentSummary, RepoDetails, RepoSummary};
pub use steering::{Answer, Steered, Verdict};

use crate::observe::{FleetStatus, Metrics, Status};
use crate::stats::Stats;
use crate::triage::{Triage, TriagePull};
use caller::Audience;
use healhost_base::{Error, Result};
use healhost_config::Config;
use healhost_ledger::db::FixerHealth;
use healhost_ledger::{Record, StateDir};
use healhost_pipeline::progress::Progress;
use serde::{Deserialize, Serialize};
use std::path::Path;

/// Declares each call once: who may make it, its variant of [`Request`] and of [`Response`], the
/// method of [`Controller`] that answers it, and the method of [`Api`] that makes it.
macro_rules! calls {
    ($($(#[$doc:meta])* $audience:ident: $variant:ident =
        $method:ident($($name:ident: $type:ty),*) -> $reply:ty;)*) => {
        /// No request names a file or a command, since operators who are not root can send any.
        #[derive(Debug, Serialize, Deserialize)]
        pub enum Request {
            $($variant { $($name: $type),* },)*
        }

        #[derive(Serialize, Deserialize)]
        pub enum Response {
            $($variant(Box<$reply>),)*
        }

        #[expect(async_fn_in_trait, reason = "whether they are Send depends on the implementation")]
        pub trait Api {
            async fn call(&self, request: Request) -> Result<Response>;

            $($(#[$doc])*
            async fn $method(&self, $($name: $type),*) -> Result<$reply> {
                match self.call(Request::$variant { $($name),* }).await? {
                    Response::$variant(reply) => Ok(*reply),
                    _ => Err(Error::Internal("the reply is to another call".into())),
                }
            })*
        }

        impl Api for Controller<'_> {
            async fn call(&self, request: Request) -> Result<Response> {
                Ok(match request {
                    $(Request::$variant { $($name),* } => {
                        self.caller.require(Audience::$audience)?;
                        Response::$variant(Controller::$method(self, $($name),*).await?.into())
                    })*
                })
            }
        }
    };
}

calls! {
    Host: Status = status() -> Status;
    Host: Metrics = metrics() -> Metrics;
    Host: Trends = trends() -> Trends;
    /// The fixers that have broken down or met a rate limit.
    Host: Fixers = fixers() -> Vec<FixerHealth>;
    /// `since` is in milliseconds since 1970. `repo` is a URL, a path or the end of one.
    Host: Stats = stats(since: Option<i64>, repo: Option<String>) -> Stats;
    /// Newest first. With `words`, a page can be empty and still have a next.
    Host: AuditEvents = audit_events(words: String, page: Page) -> Paged<AuditEvent>;

    /// Newest first. A page has at most 1,000.
    Host: Heals = heals(page: Page) -> Paged<Record>;
    /// Here and below, the start of an id is enough for operators and auditors.
    Host: Heal = heal(id: String) -> Record;
    Host: Patch = patch(id: String) -> String;
    /// Newest first. With words to look for, a page can be empty and still have a next.
    Anyone: FindHeals = find_heals(filter: HealFilter, page: Page) -> Paged<HealSummary>;
    /// A heal with its patch and offer, and a fresh check of its proof.
    Anyone: HealDetails = heal_details(id: String) -> HealDetails;
    /// Without `vm`, that of the heal's latest.
    Anyone: Output = output(id: String, vm: Option<String>) -> Output;
    Anyone: Artifact = artifact(id: String, artifact: Artifact) -> Vec<u8>;

    /// The patches that need the caller's answer, from the longest wait. An auditor gets all.
    Anyone: Waiting = waiting(page: Page) -> Waiting;
    /// Records the first answer to a patch, and refuses any later one. It publishes nothing.
    Anyone: Decide = decide(id: String, answer: Answer) -> Steered;
    /// Has the heal's failure healed again, at the next pass.
    Anyone: Retry = retry(id: String, hint: Option<String>) -> Steered;
    Anyone: Cancel = cancel(id: String) -> Steered;
    Operators: PublishApproved = publish_approved(repo: String) -> ();

    Anyone: RepoNames = repo_names() -> Vec<String>;
    Anyone: Repos = repos() -> Vec<RepoSummary>;
    Anyone: Repo = repo(name: String) -> RepoDetails;
    /// Fetches the repository, so it can take long.
    Anyone: Jobs = jobs(name: String) -> RepoJobs;

    /// The most recently changed first. That order can change between calls, so a page can be of
    /// any size.
    Host: Offers = offers(page: Page) -> OfferList;
    /// Approves and publishes. Refused if `sha256` is given, and is not the patch's.
    Operators: Approve =
        approve(id: String, sha256: Option<String>, reason: Option<String>) -> Decided;
    /// It can also take back an approval, until the patch is pushed.
    Operators: Decline = decline(id: String, reason: Option<String>) -> OfferSummary;
    /// Reopens an incident that ended in an error. `id` is its own, or that of one of its heals.
    Operators: Reset = reset(id: String) -> Reopened;

    /// Today's report of what was not healed.
    Host: Triage = triage() -> Triage;
    Operators: DecideTriage =
        decide_triage(id: String, is_approved: bool, reason: Option<String>) -> TriagePull;

    /// Without `repo`, these two are about every repository.
    Operators: Pause = pause(repo: Option<String>, reason: Option<String>) -> Pauses;
    Operators: Resume = resume(repo: Option<String>) -> Pauses;
}

/// Answers calls in this process, from the state directory `root`.
pub struct Controller<'a> {
    pub config: &'a Config,
    pub root: &'a Path,
    pub caller: &'a Caller,
    pub progress: &'a Progress,
}

impl Controller<'_> {
    async fn status(&self) -> Result<Status> {
        let mut status = Status::of_directory(self.config, self.root)?;
        status.fleet = FleetStatus::of(self.root).await;
        Ok(status)
    }

    async fn metrics(&self) -> Result<Metrics> {
        Ok(Metrics::of(&self.status().await?))
    }

    async fn fixers(&self) -> Result<Vec<FixerHealth>> {
        self.read(|state| state.ledger.all_fixer_health())
    }

    /// Reads the state directory. One that does not exist yet is empty, and is not created.
    fn read<T: Default>(&self, read: impl FnOnce(&StateDir) -> Result<T>) -> Result<T> {
        let state = StateDir::open_existing(self.root)?;
        state.as_ref().map_or_else(|| Ok(T::default()), read)
    }

    /// The state directory, in which the caller expects to find `id`.
    fn state_with(&self, id: &str) -> Result<StateDir> {
        StateDir::open_existing(self.root)?.ok_or_else(|| healhost_ledger::db::unknown(id))
    }
}
