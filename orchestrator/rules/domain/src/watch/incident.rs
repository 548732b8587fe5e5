//! One check that CI saw fail on one head, or one failure that was reported.

use super::{RepoState, Reported, Retry, is_false, short};
use crate::Outcome;
use serde::{Deserialize, Serialize};

/// For this long, a log that could not be read is asked for again.
const LOG_RETRY_SECS: i64 = 600;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Incident {
    pub id: String,
    pub head: Head,
    pub failure: Failure,
    /// Incidents with one key share their attempts and their cooldown.
    pub key: String,
    pub state: IncidentState,
    pub reason: String,
    /// The check has since been seen green on the branch.
    pub is_resolved: bool,
    pub seen_at: i64,
    pub starts: Vec<Start>,
    /// A heal that was cut short, whose patch the next start takes up.
    pub resume: Option<String>,
    /// The other incidents on its head that its heal is to mend too, and afterwards those that it did.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub companions: Vec<String>,
    /// The offer whose patch its heal starts from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extends: Option<String>,
    /// healhost has asked the forge to run its jobs again.
    #[serde(default, skip_serializing_if = "is_false")]
    pub was_rerun: bool,
    /// CI later passed the check on the very commit that it failed on.
    #[serde(default, skip_serializing_if = "is_false")]
    pub passed_unchanged: bool,
    /// What a person last asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry: Option<Retry>,
    /// The red commit, if its head is healhost's draft and a reviewer wants another patch there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision_base: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum IncidentState {
    #[default]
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
    /// The bot whose pull request it is, or is built on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bot: Option<String>,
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
    /// The fork that ran them, if the repository itself did not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ran_in: Option<String>,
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
    /// The leg to run, and the run that it failed in, if no configured check stands for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job: Option<(crate::CiJob, crate::CiRun)>,
    /// The earlier commit that CI failed on, if the check has no verdict on the head.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen_on: Option<String>,
    /// The forge may have a log, but did not hand it over.
    #[serde(default, skip_serializing_if = "is_false")]
    pub is_log_unread: bool,
    /// The first few tests that its log names as failed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tests: Vec<String>,
}

impl Head {
    /// What whoever approves a patch for it must know.
    pub fn warning(&self) -> Option<String> {
        let bot = self.bot.as_ref()?;
        Some(format!(
            "the branch is the bot {bot}'s, whose own runs may get no secrets; a push by healhost \
             runs CI on the bot's changes with no such limit"
        ))
    }
}

impl Failure {
    /// Another CI's runs have no ids, so only what it reports tells them apart.
    pub(super) fn is_same_outage(&self, newer: &Self) -> bool {
        self.job_ids == newer.job_ids && (!self.job_ids.is_empty() || newer.environment.is_some())
    }

    /// A clause on how it is known.
    pub fn cause(&self) -> String {
        match &self.reported {
            Some(it) => format!(
                "{} reported a failure of the class {}",
                it.source,
                it.class.name()
            ),
            None => {
                let place = self.seen_on.as_deref().map(short);
                let place = place.map(|commit| format!(", on the earlier commit {commit}"));
                let jobs = self.jobs.join(", ");
                format!("CI failed in {jobs}{}", place.unwrap_or_default())
            }
        }
    }
}

