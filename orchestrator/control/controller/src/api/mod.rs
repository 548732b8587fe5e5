//! What an operator can ask of the host. Every front end makes these calls, and formats the
//! replies itself.
//!
//! ```text
//! command line ─▶ Api::call ─┬─ no service runs ───────────────▶ Controller
//!                            └─ control socket ─▶ serve ─▶ worker ─▶ Controller
//! ```

mod heals;
mod offers;
mod page;
mod pauses;
#[cfg(test)]
mod tests;
mod triage;

pub use heals::{HealDetails, VerifiedPatch};
pub use offers::{Decided, OfferList, OfferSummary, Reopened};
pub use page::{Page, Paged};
pub use pauses::Pauses;

use crate::observe::{Metrics, Status};
use crate::stats::Stats;
use crate::triage::{Triage, TriagePull};
use healhost_base::{Error, Result};
use healhost_config::Config;
use healhost_ledger::db::FixerHealth;
use healhost_ledger::{Record, StateDir};
use healhost_pipeline::progress::Progress;
use serde::{Deserialize, Serialize};
use std::path::Path;

/// Declares each call once: its variant of [`Request`] and of [`Response`], the method of
/// [`Controller`] that answers it, and the method of [`Api`] that makes it.
macro_rules! calls {
    ($($(#[$doc:meta])* $variant:ident = $method:ident($($name:ident: $type:ty),*) -> $reply:ty;)*) => {
        /// No request names a file or a command, since operators who are not root can send any.
        #[derive(Debug, Serialize, Deserialize)]
        pub enum Request {
            $($variant { $($name: $type),* },)*
        }

        #[derive(Serialize, Deserialize)]
        pub enum Response {
            $($variant(Box<$reply>),)*
        }

        #[expect(async_fn_in_trait, reason = "no caller needs these futures to be Send")]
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
                        Response::$variant(Controller::$method(self, $($name),*).await?.into())
                    })*
                })
            }
        }
    };
}

calls! {
    Status = status() -> Status;
    Metrics = metrics() -> Metrics;
    /// The fixers that have broken down or met a rate limit.
    Fixers = fixers() -> Vec<FixerHealth>;
    /// `since` is in milliseconds since 1970. `repo` is a URL, a path or the end of one.
    Stats = stats(since: Option<i64>, repo: Option<String>) -> Stats;

    /// Newest first. A page has at most 1,000.
    Heals = heals(page: Page) -> Paged<Record>;
    /// Here and below, the start of an id is enough.
    Heal = heal(id: String) -> Record;
    /// A heal with its patch, and a fresh check of its proof.
    HealDetails = heal_details(id: String) -> HealDetails;
    Patch = patch(id: String) -> String;

    /// The most recently changed first. That order can change between calls, so a page can be of
    /// any size.
    Offers = offers(page: Page) -> OfferList;
    /// Refused if `sha256` is given, and is not the patch's.
    Approve = approve(id: String, sha256: Option<String>, reason: Option<String>) -> Decided;
    Decline = decline(id: String, reason: Option<String>) -> OfferSummary;
    /// Reopens an incident that ended in an error. `id` is its own, or that of one of its heals.
    Reset = reset(id: String) -> Reopened;

    /// Today's report of what was not healed.
    Triage = triage() -> Triage;
    DecideTriage = decide_triage(id: String, is_approved: bool, reason: Option<String>) -> TriagePull;

    /// Without `repo`, these two are about every repository.
    Pause = pause(repo: Option<String>, reason: Option<String>) -> Pauses;
    Resume = resume(repo: Option<String>) -> Pauses;
}

/// Answers calls in this process, from the state directory `root`.
pub struct Controller<'a> {
    pub config: &'a Config,
    pub root: &'a Path,
    /// Who is asking. The ledger records it with each decision.
    pub caller: &'a str,
    pub progress: &'a Progress,
}

impl Controller<'_> {
    async fn status(&self) -> Result<Status> {
        Status::of_directory(self.config, self.root)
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
