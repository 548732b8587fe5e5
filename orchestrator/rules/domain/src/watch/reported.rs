//! Incidents that a dispatch or an alert asks for.
//!
//! One of the class `ci` is an incident like any other. The others are of no commit: they wait on the
//! default branch's head, wherever that goes, and what CI says of it settles nothing.

use super::{Failure, Head, Incident, IncidentState, MEMORY_SECS, OfferState, RepoState, Rules};
use crate::Outcome;
use crate::intake::Class;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

const DAY_SECS: i64 = 24 * 3600;
/// After this long a report is stale. If the failure goes on, it is reported again.
const MAX_WAIT_SECS: i64 = 2 * DAY_SECS;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reported {
    pub class: Class,
    /// The host's own name for where it came in.
    pub source: String,
    pub fingerprint: String,
    /// The sender's words.
    pub title: String,
    /// The sender's own command, and the check whose image and setup it borrows.
    pub command: Option<(String, String)>,
    /// No job stands for its check, so the forge will never show that green.
    pub is_unpolled: bool,
}

/// What becomes of a reported failure.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Placing {
    /// It is the failure of the incident with this id.
    Incident(String),
    /// That incident's heal or merge is too recent, for this many seconds more.
    Cooling(String, u64),
    Refused(String),
}

impl Incident {
    /// No check is red, so its fixer must write the test.
    pub fn needs_a_test(&self) -> bool {
        self.failure.needs_a_test()
    }

    /// The operator did not write its check, so a sender can open as many of these as it likes.
    pub(super) fn is_sender_defined(&self) -> bool {
        self.failure.is_sender_defined()
    }
}

impl Failure {
    pub(super) fn needs_a_test(&self) -> bool {
        (self.reported.as_ref()).is_some_and(|reported| reported.class.needs_a_test())
    }

    fn is_sender_defined(&self) -> bool {
        self.needs_a_test() || self.reported.iter().any(|it| it.command.is_some())
    }

    /// The key of its incidents. Without a log, a red check is known only by its branch.
    pub(super) fn key(&self, branch: &str) -> String {
        match (&self.reported, &self.fingerprint) {
            // No check's name is empty, so no log's key is like it.
            (Some(reported), _) if self.needs_a_test() => format!(" {}", reported.fingerprint),
            (_, Some(fingerprint)) => format!("{} {fingerprint}", self.check),
            (_, None) => format!("{} on {branch}", self.check),
        }
    }
}

impl RepoState {
    /// Opens an incident for a reported failure, unless it has one or may not have one now. `per_day`
    /// bounds those of one source that no configured check shows.
    pub fn escalate(
        &mut self,
        head: &Head,
        mut failure: Failure,
        rules: &Rules,
        per_day: u32,
    ) -> Placing {
        if failure.needs_a_test() {
            let obstacle = self.obstacle(&failure, rules, per_day);
            return obstacle
                .unwrap_or_else(|| Placing::Incident(self.open_reported(head, failure)));
        } else if !self.is_ours(head) {
            return Placing::Refused("someone else has pushed to that pull request".to_owned());
        }
        let check = failure.check.clone();
        // A later dispatch stands in only for what has had no heal, and was not read off the forge.
        let is_spent = |incident: &Incident| {
            incident.state == IncidentState::Lapsed
                || incident.is_untried() && incident.failure.reported.is_some()
        };
        let place = self.place_of(&head.commit, &check);
        if place.is_none_or(|place| is_spent(&self.incidents[place])) {
            if let Some(why) = self.over_daily_limit(&failure, per_day) {
                return Placing::Refused(why);
            }
            // A job of GitHub's tests a pull request merged with its base.
            failure.is_of_merge = head.pull.is_some();
            self.open_incident(head, failure);
        }
        let place = self.place_of(&head.commit, &check);
        Placing::Incident(place.map_or(String::new(), |place| self.incidents[place].id.clone()))
    }

    /// What keeps a failure that needs a test from a new incident.
    pub fn obstacle(&self, failure: &Failure, rules: &Rules, per_day: u32) -> Option<Placing> {
        let key = failure.key("");
        let same = || self.incidents.iter().filter(|incident| incident.key == key);
        let is_open = |incident: &&Incident| {
            let mut offers = self
                .offers
                .iter()
                .filter(|offer| offer.incident == incident.id);
            incident.is_open() || offers.any(|offer| offer.state.is_live())
        };
        let starts = same().filter(|incident| !incident.is_resolved);
        let attempts = (starts.flat_map(|incident| &incident.starts))
            .filter(|start| start.is_attempt && !start.is_forgiven)
            .filter(|start| start.at > self.now - MEMORY_SECS);
        if let Some(incident) = same().find(is_open) {
            Some(Placing::Incident(incident.id.clone()))
        } else if attempts.count() >= rules.attempts as usize {
            Some(Placing::Refused(super::admission::out_of_attempts(rules)))
        } else if let Some((incident, seconds)) = self.cooling(failure, rules) {
            Some(Placing::Cooling(incident, seconds))
        } else {
            self.over_daily_limit(failure, per_day)
                .map(Placing::Refused)
        }
    }

