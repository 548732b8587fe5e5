//! What a look at the forge found, and what follows from it.

use super::{
    Activity, Ancestor, Failure, Head, Incident, IncidentState, Lineage, MEMORY_SECS, OfferState,
    RepoState,
};
use crate::Outcome;
use sha2::{Digest, Sha256};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Debug, Clone, Default)]
pub struct Survey {
    /// When it began. It says nothing of an incident that another process has found since.
    pub began_at: i64,
    /// Every head that may be healed, the default branch's first.
    pub heads: Vec<Head>,
    /// Those whose CI was looked at.
    pub examined: Vec<Examined>,
    pub own: Vec<OwnPull>,
    /// Each thing that was passed over and is no incident, with the reason.
    pub skips: BTreeMap<String, String>,
    pub cursor: u64,
    /// Any head may have changed, so those that it did not examine may rest no longer.
    pub ends_rests: bool,
    /// The heads whose CI could not be read.
    pub unread: Vec<String>,
    /// A sentence on each thing that could not be read.
    pub faults: Vec<String>,
    /// Absent if the default branch's earlier commits could not be read.
    pub lineage: Option<Lineage>,
    /// Every open pull request, healed or not, with the forge's time of its last change.
    pub open_pulls: BTreeMap<u64, Option<i64>>,
}

#[derive(Debug, Clone, Default)]
pub struct Examined {
    pub head: Head,
    /// The checks that are red, and those that are green.
    pub red: Vec<String>,
    pub green: Vec<String>,
    /// The red ones that the state did not know.
    pub new: Vec<Failure>,
    /// The failed jobs that stand for no check.
    pub unmapped: Vec<String>,
    /// Some job of its has no verdict yet.
    pub is_pending: bool,
    /// Nearest first. What is red on them, with no later verdict, is in `red`.
    pub ancestors: Vec<Ancestor>,
    /// Some of those could not be read.
    pub lacks_ancestors: bool,
    /// Absent for a head that never rests.
    pub activity: Option<Activity>,
}

/// A pull request that healhost opened.
#[derive(Debug, Clone)]
pub struct OwnPull {
    pub offer: String,
    pub head: String,
    pub fate: Fate,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Fate {
    Open,
    Closed,
    /// With the commit that it became, if the forge says.
    Merged(Option<String>),
}

impl RepoState {
    pub fn absorb(&mut self, mut survey: Survey) {
        self.poll.cursor = survey.cursor;
        survey.own.iter().for_each(|pull| self.follow(pull));
        // The survey was made before it was known that a person has pushed.
        survey.heads.retain(|head| self.is_ours(head));
        (survey.examined).retain(|examined| self.is_ours(&examined.head));

        self.note_unread(&survey);
        self.note_rests(&survey);
        self.poll.lineage = survey.lineage.or(self.poll.lineage.take());

        for Examined { head, unmapped, .. } in &survey.examined {
            survey.skips.extend(unmapped.iter().map(|job| {
                let subject = format!("the job {job:?} at {}", head.commit);
                (
                    subject,
                    "it cannot run here or is in `skip_jobs`, and no check stands for it"
                        .to_owned(),
                )
            }));
        }
        self.note_skips(survey.skips, &survey.heads);
        (survey.examined.into_iter()).for_each(|examined| self.take_in(examined, survey.began_at));
        for place in 0..self.incidents.len() {
            let incident = &mut self.incidents[place];
            let is_it = |head: &&Head| head.commit == incident.head.commit;
            match survey.heads.iter().find(is_it) {
                _ if incident.state != IncidentState::Waiting
                    || incident.seen_at > survey.began_at => {}
                _ if incident.needs_a_test() && !incident.is_revision() => {
                    self.follow_default(place, survey.heads.first())
                }
                Some(head) => incident.head = head.clone(),
                None => {
                    let reason = "it is no longer the head of a branch that may be healed";
                    self.pass_over(place, IncidentState::Lapsed, reason.to_owned());
                }
            }
        }
        self.supersede_orphans(&survey.heads, survey.began_at);
        self.resolve_unreported(&survey.heads);
        self.forget(&survey.heads);
    }

    /// False for the head of a pull request of healhost's that has ended, or that a person took over.
    pub(super) fn is_ours(&self, head: &Head) -> bool {
        let offer = head.follows.as_ref().and_then(|id| self.offer(id));
        offer.is_none_or(|offer| offer.state == OfferState::Open && !offer.is_taken_over)
    }

    /// No CI will ever pass on a pull request that has ended, so its patch would wait for ever.
    fn supersede_orphans(&mut self, heads: &[Head], began_at: i64) {
        let has_ended = |incident: &Incident| {
            let is_its = |head: &Head| head.branch == incident.head.branch;
            incident.head.pull.is_some()
                && incident.seen_at <= began_at
                && !heads.iter().any(is_its)
        };
        let orphans: Vec<_> = (self.offers.iter())
            .filter(|offer| offer.state.is_live() && !offer.is_on_the_forge())
            .filter(|offer| self.incident(&offer.incident).is_some_and(has_ended))
            .map(|offer| offer.id.clone())
            .collect();
        for id in orphans {
            let why = "the pull request that it mends has ended, or is no longer healed";
            drop(self.advance(&id, OfferState::Superseded, why));
        }
    }

