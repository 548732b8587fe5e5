//! What others say of a verified patch. It can only add to the doubts.

use super::{Heal, Red, Remedy, Step, Verified};
use crate::review::{Failure, Opinion, Reviewer};
use healhost_base::{Context, Result, random_nonce};
use healhost_domain::State;
use healhost_domain::fixer_input::Fence;
use healhost_domain::pull_request::change_id;
use serde::{Deserialize, Serialize};

const KIND: &str = "opinion";

/// The detail of an event.
#[derive(Serialize, Deserialize)]
struct Noted {
    #[serde(flatten)]
    opinion: Opinion,
    change_id: String,
    /// The heal that asked for it, if this one did not.
    #[serde(skip_serializing_if = "Option::is_none")]
    given_in: Option<String>,
}

impl Heal<'_> {
    pub(super) async fn take_counsel(&self, red: &Red, mut verified: Verified) -> Step<Verified> {
        let risks = verified.origin.claim.iter().flat_map(|claim| &claim.risks);
        let risks = risks.map(|risk| format!("the fixer states the risk \"{risk}\""));
        verified.findings.evidence.extend(risks);
        let Some(reviewer) = &self.request.reviewer else {
            return Ok(verified);
        };
        (self.progress).begin(State::Verify.name(), "getting a second opinion");
        let patch = &verified.candidate().patch;
        let change_id = change_id(patch);
        let noted = match self.opinion_carried(&change_id)? {
            Some(noted) => noted,
            None => Noted {
                opinion: self.ask(reviewer, red, patch).await?,
                change_id,
                given_in: None,
            },
        };
        let detail = serde_json::to_string(&noted).context("encode the second opinion")?;
        self.state.ledger.note(&self.id, KIND, &detail)?;
        self.progress.end(&noted.opinion.headline());
        verified.findings.evidence.extend(noted.opinion.evidence());
        verified.findings.doubts.extend(noted.opinion.doubt());
        Ok(verified)
    }

    /// A carried patch keeps the opinion that it had, word for word, so an approval that was given
    /// in spite of it still holds. One whose heal died before it had any gets its first.
    fn opinion_carried(&self, change_id: &str) -> Result<Option<Noted>> {
        if !matches!(self.request.remedy, Remedy::Carried(_)) {
            return Ok(None);
        }
        let earlier = self.state.ledger.events_of_same_check(&self.id, KIND)?;
        Ok(earlier.into_iter().find_map(|(heal, detail)| {
            let mut noted: Noted = serde_json::from_str(&detail).ok()?;
            noted.given_in.get_or_insert(heal);
            (noted.change_id == change_id).then_some(noted)
        }))
    }

    async fn ask(&self, reviewer: &Reviewer, red: &Red, patch: &[u8]) -> Result<Opinion> {
        let failure = Failure {
            check: &self.input.incident.check.script(),
            run: &red.run,
            report: self.request.report.as_ref().map(|report| &report.document),
        };
        let fence = Fence {
            nonce: random_nonce()?,
            secrets: &self.request.secrets(),
        };
        let heal = (self.state.store.root(), &*self.id);
        Ok(reviewer.review(heal, &failure, patch, &fence).await)
    }
}
