//! Decides which incident may cost a VM.

use super::{
    Incident, IncidentState, MEMORY_SECS, Offer, OfferState, RepoState, Restore, Retry, Start,
};
use serde::Deserialize;

const DAY_SECS: i64 = 24 * 3600;

/// The `[admission]` table. Times are seconds.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub struct Rules {
    pub attempts: u32,
    pub cooldown: u64,
    /// For the whole host. The other limits are each repository's.
    pub heals_per_day: u32,
    pub open_pulls: u32,
    pub waiting_approvals: u32,
    pub breaker_failures: u32,
    pub breaker_rest: u64,
    pub opt_out_label: String,
    /// More than one repository is watched.
    #[serde(skip)]
    pub is_host_shared: bool,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            attempts: 2,
            cooldown: 6 * 3600,
            heals_per_day: 10,
            open_pulls: 5,
            waiting_approvals: 5,
            breaker_failures: 3,
            breaker_rest: 24 * 3600,
            opt_out_label: "no-heal".to_owned(),
            is_host_shared: false,
        }
    }
}

/// What admission needs to know from outside one repository.
#[derive(Debug, Clone, Default)]
pub struct Host {
    /// A clause on the pause, if there is one.
    pub pause: Option<String>,
    /// Attempts in the last 24 hours.
    pub heals_today: u32,
    /// Why no fixer may run on the default branch, and why none may on another.
    pub no_fixer: [Option<String>; 2],
    /// The same, of the fixers that a retry with a hint is left with.
    pub no_reading_fixer: [Option<String>; 2],
    /// Oldest first.
    pub restores: Vec<Restore>,
}

impl Host {
    /// Without the operator's words and the host's details.
    pub fn in_public(self) -> Self {
        let hide = |why: Option<String>| why.map(|_| "no fixer can run now".to_owned());
        Self {
            pause: self.pause.map(|_| "paused by an operator".to_owned()),
            no_fixer: self.no_fixer.map(hide),
            no_reading_fixer: self.no_reading_fixer.map(hide),
            ..self
        }
    }

    fn why_no_fixer(&self, incident: &Incident) -> Option<&String> {
        let reasons = match incident.retry.as_ref().is_some_and(Retry::needs_a_reader) {
            true => &self.no_reading_fixer,
            false => &self.no_fixer,
        };
        reasons[usize::from(incident.head.pull.is_some())].as_ref()
    }
}

impl RepoState {
    /// A waiting incident keeps its last reason when that no longer holds. This is for a copy that
    /// is to be shown.
    pub fn refresh_reasons(&mut self, rules: &Rules, host: &Host) {
        let waiting = (self.incidents.iter_mut()).filter(|it| it.state == IncidentState::Waiting);
        waiting.for_each(|incident| incident.reason.clear());
        self.next(rules, host);
    }

    /// The incident to heal now: a configured check's before a sender's own, a branch's before a pull
    /// request's, then the oldest. It records why
    /// each other one must wait.
    pub fn next(&mut self, rules: &Rules, host: &Host) -> Option<String> {
        let mut admitted = Vec::new();
        for place in 0..self.incidents.len() {
            if self.incidents[place].state == IncidentState::Waiting {
                match self.objection(&self.incidents[place], rules, host) {
                    Some(reason) => self.pass_over(place, IncidentState::Waiting, reason),
                    None => admitted.push(place),
                }
            }
        }
        let incidents = admitted.into_iter().map(|place| &self.incidents[place]);
        let first = incidents
            .min_by_key(|incident| (incident.is_sender_defined(), incident.head.pull.is_some()));
        first.map(|incident| incident.id.clone())
    }

    /// Marks the [next](Self::next) incident as running under the id `heal`, and returns it.
    pub fn admit(&mut self, rules: &Rules, host: &Host, heal: &str) -> Option<Incident> {
        let id = self.next(rules, host)?;
        let companions = self.companions_for(self.incident(&id)?, rules, host);
        let extends = self
            .offer_to_extend(self.incident(&id)?)
            .map(|it| it.id.clone());
        let incident = self
            .incidents
            .iter_mut()
            .find(|incident| incident.id == id)?;
        (incident.companions, incident.extends) = (companions, extends);
        incident.starts.push(Start {
            heal: heal.to_owned(),
            at: self.now,
            is_attempt: !incident.is_resuming(),
            is_forgiven: false,
        });
        (incident.state, incident.reason) = (IncidentState::Running, String::new());
        let incident = incident.clone();
        self.record(
            "incident",
            None,
            format!("{} is admitted as heal {heal}", incident.describe()),
        );
        Some(incident)
    }

