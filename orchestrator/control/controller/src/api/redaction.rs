//! What is taken out of a reply for someone who does not see the whole host.

use super::{Controller, HealDetails, HealSummary, RepoSummary};
use healhost_domain::Outcome;

/// A fault's own words are about the host, and may name its files.
pub(super) const FAULT: &str = "the host met a fault, which its operator can look up";
/// The other kinds can hold a fixer's own words, the operator's queries, or other heals.
const EVENTS_FOR_READERS: [&str; 2] = ["state", "ci"];

impl Controller<'_> {
    pub(super) fn redacted(&self, mut details: HealDetails) -> HealDetails {
        if self.caller.sees_host() {
            return details;
        }
        let record = &mut details.record;
        (record.patch, record.proof, record.logs) = (None, None, None);
        record.pictures.clear();
        if let Some(problem) = details.patch.as_mut().and_then(|it| it.problem.as_mut()) {
            *problem = "it differs from its proof or from the ledger".to_owned();
        }
        if !details.may_steer {
            (record.events).retain(|event| EVENTS_FOR_READERS.contains(&&*event.kind));
            let steps = record
                .events
                .iter_mut()
                .filter(|event| event.kind == "state");
            steps.for_each(|event| event.detail.clear());
            hide_fault(record.outcome, &mut record.reason);
            details
                .offer
                .iter_mut()
                .for_each(|offer| offer.reason.clear());
        }
        details
    }

    /// `repo` is its repository's name.
    pub(super) fn redact_heal(&self, heal: &mut HealSummary, repo: &str) {
        if !self.caller.sees_in_full(repo) {
            hide_fault(heal.outcome, &mut heal.reason);
        }
    }

    pub(super) fn redacted_repo(&self, mut repo: RepoSummary) -> RepoSummary {
        if !self.caller.sees_in_full(&repo.name) && !repo.obstacles.is_empty() {
            repo.obstacles =
                vec!["its heals are held up, and its maintainers can see why".to_owned()];
        }
        repo
    }
}

fn hide_fault(outcome: Option<Outcome>, reason: &mut Option<String>) {
    if outcome == Some(Outcome::Error) {
        *reason = Some(FAULT.to_owned());
    }
}
