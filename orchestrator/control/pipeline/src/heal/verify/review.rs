//! What others say of a verified patch. It can only add to the doubts.

use crate::heal::{Heal, Red, Remedy, Step, Verified};
use crate::review::{Failure, Review, Reviewer};
use healhost_base::{Context, Result, random_nonce};
use healhost_domain::State;
use healhost_domain::fixer_input::Fence;
use healhost_domain::pull_request::change_id;
use serde::{Deserialize, Serialize};

const KIND: &str = "opinion";

#[derive(Serialize, Deserialize)]
struct ReviewEvent {
    #[serde(flatten)]
    review: Review,
    change_id: String,
    /// The heal that asked for it, if this one did not.
    #[serde(skip_serializing_if = "Option::is_none")]
    given_in: Option<String>,
}

impl Heal<'_> {
    pub async fn review(&self, red: &Red<'_>, mut verified: Verified) -> Step<Verified> {
        let claim = &verified.gated.origin.claim;
        let risks = claim.iter().flat_map(|claim| &claim.risks);
        let risks = risks.map(|risk| format!("the fixer states the risk \"{risk}\""));
        verified.findings.evidence.extend(risks);
        let Some(reviewer) = &self.request.reviewer else {
            return Ok(verified);
        };
        (self.progress).begin(State::Verify.name(), "getting a second opinion");
        let patch = &verified.candidate().patch;
        let change_id = change_id(patch);
        let event = match self.earlier_review(&change_id)? {
            Some(event) => event,
            None => ReviewEvent {
                review: self.ask(reviewer, red, patch).await?,
                change_id,
                given_in: None,
            },
        };
        let detail = serde_json::to_string(&event).context("encode the second opinion")?;
        self.note(KIND, &detail)?;
        self.progress.end(&event.review.headline());
        verified.findings.evidence.extend(event.review.evidence());
        verified.findings.doubts.extend(event.review.doubt());
        Ok(verified)
    }

    /// A carried patch keeps the review that it had, word for word, so an approval that was given
    /// in spite of it still holds. One whose heal died before it had any gets its first.
    fn earlier_review(&self, change_id: &str) -> Result<Option<ReviewEvent>> {
        if !matches!(self.request.remedy, Remedy::Carried(_)) {
            return Ok(None);
        }
        let earlier = self.state.ledger.events_of_same_check(self.id, KIND)?;
        Ok(earlier.into_iter().find_map(|(heal, detail)| {
            let mut event: ReviewEvent = serde_json::from_str(&detail).ok()?;
            event.given_in.get_or_insert(heal);
            (event.change_id == change_id).then_some(event)
        }))
    }

    async fn ask(&self, reviewer: &Reviewer, red: &Red<'_>, patch: &[u8]) -> Result<Review> {
        let failure = Failure {
            check: &self.input.incident.check.script(),
            run: &red.run,
            report: self.request.report.as_ref().map(|report| &report.document),
        };
        let fence = Fence {
            nonce: random_nonce()?,
            secrets: &self.request.secrets(),
        };
        let root = self.state.store.root();
        let review = reviewer.review(root, self.id, &failure, patch, &fence);
        Ok(review.await)
    }
}