    /// Why an approved offer may not be published now.
    pub fn hindrance(&self, offer: &Offer, rules: &Rules, host: &Host) -> Option<String> {
        let opens_one = offer.follows.is_none() && offer.state != OfferState::Pushed;
        // One that failed kept its commit, but not its place. Two such must not wait for each other.
        let is_ahead =
            |other: &Offer| offer.commit.is_none() || other.state != OfferState::Approved;
        (host.pause.clone())
            .or_else(|| self.restore_hindrance(&offer.details.base_branch, host))
            .or_else(|| self.too_many_pulls(rules, is_ahead).filter(|_| opens_one))
    }

    pub fn is_breaker_open(&self, rules: &Rules) -> bool {
        let closes_at = (self.poll.failed_at).saturating_add_unsigned(rules.breaker_rest);
        self.poll.failures >= rules.breaker_failures && self.now < closes_at
    }

    /// Closes the breaker.
    pub fn resume(&mut self) {
        self.poll.failures = 0;
    }

    pub(super) fn objection(
        &self,
        incident: &Incident,
        rules: &Rules,
        host: &Host,
    ) -> Option<String> {
        if let Some(pause) = &host.pause {
            return Some(pause.clone());
        } else if let Some(why) = self.restore_hindrance(&incident.head.branch, host) {
            return Some(why);
        } else if self.now < self.poll.no_budget_until {
            let why = "the spend after the backup is not known, so no model is called until \
                       `budget.window_hours` after the restore";
            return Some(why.to_owned());
        } else if self.poll.unread.contains(&incident.head.commit) {
            return Some("the forge did not say whether CI still has it as failed".to_owned());
        } else if incident.head.is_opted_out {
            return Some(format!(
                "its pull request has the label {}",
                rules.opt_out_label
            ));
        } else if let Some(base) = self.base_that_shares(incident) {
            return Some(format!(
                "{base} has the same failure, and it is healed there"
            ));
        } else if let Some(why) = self.red_check_on_base(incident) {
            return Some(why);
        } else if let Some(offer) = self.offer_in_the_way(incident) {
            let state = offer.state.name();
            return Some(format!(
                "heal {} has a fix for this failure ({state})",
                offer.id
            ));
        } else if let Some(offer) = (self.offers_beside(incident)).find(|it| it.is_on_its_way()) {
            // If CI fails this check on that pull request too, it is mended there.
            let (id, state) = (&offer.id, offer.state.name());
            return Some(format!("heal {id} has a fix for this commit ({state})"));
        } else if incident.is_resuming() {
            return None;
        } else if let Some(why) = host.why_no_fixer(incident) {
            return Some(why.clone());
        }

        let follows = incident.head.follows.as_ref();
        let first = follows.and_then(|id| self.incident_of(id));
        let is_within = |at: i64, seconds: u64| self.now < at.saturating_add_unsigned(seconds);
        // Anyone who can raise an alert could otherwise keep CI's failures waiting.
        let is_sender_defined = |offer: &Offer| {
            self.incident(&offer.incident)
                .is_some_and(Incident::is_sender_defined)
        };
        let counts = |offer: &Offer| incident.is_sender_defined() || !is_sender_defined(offer);
        let waiting = self.count(|offer| offer.is_undecided() && counts(offer));
        let poll = &self.poll;
        Some(if self.attempts_made(incident) >= rules.attempts as usize {
            out_of_attempts(rules)
        } else if first.is_none()
            && !incident.awaits_retry()
            && self
                .attempts_at(incident)
                .any(|(_, start)| is_within(start.at, rules.cooldown))
        {
            "this failure was tried too recently (`admission.cooldown`)".to_owned()
        } else if self.is_breaker_open(rules) {
            format!(
                "the breaker is open, since {} heals in a row failed",
                poll.failures
            )
        } else if host.heals_today >= rules.heals_per_day {
            format!(
                "the host has had its {} heals a day (`admission.heals_per_day`)",
                rules.heals_per_day
            )
        } else if incident.is_sender_defined()
            && host.heals_today >= rules.heals_per_day.div_ceil(2)
        {
            "the rest of the day's heals are kept for red checks (`admission.heals_per_day`)".into()
        } else if waiting >= rules.waiting_approvals as usize {
            format!("{waiting} fixes await approval (`admission.waiting_approvals`)")
        } else {
            return self
                .too_many_pulls(rules, |_| true)
                .filter(|_| first.is_none())
                .or_else(|| self.over_its_share(rules, host));
        })
    }

