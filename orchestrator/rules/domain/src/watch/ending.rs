//! What becomes of a case when its heal has ended.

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
    pub proposal: Option<Proposal>,
}

/// A patch that could be offered.
#[derive(Debug, Clone)]
pub struct Proposal {
    pub story: PullRequestDetails,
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
    /// Ends the running case.
    pub fn conclude(&mut self, ending: Ending, rules: &Rules) {
        let running = |case: &&mut super::Incident| case.state == IncidentState::Running;
        let Some(case) = self.cases.iter_mut().find(running) else {
            return;
        };
        let (outcome, heal) = (ending.outcome, case.heal().unwrap_or_default().to_owned());
        let retries = case
            .starts
            .iter()
            .rev()
            .take_while(|start| !start.is_attempt);
        let costs_nothing_more = ending.is_resumable || ending.tokens == 0;
        if outcome == Outcome::Error && costs_nothing_more && retries.count() < MAX_RETRIES {
            case.resume = ending
                .is_resumable
                .then(|| heal.clone())
                .or(case.resume.take());
            (case.state, case.reason) = (IncidentState::Waiting, String::new());
            let detail = format!(
                "{} will be taken up again: {}",
                case.describe(),
                ending.reason
            );
            return self.tell("incident", None, detail);
        }
        (case.state, case.reason) = (IncidentState::Done(outcome), ending.reason.clone());
        let detail = format!(
            "{} ended {}: {}",
            case.describe(),
            outcome.name(),
            ending.reason
        );
        if outcome == Outcome::Skipped && case.needs_a_test() {
            // No fixer ran, most likely since the check was red for another reason.
            case.forgive();
        }
        // Anyone who can raise an alert could otherwise open the breaker.
        let (id, is_rated) = (case.id.clone(), !case.is_senders());
        self.tell("incident", None, detail);
        if is_rated {
            self.rate(outcome, rules);
        }
        match ending.proposal {
            Some(proposal) => self.offer_up(&heal, &id, proposal),
            None if matches!(outcome, Outcome::NeedsHuman | Outcome::Error) => {
                self.notify(outcome.name(), Some(&heal), &ending.reason);
            }
            None => {}
        }
    }

    /// A heal that found nothing wrong with the code says nothing of how heals are going.
    fn rate(&mut self, outcome: Outcome, rules: &Rules) {
        match outcome {
            Outcome::Healed => self.memo.failures = 0,
            Outcome::NoFix | Outcome::Rejected | Outcome::Unverified | Outcome::Error => {
                self.memo.failures = self.memo.failures.saturating_add(1);
                self.memo.failed_at = self.now;
                if self.memo.failures >= rules.breaker_failures {
                    let reason = format!("{} heals in a row failed", self.memo.failures);
                    self.notify("breaker-open", None, &reason);
                }
            }
            _ => {}
        }
    }

    fn offer_up(&mut self, heal: &str, case: &str, proposal: Proposal) {
        let is_same = |offer: &&Offer| offer.change_id == proposal.change_id;
        // One fix can mend several checks, and a failure's fingerprint can change.
        let aim = |id: &str| self.case(id).map(|case| &case.head.branch);
        let is_in_the_way = |offer: &&Offer| {
            offer.state.is_refusal() || (offer.state.is_live() && aim(&offer.case) == aim(case))
        };
        if let Some(same) = self.offers.iter().filter(is_same).find(is_in_the_way) {
            let (id, state) = (&same.id, same.state.name());
            let detail = format!(
                "its patch is not offered, since that of {id} was the same and was {state}"
            );
            return self.tell("skip", Some(heal), detail);
        }
        let story = proposal.story;
        let is_inherited = |case: &super::Incident| self.memo.inherited.contains(&case.head.commit);
        let follows = self.case(case).and_then(|case| case.head.follows.clone());
        // A measure that the operator did not write also measures each later commit.
        let first = follows.as_ref().and_then(|id| self.case_of(id));
        let mut cases = self.case(case).into_iter().chain(first);
        let is_direct = proposal.is_direct
            && !self.case(case).is_some_and(is_inherited)
            && !cases.any(super::Incident::is_senders);
        let is_clear = is_direct && story.doubts.is_empty() && story.unverified.is_none();
        let (head_repo, head_branch) = match follows.as_ref().and_then(|id| self.offer(id)) {
            Some(first) => (first.head_repo.clone(), first.head_branch.clone()),
            None => (proposal.head_repo, proposal.head_branch),
        };
        self.offers.push(Offer {
            id: heal.to_owned(),
            case: case.to_owned(),
            follows,
            change_id: proposal.change_id,
            patch: proposal.file.clone(),
            patch_sha256: story.patch_sha256.clone(),
            measured_patch: proposal.file,
            story,
            head_repo,
            head_branch,
            changed_at: self.now,
            ..Offer::default()
        });
        match is_clear {
            true => drop(self.advance(
                heal,
                OfferState::Approved,
                "the repository is published to directly",
            )),
            false => self.await_approval(heal),
        }
        self.supersede_resolved();
    }
}