    fn note_unread(&mut self, survey: &Survey) {
        self.poll.unread.retain(|commit| {
            survey.heads.iter().any(|head| head.commit == *commit)
                && survey.examined.iter().all(|it| it.head.commit != *commit)
        });
        self.poll.unread.extend(survey.unread.iter().cloned());
    }

    /// A skip at a commit is remembered for as long as that is a head, examined or not.
    fn note_skips(&mut self, skips: BTreeMap<String, String>, heads: &[Head]) {
        let mut known = std::mem::take(&mut self.poll.skips);
        for (subject, reason) in &skips {
            if known.get(subject) != Some(reason) {
                self.record("skip", None, format!("{subject} is skipped: {reason}"));
            }
        }
        known.retain(|subject, _| heads.iter().any(|head| subject.ends_with(&head.commit)));
        known.extend(skips);
        self.poll.skips = known;
    }

    fn take_in(&mut self, examined: Examined, began_at: i64) {
        let Examined {
            head, red, green, ..
        } = &examined;
        for place in 0..self.incidents.len() {
            let incident = &mut self.incidents[place];
            if incident.seen_at > began_at || incident.needs_a_test() || incident.is_revision() {
                continue;
            }
            let check = &incident.failure.check;
            // A dispatch comes from a job that is still running, or that stands for no check.
            let has_stopped_failing = incident.head.commit == head.commit
                && match incident.failure.reported {
                    Some(_) => green.contains(check),
                    None if examined.lacks_ancestors && incident.failure.seen_on.is_some() => {
                        green.contains(check)
                    }
                    None => !red.contains(check),
                };
            if incident.head.branch == head.branch
                && let Some(commit) = examined.passed_since(incident)
            {
                incident.is_resolved = true;
                incident.passed_unchanged |= commit == incident.failed_on();
            }
            if (incident.state == IncidentState::Waiting || incident.is_untried())
                && has_stopped_failing
            {
                let reason = "CI no longer has it as failed".to_owned();
                self.pass_over(place, IncidentState::Lapsed, reason);
            }
        }
        self.supersede_resolved();
        (examined.new.into_iter()).for_each(|failure| self.open_incident(&examined.head, failure));
    }

    pub(super) fn open_incident(&mut self, head: &Head, failure: Failure) {
        if self.knows(&head.commit, &failure) {
            return;
        }
        let repo = self.repo.clone();
        let commit = &head.commit;
        let check = &failure.check;
        let first = head.follows.as_ref().and_then(|id| self.incident_of(id));
        let key = first.map_or_else(|| failure.key(&head.branch), |first| first.key.clone());
        let replaced = self.place_of(commit, check);
        let retry = self.take_unstarted_retry(|it| {
            (&it.head.commit, &it.failure.check) == (commit, check)
                || (&it.head.branch, &it.key) == (&head.branch, &key)
        });
        let mut replaced = replaced.map_or_else(Incident::default, |at| self.incidents.remove(at));
        if matches!(replaced.state, IncidentState::Done(_)) {
            // Its heal found nothing, so the next is no retry of that.
            replaced.forgive();
        }
        let mut incident = Incident {
            id: hex::encode(&Sha256::digest(format!("{repo}\0{commit}\0{check}"))[..6]),
            head: head.clone(),
            key,
            seen_at: self.now,
            starts: replaced.starts,
            resume: replaced.resume,
            companions: replaced.companions,
            was_rerun: replaced.was_rerun,
            failure,
            ..Incident::default()
        };
        if let Some(retry) = retry {
            incident.take_over(retry);
        }
        let detail = format!("{}: {}", incident.describe(), incident.failure.cause());
        let cause = incident.failure.environment.clone();
        self.record("incident", None, detail);
        self.incidents.push(incident);
        if let Some(cause) = cause {
            let state = IncidentState::Done(Outcome::Environment);
            self.pass_over(self.incidents.len() - 1, state, format!("in CI, {cause}"));
        }
    }

    /// Drops the logs that no heal will read, and the incidents that no rule looks at any more.
    fn forget(&mut self, heads: &[Head]) {
        self.shorten_past();
        let current = self.offers.iter().filter(|offer| !self.is_past(offer));
        let offered: BTreeSet<_> = current.map(|offer| offer.incident.clone()).collect();
        let since = self.now - MEMORY_SECS;
        // A survey with no head is of an archived repository, and says nothing of them.
        let is_head = |commit: &String| heads.iter().any(|head| head.commit == *commit);
        (self.poll.inherited).retain(|commit| heads.is_empty() || is_head(commit));
        let live = self.offers.iter().filter(|offer| offer.state.is_live());
        let covered = live.flat_map(|offer| self.covered_by(offer));
        let covered: BTreeSet<_> = covered.map(|it| it.id.clone()).collect();
        self.incidents.retain_mut(|incident| {
            let is_settled = !incident.is_open();
            // A retry's verdict depends on which tests CI saw fail, as the first heal's did.
            let may_be_retried = covered.contains(&incident.id)
                || (is_head(&incident.head.commit) && !incident.is_resolved);
            if is_settled
                && incident.state != IncidentState::Done(Outcome::Error)
                && !may_be_retried
            {
                incident.failure.log.clear();
            }
            let last = incident
                .starts
                .last()
                .map_or(incident.seen_at, |start| start.at);
            let is_current = is_head(&incident.head.commit) && !incident.needs_a_test();
            !is_settled || last > since || is_current || offered.contains(&incident.id)
        });
    }
}
