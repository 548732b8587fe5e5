//! One check that CI saw fail on one head, or one failure that was reported. The manual calls it an incident.

use super::{RepoState, Reported, short};
use crate::Outcome;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Incident {
    pub id: String,
    pub head: Head,
    pub failure: Failure,
    /// Cases with one key share their attempts and their cooldown.
    pub key: String,
    pub state: IncidentState,
    pub reason: String,
    /// The check has since been seen green on the branch.
    pub is_resolved: bool,
    pub seen_at: i64,
    pub starts: Vec<Start>,
    /// A heal that was cut short, whose patch the next start takes up.
    pub resume: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum IncidentState {
    Waiting,
    Running,
    /// It was not healed while it was current, and waits again if it comes back.
    Lapsed,
    Done(Outcome),
}

/// The last commit of a branch that may be healed.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    pub branch: String,
    pub commit: String,
    /// The pull request that it heads, and that one's base.
    pub pull: Option<(u64, String)>,
    /// The offer that opened that pull request, if it is healhost's own.
    pub follows: Option<String>,
    pub is_opted_out: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub check: String,
    /// The jobs and statuses that failed.
    pub jobs: Vec<String>,
    pub url: Option<String>,
    /// The forge's ids of those jobs.
    #[serde(default)]
    pub job_ids: Vec<u64>,
    /// Absent without a log.
    pub fingerprint: Option<String>,
    /// A digest of the log.
    pub log: String,
    /// Its cause, if that is surely not in the code.
    pub environment: Option<String>,
    /// CI ran on the head merged with its base.
    pub is_of_merge: bool,
    /// Absent if it was found on the forge.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reported: Option<Reported>,
}

impl Failure {
    /// A clause on how it is known.
    pub fn cause(&self) -> String {
        match &self.reported {
            Some(it) => format!(
                "{} reported a failure of the class {}",
                it.source,
                it.class.name()
            ),
            None => format!("CI failed in {}", self.jobs.join(", ")),
        }
    }
}

/// A heal that was started for a case.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Start {
    pub heal: String,
    pub at: i64,
    /// False for one that only takes up where a crash left off.
    pub is_attempt: bool,
    /// It no longer counts towards attempts and cooldown.
    pub is_forgiven: bool,
}

impl Incident {
    pub fn describe(&self) -> String {
        let (check, head) = (&self.failure.check, &self.head);
        let (branch, commit) = (&head.branch, short(&head.commit));
        format!("incident {} ({check} on {branch} at {commit})", self.id)
    }

    pub fn heal(&self) -> Option<&str> {
        self.starts.last().map(|start| &*start.heal)
    }

    /// It waits for a heal, or is in one.
    pub fn is_open(&self) -> bool {
        matches!(self.state, IncidentState::Waiting | IncidentState::Running)
    }

    /// It has had no heal, so a later run of CI on its commit may take its place.
    pub(super) fn is_untried(&self) -> bool {
        self.state == IncidentState::Done(Outcome::Environment) && self.starts.is_empty()
    }

    /// Whether it waits to go on with an attempt that has been counted.
    pub(super) fn is_retry(&self) -> bool {
        self.starts.last().is_some_and(|start| !start.is_forgiven)
    }

    pub(super) fn forgive(&mut self) {
        (self.starts.iter_mut()).for_each(|start| start.is_forgiven = true);
    }
}

impl RepoState {
    pub fn case(&self, id: &str) -> Option<&Incident> {
        self.cases.iter().find(|case| case.id == id)
    }

    /// With the repository's lease in hand, this is a case whose worker died.
    pub fn running(&self) -> Option<&Incident> {
        (self.cases.iter()).find(|case| case.state == IncidentState::Running)
    }

    /// Whether this failure is known, so that its logs need not be fetched.
    pub fn knows(&self, commit: &str, check: &str, job_ids: &[u64]) -> bool {
        self.place_of(commit, check).is_some_and(|place| {
            let case = &self.cases[place];
            let was_run_again = case.is_untried() && case.failure.job_ids != job_ids;
            // A job's whole log says more than the end of it that a dispatch holds.
            let is_hearsay = case.failure.reported.is_some() && case.starts.is_empty();
            case.state != IncidentState::Lapsed && !was_run_again && !is_hearsay
        })
    }

    /// Reopens a case that ended `error`.
    pub fn reset(&mut self, id: &str, who: &str) -> Result<(), String> {
        let case = self.cases.iter_mut().find(|case| case.id == id);
        let case = case.ok_or_else(|| format!("there is no incident {id}"))?;
        if case.state != IncidentState::Done(Outcome::Error) {
            return Err(format!("{} did not end in an error", case.describe()));
        }
        case.forgive();
        // The kept patch may be what went wrong.
        case.resume = None;
        (case.state, case.reason) = (IncidentState::Waiting, String::new());
        let detail = format!("{} was reset by {who}", case.describe());
        self.tell("incident", None, detail);
        Ok(())
    }

    pub(super) fn place_of(&self, commit: &str, check: &str) -> Option<usize> {
        let is_it = |case: &Incident| {
            case.head.commit == commit && case.failure.check == check && !case.needs_a_test()
        };
        self.cases.iter().position(is_it)
    }

    /// Records that the case at `place` is not healed now, unless that is known for this reason.
    pub(super) fn pass_over(&mut self, place: usize, state: IncidentState, reason: String) {
        let case = &mut self.cases[place];
        if (case.state, &case.reason) != (state, &reason) {
            let verb = match state {
                IncidentState::Waiting => "waits",
                _ => "is skipped",
            };
            let detail = format!("{} {verb}: {reason}", case.describe());
            (case.state, case.reason) = (state, reason);
            self.tell("skip", None, detail);
        }
    }
}
