//! All that is known of one watched repository, and the rules by which that changes.
//!
//! ```text
//! Survey ─▶ Incident ─▶ admission ─▶ a heal ─▶ Ending ─▶ Offer ─▶ approval ─▶ a draft pull request
//! ```
//!
//! A caller loads a [`RepoState`], changes it, and stores it with its [`Event`]s in one transaction.
//! Incidents and offers are stored as JSON, so a new field needs a default, and a renamed one keeps
//! its stored name.

mod admission;
mod announcement;
mod command;
mod companions;
mod decision;
mod ending;
mod incident;
mod lineage;
mod offer;
mod past;
mod reported;
mod rerun;
mod rest;
mod restore;
mod retry;
mod survey;
mod thread;
mod triage_report;

pub use admission::{Host, Rules};
pub use announcement::BranchStatus;
pub use command::Command;
pub use decision::{Decision, Person, Quorum};
pub use ending::{Ending, Proposal};
pub use incident::{Failure, Head, Incident, IncidentState, Start};
pub use lineage::{Ancestor, Lineage, Unsettled};
pub use offer::{Offer, OfferChange, OfferState};
pub use past::Recall;
pub use reported::{Placing, Reported};
pub use rest::{Activity, Rest};
pub use restore::{LostPull, Reconciliation, Restore};
pub use retry::{MAX_HINT_CHARS, Retry};
pub use survey::{Examined, Fate, OwnPull, Survey};
pub use thread::Thread;
pub use triage_report::TriageReport;

use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// For this long, what is settled is remembered, and a merged fix is watched for a revert.
pub const MEMORY_SECS: i64 = 30 * 24 * 3600;
/// Notices beyond this many are dropped, oldest first, while their receiver is down.
const MAX_NOTICES: usize = 100;

#[derive(Debug, Clone, Default)]
pub struct RepoState {
    pub repo: String,
    /// Seconds since 1970.
    pub now: i64,
    /// Both are in the order in which they came.
    pub incidents: Vec<Incident>,
    pub offers: Vec<Offer>,
    pub poll: PollState,
    /// What has changed since it was loaded.
    pub events: Vec<Event>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PollState {
    /// The last pull request that the rotation examined.
    pub cursor: u64,
    /// Why each thing that is no incident was passed over, so that it is recorded once.
    pub skips: BTreeMap<String, String>,
    /// Heals that failed in a row, and when the last did.
    pub failures: u32,
    pub failed_at: i64,
    /// The default branch's head when reverts were last looked for.
    pub searched: String,
    pub notices: Vec<Notice>,
    /// How many of the host's restores it has been reconciled after.
    pub restores: usize,
    /// The heads of that time. A patch for one may have been declined in the ledger that is lost.
    pub inherited: Vec<String>,
    pub no_budget_until: i64,
    #[serde(rename = "bulletins")]
    pub triage_reports: Vec<TriageReport>,
    /// The heads whose CI could not be read at the last try.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub unread: BTreeSet<String>,
    /// By the commit of each pull request's head.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub rests: BTreeMap<String, Rest>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lineage: Option<Lineage>,
    /// Why the last fetch for a heal failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fetch_error: Option<String>,
    /// By the number of each pull request.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub threads: BTreeMap<u64, Thread>,
    /// What was last posted on each red commit of the default branch.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub statuses: BTreeMap<String, BranchStatus>,
}

/// Something for the audit trail.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Event {
    /// `incident`, `skip` or `offer`.
    pub kind: &'static str,
    pub repo: String,
    pub heal: Option<String>,
    /// For people. Programs read `change`.
    pub detail: String,
    #[serde(skip)]
    pub change: Option<OfferChange>,
}

/// Something that needs a person.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notice {
    pub event: String,
    pub heal: Option<String>,
    pub reason: String,
}

impl RepoState {
    /// Whether a subprocess would find anything to do. It records why each incident must wait.
    pub fn has_work(&mut self, rules: &Rules, host: &Host) -> bool {
        let is_due = |offer: &Offer| self.hindrance(offer, rules, host).is_none();
        let has_offer = self.unpublished().any(is_due);
        self.next(rules, host).is_some() || has_offer || self.running().is_some()
    }

    /// Keeps why a fetch for a heal failed, or that it worked. Only a first failure is announced.
    pub fn note_fetch(&mut self, error: Option<String>) {
        if let (None, Some(why)) = (&self.poll.fetch_error, &error) {
            self.notify("error", None, why);
        }
        self.poll.fetch_error = error;
    }

    fn record(&mut self, kind: &'static str, heal: Option<&str>, detail: String) {
        self.events.push(Event {
            kind,
            repo: self.repo.clone(),
            heal: heal.map(str::to_owned),
            detail,
            change: None,
        });
    }

    fn record_offer(&mut self, id: &str, change: OfferChange, detail: String) {
        self.events.push(Event {
            kind: "offer",
            repo: self.repo.clone(),
            heal: Some(id.to_owned()),
            detail,
            change: Some(change),
        });
    }

    fn notify(&mut self, event: &str, heal: Option<&str>, reason: &str) {
        let notices = &mut self.poll.notices;
        notices.drain(..(notices.len() + 1).saturating_sub(MAX_NOTICES));
        notices.push(Notice {
            event: event.to_owned(),
            heal: heal.map(str::to_owned),
            reason: reason.to_owned(),
        });
    }
}

fn short(commit: &str) -> &str {
    commit.get(..10).unwrap_or(commit)
}

fn is_false(flag: &bool) -> bool {
    !flag
}
