//! Cases that a dispatch or an alert asks for.
//!
//! One of the class `ci` is a case like any other. The others are of no commit: they wait on the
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

/// What a docket makes of a report.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Placing {
    /// It is the failure of the case with this id.
    Incident(String),
    /// That case's heal or merge is too recent, for this many seconds more.
    Cooling(String, u64),
    Refused(String),
}

impl Incident {
    /// No check is red, so its fixer must write the test.
    pub fn needs_a_test(&self) -> bool {
        self.failure.needs_a_test()
    }

    /// Its measure is not the operator's, so a sender can have as many such cases as it likes.
    pub(super) fn is_senders(&self) -> bool {
        self.failure.is_senders()
    }
}

impl Failure {
    pub(super) fn needs_a_test(&self) -> bool {
        (self.reported.as_ref()).is_some_and(|reported| reported.class.needs_a_test())
    }

    fn is_senders(&self) -> bool {
        self.needs_a_test() || self.reported.iter().any(|it| it.command.is_some())
    }

    /// The key of its cases. Without a log, a red check is known only by its branch.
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
    /// Opens a case for a reported failure, unless it has one or may not have one now. `per_day`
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
        let is_spent = |case: &Incident| {
            case.state == IncidentState::Lapsed
                || case.is_untried() && case.failure.reported.is_some()
        };
        let place = self.place_of(&head.commit, &check);
        if place.is_none_or(|place| is_spent(&self.cases[place])) {
            if let Some(refusal) = self.surfeit(&failure, per_day) {
                return refusal;
            }
            // A job of GitHub's tests a pull request merged with its base.
            failure.is_of_merge = head.pull.is_some();
            self.open_case(head, failure);
        }
        let place = self.place_of(&head.commit, &check);
        Placing::Incident(place.map_or(String::new(), |place| self.cases[place].id.clone()))
    }

    /// What keeps a failure that needs a test from a new case.
    pub fn obstacle(&self, failure: &Failure, rules: &Rules, per_day: u32) -> Option<Placing> {
        let key = failure.key("");
        let same = || self.cases.iter().filter(|case| case.key == key);
        let is_open = |case: &&Incident| {
            let mut offers = self.offers.iter().filter(|offer| offer.case == case.id);
            case.is_open() || offers.any(|offer| offer.state.is_live())
        };
        let starts = same().filter(|case| !case.is_resolved);
        let attempts = (starts.flat_map(|case| &case.starts))
            .filter(|start| start.is_attempt && !start.is_forgiven)
            .filter(|start| start.at > self.now - MEMORY_SECS);
        if let Some(case) = same().find(is_open) {
            Some(Placing::Incident(case.id.clone()))
        } else if attempts.count() >= rules.attempts as usize {
            let attempts = rules.attempts;
            let why =
                format!("this failure has had its {attempts} attempts (`admission.attempts`)");
            Some(Placing::Refused(why))
        } else if let Some((case, seconds)) = self.cooling(failure, rules) {
            Some(Placing::Cooling(case, seconds))
        } else {
            self.surfeit(failure, per_day)
        }
    }

    fn surfeit(&self, failure: &Failure, per_day: u32) -> Option<Placing> {
        let source = |failure: &Failure| Some(failure.reported.as_ref()?.source.clone());
        let today = (self.cases.iter())
            .filter(|case| case.is_senders() && case.seen_at > self.now - DAY_SECS)
            .filter(|case| source(&case.failure) == source(failure));
        let why = format!("its source has had its {per_day} heals a day (`signals.heals_per_day`)");
        (failure.is_senders() && today.count() >= per_day as usize).then_some(Placing::Refused(why))
    }

    /// The case whose heal is too recent for another, and for how many seconds more. A merge counts
    /// too, since a product goes on failing until its fix is deployed.
    pub fn cooling(&self, failure: &Failure, rules: &Rules) -> Option<(String, u64)> {
        let key = failure.key("");
        let left = |case: &Incident| {
            // A skip costs no attempt, but its cause is unlikely to have gone at once.
            let was_skipped = case.state == IncidentState::Done(Outcome::Skipped);
            let starts =
                (case.starts.iter()).filter(|it| it.is_attempt && (was_skipped || !it.is_forgiven));
            let merges = (self.offers.iter())
                .filter(|offer| offer.case == case.id && offer.state == OfferState::Merged)
                .filter(|_| case.needs_a_test());
            let times = starts.map(|start| start.at);
            let last = times.chain(merges.map(|offer| offer.changed_at)).max()?;
            let left = last
                .saturating_add_unsigned(rules.cooldown)
                .saturating_sub(self.now);
            (left > 0).then(|| (case.id.clone(), left.unsigned_abs()))
        };
        let same = self.cases.iter().filter(|case| case.key == key);
        same.filter_map(left).max_by_key(|(_, seconds)| *seconds)
    }

    /// Gives a case up, if it still waits.
    pub fn lapse(&mut self, id: &str, why: String) {
        let is_it = |case: &Incident| case.id == id && case.state == IncidentState::Waiting;
        if let Some(place) = self.cases.iter().position(is_it) {
            self.pass_over(place, IncidentState::Lapsed, why);
        }
    }

    /// Nobody dispatches a green run. So for a check that is not polled, a branch that has moved
    /// on, and a day with no word of the failure, count as one.
    pub(super) fn resolve_the_quiet(&mut self, heads: &[Head]) {
        let is_quiet = |case: &&Incident| {
            let is_unpolled = case.failure.reported.iter().any(|it| it.is_unpolled);
            let mut same = self.cases.iter().filter(|other| other.key == case.key);
            let mut offers = self.offers.iter().filter(|offer| offer.case == case.id);
            is_unpolled
                && !case.is_resolved
                && !case.needs_a_test()
                && heads.iter().all(|head| head.commit != case.head.commit)
                && same.all(|other| !other.is_open() && other.seen_at < self.now - DAY_SECS)
                && offers.all(|offer| !offer.state.is_live())
        };
        let quiet: Vec<_> = (self.cases.iter().filter(is_quiet).map(|it| it.id.clone())).collect();
        let cases = self.cases.iter_mut().filter(|it| quiet.contains(&it.id));
        cases.for_each(|case| case.is_resolved = true);
    }

    /// Moves a waiting case that needs a test to the default branch's head, if there is one.
    pub(super) fn follow_default(&mut self, place: usize, default: Option<&Head>) {
        let case = &mut self.cases[place];
        match default.filter(|head| head.pull.is_none()) {
            Some(head) if self.now < case.seen_at + MAX_WAIT_SECS || !case.starts.is_empty() => {
                case.head = head.clone();
            }
            _ => {
                let why = "it has waited for two days, or its branch is gone".to_owned();
                self.pass_over(place, IncidentState::Lapsed, why);
            }
        }
    }

    /// Why a regression test would show nothing now.
    pub(super) fn red_beneath(&self, case: &Incident) -> Option<String> {
        let place = self.place_of(&case.head.commit, &case.failure.check);
        let other = &self.cases[place.filter(|_| case.needs_a_test())?];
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
        let unique = format!("{}\0{key}\0{}\0{}", self.repo, self.now, self.cases.len());
        let case = Incident {
            id: hex::encode(&Sha256::digest(unique)[..6]),
            head: head.clone(),
            failure,
            key,
            state: IncidentState::Waiting,
            reason: String::new(),
            is_resolved: false,
            seen_at: self.now,
            starts: Vec::new(),
            resume: None,
        };
        let (id, detail) = (
            case.id.clone(),
            format!("{}: {}", case.describe(), case.failure.cause()),
        );
        self.tell("incident", None, detail);
        self.cases.push(case);
        id
    }
}
