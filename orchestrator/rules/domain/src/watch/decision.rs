//! Who may approve or decline an offer, and what is recorded of that.

use super::{Offer, OfferChange, OfferState, RepoState};
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Person {
    /// For reading. A login can change, and can then become someone else's.
    pub name: String,
    /// What a forge or an identity provider knows them by for good. An account on the host has none.
    pub id: Option<String>,
}

/// Who answered, and about which patch.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Decision {
    pub by: String,
    /// The stable ids of those people.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ids: Vec<String>,
    pub patch_sha256: String,
}

/// Whose approval a repository's patches need.
#[derive(Debug, Clone, Default)]
pub enum Quorum {
    #[default]
    One,
    /// Two accounts whose ids start with `forge`. `authors` made the red commit, and do not count.
    Two { forge: String, authors: Vec<String> },
}

impl Person {
    /// An account on the host.
    pub fn local(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            id: None,
        }
    }

    /// Whether their id starts as those of one forge's accounts do.
    pub fn is_on(&self, forge: &str) -> bool {
        self.id.as_ref().is_some_and(|id| id.starts_with(forge))
    }
}

impl fmt::Display for Person {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.id {
            Some(id) => write!(formatter, "{} ({id})", self.name),
            None => formatter.write_str(&self.name),
        }
    }
}

impl Offer {
    /// It needs someone's answer.
    pub fn is_undecided(&self) -> bool {
        matches!(self.state, OfferState::Awaiting | OfferState::Failed)
    }

    /// The approval that the audit trail must have before its commit is pushed. An offer that is
    /// published directly has none.
    pub fn approval(&self) -> Option<Decision> {
        Some(Decision {
            by: self.decided_by.clone()?,
            ..self.decision_of(&self.approvers)
        })
    }

    fn decision_of(&self, people: &[Person]) -> Decision {
        let names: Vec<_> = people.iter().map(Person::to_string).collect();
        Decision {
            by: names.join(" and "),
            ids: people.iter().filter_map(|it| it.id.clone()).collect(),
            patch_sha256: self.patch_sha256.clone(),
        }
    }
}

impl RepoState {
    /// Fails once anyone has answered, so that of two answers at the same moment only one counts.
    pub fn require_undecided(&self, id: &str) -> Result<(), String> {
        match self.offer(id) {
            Some(offer) if offer.is_undecided() => Ok(()),
            Some(offer) => {
                let state = offer.state.name();
                let by = offer.decided_by.as_ref();
                let by = by.map(|who| format!("; {who} decided on it"));
                let by = by.unwrap_or_default();
                Err(format!("the patch of heal {id} is already {state}{by}"))
            }
            None => Err(format!("heal {id} has no patch on offer")),
        }
    }

    /// Records an approval. The offer is approved once it has as many as `quorum` asks for.
    pub fn approve(
        &mut self,
        id: &str,
        who: &Person,
        note: Option<&str>,
        quorum: &Quorum,
    ) -> Result<(), String> {
        let Quorum::Two { forge, authors } = quorum else {
            return self.decide(id, OfferState::Approved, vec![who.clone()], note);
        };
        self.require_undecided(id)?;
        // One person could otherwise approve once as an account on the host, and again on the forge.
        if !who.is_on(forge) {
            return Err(
                "this repository needs two approvers, who must use their accounts on its \
                        forge, in the console or in a comment"
                    .to_owned(),
            );
        }
        let is_author = |it: &Person| it.id.as_ref().is_some_and(|id| authors.contains(id));
        if is_author(who) {
            return Err(
                "this repository needs two approvers other than the commit's author".into(),
            );
        }
        let offer = self.offer_mut(id)?;
        let mut approvers = offer.approvers.clone();
        approvers.retain(|it| it.is_on(forge) && !is_author(it));
        let is_new = approvers.iter().all(|it| it.id != who.id);
        approvers.extend(is_new.then(|| who.clone()));
        if approvers.len() >= 2 {
            return self.decide(id, OfferState::Approved, approvers, note);
        } else if !is_new {
            return Err("you have approved it already, and it needs a second approver".into());
        }
        let decision = offer.decision_of(&approvers);
        offer.approvers = approvers;
        let detail = format!("has one of two approvals: {}", describe(&decision, note));
        let change = OfferChange {
            decision: Some(decision),
            ..OfferChange::default()
        };
        self.record_offer(id, change, detail);
        Ok(())
    }

    pub fn decline(&mut self, id: &str, who: &Person, note: Option<&str>) -> Result<(), String> {
        if self.offer_mut(id)?.is_on_the_forge() {
            return Err(format!(
                "the patch of heal {id} is pushed; close its pull request instead"
            ));
        }
        self.decide(id, OfferState::Declined, vec![who.clone()], note)
    }

    /// The answer is about the patch with this digest, and no other.
    fn decide(
        &mut self,
        id: &str,
        next: OfferState,
        people: Vec<Person>,
        note: Option<&str>,
    ) -> Result<(), String> {
        let decision = self.offer_mut(id)?.decision_of(&people);
        let (by, reason) = (decision.by.clone(), describe(&decision, note));
        let cause = OfferChange {
            decision: Some(decision),
            ..OfferChange::default()
        };
        self.advance_with(id, next, &reason, cause)?;
        let offer = self.offer_mut(id)?;
        let is_approved = next == OfferState::Approved;
        offer.approvers = if is_approved { people } else { Vec::new() };
        offer.details.approved_by = is_approved.then(|| by.clone());
        offer.decided_by = Some(by);
        Ok(())
    }
}

fn describe(decision: &Decision, note: Option<&str>) -> String {
    let note = note.map(|note| format!(": {note}")).unwrap_or_default();
    format!(
        "by {}, for the patch with SHA-256 {}{note}",
        decision.by, decision.patch_sha256
    )
}