/// A heal that was started for an incident.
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
        let check = &self.failure.check;
        let head = &self.head;
        let branch = &head.branch;
        let commit = short(&head.commit);
        format!("incident {} ({check} on {branch} at {commit})", self.id)
    }

    pub fn heal(&self) -> Option<&str> {
        self.starts.last().map(|start| &*start.heal)
    }

    /// The commit that CI failed on.
    pub fn failed_on(&self) -> &str {
        self.failure.seen_on.as_ref().unwrap_or(&self.head.commit)
    }

    /// Whether its check has both failed and passed with no change to the code.
    pub fn is_flake(&self) -> bool {
        self.passed_unchanged || self.state == IncidentState::Done(Outcome::Flaky)
    }

    pub(super) fn wants_log(&self, now: i64) -> bool {
        self.failure.is_log_unread && self.starts.is_empty() && now - self.seen_at < LOG_RETRY_SECS
    }

    /// Whether `newer`, a failure of its check under its head, takes its place.
    fn gives_way_to(&self, newer: &Failure, now: i64) -> bool {
        let failure = &self.failure;
        let was_run_again = self.is_untried() && !failure.is_same_outage(newer);
        // A job's whole log says more than the end of it that a dispatch holds.
        let is_only_reported = failure.reported.is_some() && self.starts.is_empty();
        let gains_a_log = self.wants_log(now) && !newer.is_log_unread;
        // An earlier commit's failure was only a guess at the head's.
        let found_nothing = match self.state {
            IncidentState::Done(outcome) => {
                matches!(outcome, Outcome::AlreadyGreen | Outcome::Environment)
            }
            _ => self.starts.is_empty(),
        };
        let is_nearer = failure.seen_on.is_some() && failure.seen_on != newer.seen_on;
        self.state == IncidentState::Lapsed
            || was_run_again
            || is_only_reported
            || gains_a_log
            || (is_nearer && found_nothing)
    }

    /// It waits for a heal, or is in one.
    pub fn is_open(&self) -> bool {
        matches!(self.state, IncidentState::Waiting | IncidentState::Running)
    }

    /// It has had no heal, so a later run of CI on its commit may take its place.
    pub(super) fn is_untried(&self) -> bool {
        self.state == IncidentState::Done(Outcome::Environment) && !self.is_resuming()
    }

    /// Whether it waits to go on with an attempt that has been counted.
    pub(super) fn is_resuming(&self) -> bool {
        self.starts.last().is_some_and(|start| !start.is_forgiven) && !self.awaits_retry()
    }

    pub(super) fn forgive(&mut self) {
        (self.starts.iter_mut()).for_each(|start| start.is_forgiven = true);
    }
}

impl RepoState {
    pub fn incident(&self, id: &str) -> Option<&Incident> {
        self.incidents.iter().find(|incident| incident.id == id)
    }

    /// With the repository's lease in hand, this is an incident whose subprocess died.
    pub fn running(&self) -> Option<&Incident> {
        (self.incidents.iter()).find(|incident| incident.state == IncidentState::Running)
    }

    /// Whether this failure is known, so that its logs need not be fetched.
    pub fn knows(&self, head: &str, failure: &Failure) -> bool {
        let place = self.place_of(head, &failure.check);
        place.is_some_and(|place| !self.incidents[place].gives_way_to(failure, self.now))
    }

    /// Reopens an incident that ended `error`.
    pub fn reset(&mut self, id: &str, who: &str) -> Result<(), String> {
        let incident = self.incidents.iter_mut().find(|incident| incident.id == id);
        let incident = incident.ok_or_else(|| format!("there is no incident {id}"))?;
        if incident.state != IncidentState::Done(Outcome::Error) {
            return Err(format!("{} did not end in an error", incident.describe()));
        }
        incident.forgive();
        // The kept patch may be what went wrong.
        incident.resume = None;
        (incident.state, incident.reason) = (IncidentState::Waiting, String::new());
        let detail = format!("{} was reset by {who}", incident.describe());
        self.record("incident", None, detail);
        Ok(())
    }

    pub(super) fn place_of(&self, commit: &str, check: &str) -> Option<usize> {
        let is_it = |incident: &Incident| {
            incident.head.commit == commit
                && incident.failure.check == check
                && !incident.needs_a_test()
                && !incident.is_revision()
        };
        self.incidents.iter().position(is_it)
    }

    /// Records that the incident at `place` is not healed now, unless that is known for this reason.
    pub(super) fn pass_over(&mut self, place: usize, state: IncidentState, reason: String) {
        let incident = &mut self.incidents[place];
        if (incident.state, &incident.reason) != (state, &reason) {
            let verb = match state {
                IncidentState::Waiting => "waits",
                _ => "is skipped",
            };
            let detail = format!("{} {verb}: {reason}", incident.describe());
            (incident.state, incident.reason) = (state, reason);
            self.record("skip", None, detail);
        }
    }
}
