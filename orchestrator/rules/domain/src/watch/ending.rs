//! What becomes of an incident when its heal has ended.

use super::{IncidentState, Offer, OfferState, RepoState, Rules};
use crate::Outcome;
use crate::pull_request::PullRequestDetails;

/// How often an attempt is taken up again after faults that cost nothing.
const MAX_RETRIES: usize = 2;

#[derive(Debug, Clone)]
pub struct Ending {
    pub outcome: Outcome,
    pub reason: String,
    /// What this heal was charged.
    pub tokens: u64,
    /// It was cut short with a patch that had passed the gate and not yet failed.
    pub is_resumable: bool,
    /// A person stopped it.
    pub is_cancelled: bool,
    pub proposal: Option<Proposal>,
}

/// A patch that could be offered.
#[derive(Debug, Clone)]
pub struct Proposal {
    pub details: PullRequestDetails,
    /// Relative to the state directory.
    pub file: String,
    pub change_id: String,
    /// Where its branch would go.
    pub head_repo: String,
    pub head_branch: String,
    /// The repository is published to without approval.
    pub is_direct: bool,
}

impl RepoState {
    /// Ends the running incident.
    pub fn conclude(&mut self, ending: Ending, rules: &Rules) {
        let is_overtaken = (self.running()).is_some_and(|it| !self.is_extension_current(it));
        let running = |incident: &&mut super::Incident| incident.state == IncidentState::Running;
        let Some(incident) = self.incidents.iter_mut().find(running) else {
            return;
        };
        let outcome = ending.outcome;
        let heal = incident.heal().unwrap_or_default().to_owned();
        if is_overtaken {
            incident.forgive();
            incident.resume = None;
            (incident.state, incident.reason) = (IncidentState::Waiting, String::new());
            let why = "the offer that its heal extended has been decided meanwhile";
            let detail = format!("{} waits again: {why}", incident.describe());
            return self.record("incident", None, detail);
        }
        let retries = incident
            .starts
            .iter()
            .rev()
            .take_while(|start| !start.is_attempt);
        let costs_nothing_more = ending.is_resumable || ending.tokens == 0;
        if outcome == Outcome::Error && costs_nothing_more && retries.count() < MAX_RETRIES {
            incident.resume = ending
                .is_resumable
                .then(|| heal.clone())
                .or(incident.resume.take());
            (incident.state, incident.reason) = (IncidentState::Waiting, String::new());
            let detail = format!(
                "{} will be taken up again: {}",
                incident.describe(),
                ending.reason
            );
            return self.record("incident", None, detail);
        }
        (incident.state, incident.reason) = (IncidentState::Done(outcome), ending.reason.clone());
        let detail = format!(
            "{} ended {}: {}",
            incident.describe(),
            outcome.name(),
            ending.reason
        );
        if outcome == Outcome::Skipped && incident.needs_a_test() && !ending.is_cancelled {
            // No fixer ran, most likely since the check was red for another reason.
            incident.forgive();
        }
        // Anyone who can raise an alert could otherwise open the breaker.
        let id = incident.id.clone();
        let is_rated = !incident.is_sender_defined();
        self.record("incident", None, detail);
        if is_rated {
            self.rate(outcome, rules);
        }
        match ending.proposal {
            Some(proposal) if self.replace_extended_offer(&id, &heal) => {
                self.offer_up(&heal, &id, proposal);
            }
            None if matches!(outcome, Outcome::NeedsHuman | Outcome::Error) => {
                self.notify(outcome.name(), Some(&heal), &ending.reason);
            }
            _ => {}
        }
    }

    /// A heal that found nothing wrong with the code says nothing of how heals are going.
    fn rate(&mut self, outcome: Outcome, rules: &Rules) {
        match outcome {
            Outcome::Healed => self.poll.failures = 0,
            Outcome::NoFix | Outcome::Rejected | Outcome::Unverified | Outcome::Error => {
                self.poll.failures = self.poll.failures.saturating_add(1);
                self.poll.failed_at = self.now;
                if self.poll.failures >= rules.breaker_failures {
                    let reason = format!("{} heals in a row failed", self.poll.failures);
                    self.notify("breaker-open", None, &reason);
                }
            }
            _ => {}
        }
    }

    fn offer_up(&mut self, heal: &str, incident: &str, proposal: Proposal) {
        let is_same = |offer: &&Offer| offer.change_id == proposal.change_id;
        // One fix can mend several checks, and a failure's fingerprint can change.
        let aim = |id: &str| self.incident(id).map(|incident| &incident.head.branch);
        let revised = self.incident(incident).filter(|it| it.is_revision());
        let replaces = revised.map(|it| it.head.commit.clone());
        let is_in_the_way = |offer: &&Offer| {
            offer.state.is_refusal()
                || (replaces.is_some() && offer.commit_id() == replaces.as_deref())
                || (offer.state.is_live() && aim(&offer.incident) == aim(incident))
        };
        if let Some(same) = self.offers.iter().filter(is_same).find(is_in_the_way) {
            let id = &same.id;
            let state = same.state.name();
            let detail = format!(
                "its patch is not offered, since that of {id} was the same and was {state}"
            );
            return self.record("skip", Some(heal), detail);
        }
        let details = proposal.details;
        let is_inherited =
            |incident: &super::Incident| self.poll.inherited.contains(&incident.head.commit);
        let follows = self
            .incident(incident)
            .and_then(|incident| incident.head.follows.clone());
        // A check that the operator did not write also judges the pull request's later commits.
        let first = follows.as_ref().and_then(|id| self.incident_of(id));
        let mut incidents = self.incident(incident).into_iter().chain(first);
        let is_direct = proposal.is_direct
            && !self.incident(incident).is_some_and(is_inherited)
            && !incidents.any(super::Incident::is_sender_defined);
        let is_clear = is_direct && details.doubts.is_empty() && details.unverified.is_none();
        let (head_repo, head_branch) = match follows.as_ref().and_then(|id| self.offer(id)) {
            Some(first) => (first.head_repo.clone(), first.head_branch.clone()),
            None => (proposal.head_repo, proposal.head_branch),
        };
        self.offers.push(Offer {
            id: heal.to_owned(),
            incident: incident.to_owned(),
            follows,
            replaces,
            change_id: proposal.change_id,
            patch: proposal.file.clone(),
            patch_sha256: details.patch_sha256.clone(),
            measured_patch: proposal.file,
            details,
            head_repo,
            head_branch,
            changed_at: self.now,
            ..Offer::default()
        });
        if is_clear {
            drop(self.advance(
                heal,
                OfferState::Approved,
                "the repository is published to directly",
            ))
        } else {
            self.await_approval(heal)
        }
        self.supersede_resolved();
    }
}
