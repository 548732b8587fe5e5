//! A patch on its way to a pull request, and what became of it.
//!
//! ```text
//! awaiting ⇄ approved ─▶ pushed ─▶ open ─▶ merged ─▶ reverted
//!    │         │ ▲         │ └─▶ added   └─▶ closed
//!    │         │ └ failed ◀┘     (to an open one)
//!    └─────────┴─▶ declined, superseded, conflict
//! ```

use super::{Decision, Event, Fate, Incident, OwnPull, Person, RepoState};
use crate::pull_request::PullRequestDetails;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Offer {
    /// That of the heal that made the patch.
    pub id: String,
    #[serde(rename = "case")]
    pub incident: String,
    /// The offer whose pull request this one adds to.
    pub follows: Option<String>,
    pub state: OfferState,
    pub reason: String,
    pub changed_at: i64,
    /// Equal for two patches that make the same change.
    pub change_id: String,
    /// The patch that an approval is of. Files are relative to the state directory.
    pub patch: String,
    pub patch_sha256: String,
    /// That patch as it was last measured, on the base in `details`.
    pub measured_patch: String,
    #[serde(rename = "story")]
    pub details: PullRequestDetails,
    pub decided_by: Option<String>,
    /// Those who have approved it. With one of two, it is still `Awaiting`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub approvers: Vec<Person>,
    /// The draft's commit, if this patch takes the place of what the draft has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaces: Option<String>,
    pub head_repo: String,
    pub head_branch: String,
    /// The commit's id and its object, which are stored before it is pushed.
    pub commit: Option<(String, String)>,
    /// The pull request's number and address.
    pub pull: Option<(u64, String)>,
    pub merge_commit: Option<String>,
    /// Someone else has pushed to the branch.
    pub is_taken_over: bool,
    /// Tries at publishing that failed in a row.
    pub faults: u32,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OfferState {
    #[default]
    Awaiting,
    Approved,
    Pushed,
    Open,
    Added,
    Merged,
    Closed,
    Reverted,
    Declined,
    Superseded,
    Conflict,
    /// The forge refused it. Another approval tries again.
    Failed,
}

/// What an event says of an offer. The ledger stores it as JSON, and signs it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct OfferChange {
    /// The state that it enters.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<OfferState>,
    /// Set if a person approved or declined it. The first of two approvals changes no state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decision: Option<Decision>,
    /// It is superseded because CI has passed on its branch.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ci_passed: bool,
    /// The heal that measured its patch on a newer base.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub measured_by: Option<String>,
    /// The commit that is about to be pushed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
}

impl OfferChange {
    pub(super) fn to(state: OfferState) -> Self {
        Self {
            state: Some(state),
            ..Self::default()
        }
    }
}

impl OfferState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Awaiting => "awaiting",
            Self::Approved => "approved",
            Self::Pushed => "pushed",
            Self::Open => "open",
            Self::Added => "added",
            Self::Merged => "merged",
            Self::Closed => "closed",
            Self::Reverted => "reverted",
            Self::Declined => "declined",
            Self::Superseded => "superseded",
            Self::Conflict => "conflict",
            Self::Failed => "failed",
        }
    }

    pub fn may_become(self, next: Self) -> bool {
        use OfferState::*;
        matches!(
            (self, next),
            (Awaiting | Failed, Approved | Declined | Superseded)
                | (
                    Approved,
                    Awaiting | Pushed | Declined | Superseded | Conflict | Failed
                )
                | (Pushed, Open | Added | Failed)
                | (Open, Merged | Closed)
                | (Closed, Open)
                | (Merged, Reverted)
        )
    }

    pub fn is_live(self) -> bool {
        use OfferState::*;
        matches!(self, Awaiting | Approved | Pushed | Open | Failed)
    }

    /// A person has said no to this change.
    pub fn is_refusal(self) -> bool {
        matches!(self, Self::Declined | Self::Closed | Self::Reverted)
    }
}

impl Offer {
    pub fn commit_id(&self) -> Option<&str> {
        self.commit.as_ref().map(|(id, _)| &**id)
    }

    /// The parent of its commit.
    pub fn parent(&self) -> &str {
        self.replaces.as_ref().unwrap_or(&self.details.base)
    }

    pub fn opened(&self, number: u64) -> bool {
        self.pull.as_ref().is_some_and(|(own, _)| *own == number)
    }

    /// That of its pull request, or 0.
    pub fn number(&self) -> u64 {
        self.pull.as_ref().map_or(0, |(number, _)| *number)
    }

    pub(super) fn is_on_its_way(&self) -> bool {
        use OfferState::{Approved, Open, Pushed};
        matches!(self.state, Approved | Pushed | Open)
    }

    /// Whether its commit is pushed, or may be at any moment, and its end is not known.
    pub(super) fn is_on_the_forge(&self) -> bool {
        self.commit.is_some() && self.state.is_live() && self.state != OfferState::Failed
    }
}