    /// Every attempt at the same failure, with the incident that it was for.
    fn attempts_at(&self, incident: &Incident) -> impl Iterator<Item = (&Incident, &Start)> {
        let same = (self.incidents.iter()).filter(|other| other.key == incident.key);
        same.flat_map(|other| other.starts.iter().map(move |start| (other, start)))
            .filter(|(_, start)| start.is_attempt && !start.is_forgiven)
    }

    /// Those that count against `admission.attempts`.
    pub(super) fn attempts_made(&self, incident: &Incident) -> usize {
        let follows = &incident.head.follows;
        let first = follows.as_ref().and_then(|id| self.incident_of(id));
        let is_of_this_pull = |other: &Incident| {
            first.is_some_and(|first| first.id == other.id || other.head.follows == *follows)
        };
        let made = self.attempts_at(incident).filter(|(other, start)| {
            is_of_this_pull(other) || (!other.is_resolved && start.at > self.now - MEMORY_SECS)
        });
        made.count()
    }

    /// A repository starts a heal only while it has had fewer today than the host has left. So a
    /// noisy one gets at most half of the day, and cannot keep a quiet one's failure waiting.
    fn over_its_share(&self, rules: &Rules, host: &Host) -> Option<String> {
        let starts = self.incidents.iter().flat_map(|incident| &incident.starts);
        let own = starts.filter(|start| start.is_attempt && start.at > self.now - DAY_SECS);
        let left = rules.heals_per_day.saturating_sub(host.heals_today);
        let why = "the rest of the day's heals are kept for other repositories \
                   (`admission.heals_per_day`)";
        (rules.is_host_shared && own.count() >= left as usize).then(|| why.to_owned())
    }

    fn too_many_pulls(&self, rules: &Rules, counts: impl Fn(&Offer) -> bool) -> Option<String> {
        let open =
            self.count(|offer| offer.follows.is_none() && offer.is_on_the_forge() && counts(offer));
        (open >= rules.open_pulls as usize).then(|| {
            format!("{open} of healhost's pull requests are open (`admission.open_pulls`)")
        })
    }

    /// Only logs can show that. One check may be red on two branches for two causes.
    fn base_that_shares<'a>(&self, incident: &'a Incident) -> Option<&'a str> {
        let ((_, base), failure) = (incident.head.pull.as_ref()?, &incident.failure);
        // Healhost's own pull request is there to mend that very failure.
        let first = incident
            .head
            .follows
            .as_ref()
            .and_then(|id| self.incident_of(id));
        if first.is_some_and(|first| first.failure.check == failure.check) {
            return None;
        }
        let shares = |other: &Incident| {
            let prints = other
                .failure
                .fingerprint
                .as_ref()
                .zip(failure.fingerprint.as_ref());
            other.head.branch == *base
                && other.failure.check == failure.check
                && !other.is_resolved
                // The commit that this pull request mends gets no other.
                && first.is_none_or(|first| first.head.commit != other.head.commit)
                && !other.needs_a_test()
                && other.failure.environment.is_none()
                && prints.is_some_and(|(theirs, ours)| theirs == ours)
        };
        self.incidents.iter().any(shares).then_some(base)
    }

    /// One fix at a time for a branch and a failure. With no log, nothing shows that a later commit
    /// fails as the one that an open pull request mends, so only the cooldown holds that back.
    fn offer_in_the_way(&self, incident: &Incident) -> Option<&Offer> {
        let has_no_log =
            incident.failure.fingerprint.is_none() && incident.failure.reported.is_none();
        self.offers.iter().find(|offer| {
            let may_differ = has_no_log
                && offer.state == OfferState::Open
                && offer.details.base != incident.head.commit;
            let is_for_it = |other: &Incident| {
                other.key == incident.key && other.head.branch == incident.head.branch
            };
            offer.state.is_live() && !may_differ && self.covered_by(offer).any(is_for_it)
        })
    }

    fn count(&self, wanted: impl Fn(&Offer) -> bool) -> usize {
        self.offers.iter().filter(|offer| wanted(offer)).count()
    }
}

pub(super) fn out_of_attempts(rules: &Rules) -> String {
    let attempts = rules.attempts;
    format!("this failure has had its {attempts} attempts (`admission.attempts`)")
}