    /// Why the source of `failure` may have no further heal today.
    pub(super) fn over_daily_limit(&self, failure: &Failure, per_day: u32) -> Option<String> {
        let source = |failure: &Failure| Some(failure.reported.as_ref()?.source.clone());
        let since = self.now - DAY_SECS;
        let today = (self.incidents.iter())
            .filter(|it| it.is_sender_defined() && source(&it.failure) == source(failure))
            .map(|it| usize::from(it.seen_at > since) + it.retries_since(since));
        let why = format!("its source has had its {per_day} heals a day (`signals.heals_per_day`)");
        (failure.is_sender_defined() && today.sum::<usize>() >= per_day as usize).then_some(why)
    }

    /// The incident whose heal is too recent for another, and for how many seconds more. A merge counts
    /// too, since a product goes on failing until its fix is deployed.
    pub fn cooling(&self, failure: &Failure, rules: &Rules) -> Option<(String, u64)> {
        let key = failure.key("");
        let left = |incident: &Incident| {
            // A skip costs no attempt, but its cause is unlikely to have gone at once.
            let was_skipped = incident.state == IncidentState::Done(Outcome::Skipped);
            let starts = (incident.starts.iter())
                .filter(|it| it.is_attempt && (was_skipped || !it.is_forgiven));
            let merges = (self.offers.iter())
                .filter(|offer| offer.incident == incident.id && offer.state == OfferState::Merged)
                .filter(|_| incident.needs_a_test());
            let times = starts.map(|start| start.at);
            let last = times.chain(merges.map(|offer| offer.changed_at)).max()?;
            let left = last
                .saturating_add_unsigned(rules.cooldown)
                .saturating_sub(self.now);
            (left > 0).then(|| (incident.id.clone(), left.unsigned_abs()))
        };
        let same = self.incidents.iter().filter(|incident| incident.key == key);
        same.filter_map(left).max_by_key(|(_, seconds)| *seconds)
    }

    /// Gives an incident up, if it still waits.
    pub fn lapse(&mut self, id: &str, why: String) {
        let is_it =
            |incident: &Incident| incident.id == id && incident.state == IncidentState::Waiting;
        if let Some(place) = self.incidents.iter().position(is_it) {
            self.pass_over(place, IncidentState::Lapsed, why);
        }
    }

    /// Nobody dispatches a green run. So for a check that is not polled, a branch that has moved
    /// on, and a day with no word of the failure, count as one.
    pub(super) fn resolve_unreported(&mut self, heads: &[Head]) {
        let is_quiet = |incident: &&Incident| {
            let is_unpolled = incident.failure.reported.iter().any(|it| it.is_unpolled);
            let mut same = self
                .incidents
                .iter()
                .filter(|other| other.key == incident.key);
            let mut offers = self
                .offers
                .iter()
                .filter(|offer| offer.incident == incident.id);
            is_unpolled
                && !incident.is_resolved
                && !incident.needs_a_test()
                && heads.iter().all(|head| head.commit != incident.head.commit)
                && same.all(|other| !other.is_open() && other.seen_at < self.now - DAY_SECS)
                && offers.all(|offer| !offer.state.is_live())
        };
        let quiet: Vec<_> = (self
            .incidents
            .iter()
            .filter(is_quiet)
            .map(|it| it.id.clone()))
        .collect();
        let incidents = self
            .incidents
            .iter_mut()
            .filter(|it| quiet.contains(&it.id));
        incidents.for_each(|incident| incident.is_resolved = true);
    }

    /// Moves a waiting incident that needs a test to the default branch's head, if there is one.
    pub(super) fn follow_default(&mut self, place: usize, default: Option<&Head>) {
        let incident = &mut self.incidents[place];
        match default.filter(|head| head.pull.is_none()) {
            Some(head)
                if self.now < incident.seen_at + MAX_WAIT_SECS || !incident.starts.is_empty() =>
            {
                incident.head = head.clone();
            }
            _ => {
                let why = "it has waited for two days, or its branch is gone".to_owned();
                self.pass_over(place, IncidentState::Lapsed, why);
            }
        }
    }

    /// Why a regression test would show nothing now.
    pub(super) fn red_check_on_base(&self, incident: &Incident) -> Option<String> {
        let place = self.place_of(&incident.head.commit, &incident.failure.check);
        let other = &self.incidents[place.filter(|_| incident.needs_a_test())?];
        let is_red = match other.state {
            IncidentState::Lapsed => false,
            IncidentState::Done(outcome) => {
                !matches!(outcome, Outcome::Flaky | Outcome::Environment)
            }
            IncidentState::Waiting | IncidentState::Running => true,
        };
        (is_red && !other.is_resolved)
            .then(|| format!("its check is red, as incident {}", other.id))
    }

    fn open_reported(&mut self, head: &Head, failure: Failure) -> String {
        let key = failure.key("");
        let unique = format!(
            "{}\0{key}\0{}\0{}",
            self.repo,
            self.now,
            self.incidents.len()
        );
        let incident = Incident {
            id: hex::encode(&Sha256::digest(unique)[..6]),
            head: head.clone(),
            failure,
            key,
            seen_at: self.now,
            ..Incident::default()
        };
        let id = incident.id.clone();
        let detail = format!("{}: {}", incident.describe(), incident.failure.cause());
        self.record("incident", None, detail);
        self.incidents.push(incident);
        id
    }
}