impl RepoState {
    pub fn offer(&self, id: &str) -> Option<&Offer> {
        self.offers.iter().find(|offer| offer.id == id)
    }

    pub fn offer_mut(&mut self, id: &str) -> Result<&mut Offer, String> {
        let offer = self.offers.iter_mut().find(|offer| offer.id == id);
        offer.ok_or_else(|| format!("heal {id} has no patch on offer"))
    }

    pub fn incident_of(&self, offer: &str) -> Option<&Incident> {
        self.incident(&self.offer(offer)?.incident)
    }

    /// The offers that may be published, and have not been.
    pub fn unpublished(&self) -> impl Iterator<Item = &Offer> {
        let is_due =
            |offer: &&Offer| matches!(offer.state, OfferState::Approved | OfferState::Pushed);
        self.offers.iter().filter(is_due)
    }

    /// The offers whose commits make up the pull request of `first`, oldest first.
    pub fn commits_of<'a>(&'a self, first: &'a str) -> impl Iterator<Item = &'a Offer> {
        self.offers.iter().filter(move |offer| {
            let is_added = matches!(offer.state, OfferState::Pushed | OfferState::Added);
            offer.id == first || (is_added && offer.follows.as_deref() == Some(first))
        })
    }

    pub fn advance(&mut self, id: &str, next: OfferState, reason: &str) -> Result<(), String> {
        self.advance_with(id, next, reason, OfferChange::default())
    }

    /// `cause` has what the event records beside the new state.
    pub(super) fn advance_with(
        &mut self,
        id: &str,
        next: OfferState,
        reason: &str,
        cause: OfferChange,
    ) -> Result<(), String> {
        let now = self.now;
        let offer = self.offer_mut(id)?;
        if !offer.state.may_become(next) {
            let state = offer.state.name();
            let next = next.name();
            return Err(format!(
                "the patch of heal {id} is {state}, and cannot become {next}"
            ));
        }
        (offer.state, offer.reason) = (next, reason.to_owned());
        (offer.changed_at, offer.faults) = (now, 0);
        let incident = offer.incident.clone();
        let change = OfferChange {
            state: Some(next),
            ..cause
        };
        self.record_offer(id, change, format!("{}: {reason}", next.name()));
        match next {
            OfferState::Failed => self.notify("publishing-failed", Some(id), reason),
            // CI never reports such an incident as green, so the merge resolves it.
            OfferState::Merged => {
                let mended = self.incident(&incident).filter(|incident| {
                    incident.needs_a_test()
                        || incident.failure.reported.iter().any(|it| it.is_unpolled)
                });
                let key = mended.map(|incident| incident.key.clone());
                let same =
                    (self.incidents.iter_mut()).filter(|other| Some(&other.key) == key.as_ref());
                same.for_each(|other| other.is_resolved = true);
            }
            // The failure is still there, on a head that has had no attempt.
            OfferState::Conflict => {
                (self
                    .incidents
                    .iter_mut()
                    .filter(|other| other.id == incident))
                .for_each(Incident::forgive);
            }
            _ => {}
        }
        Ok(())
    }

    /// Stores the commit that is about to be pushed. From here on, nothing withdraws the offer.
    pub fn commit_to(&mut self, id: &str, commit: (String, String)) -> Result<(), String> {
        let offer = self.offer_mut(id)?;
        if offer.state != OfferState::Approved {
            return Err(format!("the patch of heal {id} is {}", offer.state.name()));
        }
        let detail = format!(
            "pushing {} to {} in {}",
            commit.0, offer.head_branch, offer.head_repo
        );
        let change = OfferChange {
            commit: Some(commit.0.clone()),
            ..OfferChange::default()
        };
        offer.commit = Some(commit);
        self.record_offer(id, change, detail);
        Ok(())
    }

    /// The offer whose push `event` announces. The ledger stores such an event only after a signed
    /// approval of that offer.
    pub fn offer_pushed_by(&self, event: &Event) -> Option<&Offer> {
        event.change.as_ref()?.commit.as_ref()?;
        self.offer(event.heal.as_ref()?)
    }

    /// Records that `heal` measured the offer's patch on a newer base, whatever it found, so that
    /// it is not counted as a heal of its own.
    pub fn note_measured(&mut self, id: &str, heal: &str) {
        let change = OfferChange {
            measured_by: Some(heal.to_owned()),
            ..OfferChange::default()
        };
        self.record_offer(
            id,
            change,
            format!("heal {heal} measured it on a newer base"),
        );
    }

    /// Takes the details of the same patch on a newer base. Doubts that nobody has seen hold it back.
    pub fn carry(
        &mut self,
        id: &str,
        mut details: PullRequestDetails,
        file: String,
    ) -> Result<(), String> {
        let offer = self.offer_mut(id)?;
        let old = &offer.details;
        // A doubt may name a line, which moves with the base.
        let gist = |doubt: &String| doubt.replace(|c: char| c.is_ascii_digit(), "");
        let is_new = |doubt| old.doubts.iter().all(|seen| gist(seen) != gist(doubt));
        let has_new_doubts =
            details.doubts.len() > old.doubts.len() || details.doubts.iter().any(is_new);
        details.carried_from = old.carried_from.clone().or(Some(old.base.clone()));
        details.approved_by = old.approved_by.clone();
        let detail = format!("heal {} carried it to {}", details.heal, details.base);
        (offer.details, offer.measured_patch, offer.commit) = (details, file, None);
        self.record("offer", Some(id), detail);
        if has_new_doubts {
            self.withhold(id, "the new base brings new doubts")?;
        }
        Ok(())
    }

