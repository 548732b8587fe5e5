//! What healhost tells a repository's people on the forge: a comment on a red pull request, and a
//! status on a red default branch. Anyone who can read the repository reads both.

use super::{Incident, IncidentState, Offer, OfferState, RepoState, Thread};
use crate::Outcome;
use crate::pull_request::{Activity, Comment, FailedCheck};

/// The text of the status on a commit of the default branch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum BranchStatus {
    Red,
    FixWaits,
    /// CI passed when it was run again, so the status must not keep the commit red.
    Passed,
}

impl BranchStatus {
    pub fn summary(self) -> &'static str {
        match self {
            Self::Red => "CI is red. See what healhost is doing about it",
            Self::FixWaits => "CI is red. healhost has a fix to review",
            Self::Passed => "CI has passed after all",
        }
    }
}

impl RepoState {
    /// The comment that a thread should have now. The caller adds the patches' texts and the links.
    pub fn comment_for<'a>(&'a self, number: u64, thread: &'a Thread) -> Comment<'a> {
        let on_head = || self.incidents_on(&thread.head);
        // A patch for an earlier commit can still be approved, and is then verified again.
        let earlier = self
            .offers_for(number)
            .filter(|offer| offer.state.is_live());
        let earlier = earlier.filter_map(|offer| self.incident(&offer.incident));
        let earlier = earlier.filter(|it| on_head().all(|own| own.id != it.id));
        let is_shown = |it: &&Incident| {
            let has_patch = self
                .offer_of(it)
                .is_some_and(|offer| offer.incident == it.id && offer.is_undecided());
            has_patch || (it.state != IncidentState::Lapsed && !it.is_resolved)
        };
        let checks = earlier.chain(on_head()).filter(is_shown);
        let suggested = thread
            .suggested
            .as_ref()
            .filter(|(_, is_posted)| *is_posted);
        let suggested = suggested.and_then(|(id, _)| self.offer(id));
        Comment {
            head: &thread.head.commit,
            checks: checks.map(|it| self.failed_check(it)).collect(),
            suggested: (suggested.filter(|offer| offer.details.base == thread.head.commit))
                .map(|offer| (&*offer.id, offer.state.is_live())),
            unmapped: &thread.unmapped,
            replies: &thread.replies,
        }
    }

    /// The commits of the default branch whose status is not what was last posted.
    pub fn due_statuses(&self) -> Vec<(String, BranchStatus)> {
        let by_ci = |it: &&Incident| it.head.pull.is_none() && !self.is_confidential(it);
        let incidents = || self.incidents.iter().filter(by_ci);
        let latest = incidents().next_back().filter(|it| !it.is_resolved);
        let mut commits: Vec<_> = self.poll.statuses.keys().map(String::as_str).collect();
        let latest = latest.map(Incident::failed_on);
        commits.extend(latest.filter(|commit| !self.poll.statuses.contains_key(*commit)));
        let status = |commit: &str| {
            let mut own = incidents().filter(|it| it.failed_on() == commit).peekable();
            own.peek()?;
            let has_fix = |it: &Incident| self.offer_of(it).is_some_and(|it| it.state.is_live());
            let status = if own.clone().all(|it| it.passed_unchanged) {
                BranchStatus::Passed
            } else if own.any(has_fix) {
                BranchStatus::FixWaits
            } else {
                BranchStatus::Red
            };
            (self.poll.statuses.get(commit) != Some(&status)).then(|| (commit.to_owned(), status))
        };
        commits.into_iter().filter_map(status).collect()
    }

    pub fn note_status(&mut self, commit: &str, status: BranchStatus) {
        let incidents = &self.incidents;
        (self.poll.statuses).retain(|known, _| incidents.iter().any(|it| it.failed_on() == known));
        self.poll.statuses.insert(commit.to_owned(), status);
    }

    /// The offer that came of the incident's latest heal, or of one that mended it along with
    /// another. Nothing, while a retry has taken its place.
    pub fn offer_of(&self, incident: &Incident) -> Option<&Offer> {
        let mut offers = self.offers.iter().filter(|_| !incident.is_open());
        offers.rfind(|offer| match offer.incident == incident.id {
            true => incident.heal() == Some(&offer.id),
            false => self.covered_by(offer).any(|it| it.id == incident.id),
        })
    }

    fn failed_check<'a>(&'a self, incident: &'a Incident) -> FailedCheck<'a> {
        let is_confidential = self.is_confidential(incident);
        let activity = match (self.offer_of(incident), incident.state) {
            (Some(offer), _) if offer.incident != incident.id && offer.is_undecided() => {
                Activity::MendedWith(&offer.details.check)
            }
            (Some(offer), _) => self.activity_on(offer, is_confidential),
            (None, IncidentState::Running) => Activity::Healing,
            (None, IncidentState::Waiting) if incident.reason.is_empty() => Activity::Queued,
            _ if is_confidential => Activity::Undisclosed,
            (None, IncidentState::Waiting | IncidentState::Lapsed) => {
                Activity::Waiting(&incident.reason)
            }
            // Its reason is about the host, and may name its files.
            (None, IncidentState::Done(Outcome::Error)) => Activity::Fault,
            (None, IncidentState::Done(outcome)) => Activity::Ended(outcome, &incident.reason),
        };
        let failure = &incident.failure;
        FailedCheck {
            name: &failure.check,
            is_revision: incident.is_revision(),
            tests: &failure.tests,
            run_url: failure.url.as_deref(),
            heal: incident.heal(),
            activity,
        }
    }

    fn activity_on<'a>(&'a self, offer: &'a Offer, is_confidential: bool) -> Activity<'a> {
        let first = offer.follows.as_ref().and_then(|id| self.offer(id));
        let pull = first.unwrap_or(offer).pull.as_ref();
        match (offer.state, pull) {
            (OfferState::Awaiting, _) if is_confidential => Activity::Undisclosed,
            (OfferState::Awaiting, _) => Activity::Offered {
                details: &offer.details,
                sha256: &offer.patch_sha256,
                approvers: offer.approvers.iter().map(|it| &*it.name).collect(),
            },
            (OfferState::Approved | OfferState::Pushed, _) => Activity::Publishing,
            (OfferState::Open | OfferState::Added, Some((_, url))) => Activity::Published(url),
            (OfferState::Failed, _) => Activity::Fault,
            (state, _) => Activity::Settled(state.name()),
        }
    }
}