    /// Takes back the approval of an offer whose commit is not on the forge.
    pub fn withhold(&mut self, id: &str, why: &str) -> Result<(), String> {
        self.advance(id, OfferState::Awaiting, why)?;
        let offer = self.offer_mut(id)?;
        (offer.commit, offer.decided_by, offer.details.approved_by) = (None, None, None);
        offer.approvers.clear();
        self.await_approval(id);
        Ok(())
    }

    /// Records why an offer was not published. After `max_faults` such faults in a row, it has failed.
    pub fn stall(&mut self, id: &str, why: &str, max_faults: Option<u32>) -> Result<(), String> {
        let offer = self.offer_mut(id)?;
        // It may have been declined or superseded meanwhile.
        if !matches!(offer.state, OfferState::Approved | OfferState::Pushed) {
            return Ok(());
        }
        offer.faults += u32::from(max_faults.is_some());
        if max_faults.is_some_and(|max_faults| offer.faults >= max_faults) {
            return self.advance(id, OfferState::Failed, why);
        } else if offer.reason != why {
            offer.reason = why.to_owned();
            self.record("skip", Some(id), format!("publishing waits: {why}"));
        }
        Ok(())
    }

    pub(super) fn await_approval(&mut self, id: &str) {
        let warning = self.incident_of(id).and_then(|it| it.head.warning());
        let Ok(offer) = self.offer_mut(id) else {
            return;
        };
        let kind = match offer.details.unverified {
            Some(_) => "an UNVERIFIED",
            None if offer.details.is_self_measured => "with the fixer's own test, a verified",
            None => "a verified",
        };
        offer.reason = format!(
            "{kind} patch for {} needs `healhost approve {id}`",
            offer.details.check
        );
        offer.reason.extend(warning.map(|it| format!("; {it}")));
        let reason = offer.reason.clone();
        let change = OfferChange::to(OfferState::Awaiting);
        self.record_offer(id, change, format!("awaiting: {reason}"));
        self.notify("approval-needed", Some(id), &reason);
    }

    /// Withdraws what is not yet pushed and no longer needed, or no longer ours to push.
    pub(super) fn supersede_resolved(&mut self) {
        let why = |offer: &Offer| {
            let first = offer.follows.as_ref().and_then(|id| self.offer(id));
            if !offer.state.may_become(OfferState::Superseded) || offer.is_on_the_forge() {
                None
            } else if first
                .is_some_and(|first| first.state != OfferState::Open || first.is_taken_over)
            {
                let why = "its pull request has ended, or someone else has pushed to it";
                Some((why, OfferChange::default()))
            } else {
                let is_resolved = self.incident(&offer.incident).is_some()
                    && self.covered_by(offer).all(|incident| incident.is_resolved);
                let cause = OfferChange {
                    ci_passed: true,
                    ..OfferChange::default()
                };
                is_resolved.then_some(("CI has since passed on the branch", cause))
            }
        };
        let offers = self.offers.iter();
        let stale: Vec<_> =
            (offers.filter_map(|offer| Some((offer.id.clone(), why(offer)?)))).collect();
        for (id, (why, cause)) in stale {
            drop(self.advance_with(&id, OfferState::Superseded, why, cause));
        }
    }

    pub(super) fn follow(&mut self, pull: &OwnPull) {
        let id = &*pull.offer;
        let is_ours = self
            .offers
            .iter()
            .any(|offer| offer.commit_id() == Some(&pull.head));
        let Ok(offer) = self.offer_mut(id) else {
            return;
        };
        if let Fate::Merged(commit) = &pull.fate {
            offer.merge_commit.clone_from(commit);
        }
        if !is_ours && !std::mem::replace(&mut offer.is_taken_over, true) {
            let detail = format!(
                "someone else pushed {}, so healhost adds no more",
                pull.head
            );
            self.record("offer", Some(id), detail);
        }
        // A move that is not allowed is one that has been made already.
        drop(match pull.fate {
            Fate::Open => self.reopen(id),
            Fate::Closed => self.advance(id, OfferState::Closed, "its pull request was closed"),
            Fate::Merged(_) => self.advance(id, OfferState::Merged, "its pull request was merged"),
        });
        self.supersede_resolved();
    }

    fn reopen(&mut self, id: &str) -> Result<(), String> {
        match self.offer_mut(id)?.state {
            OfferState::Closed => {
                self.advance(id, OfferState::Open, "its pull request was reopened")
            }
            _ => Ok(()),
        }
    }
}
