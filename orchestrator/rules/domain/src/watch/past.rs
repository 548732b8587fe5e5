//! Past offers: those that were settled long ago. A change does not load them, so that its cost does
//! not grow with every heal.

use super::{Ending, IncidentState, MEMORY_SECS, Offer, RepoState, Survey};
use crate::Outcome;
use std::collections::BTreeSet;

/// The past offers that a change needs to see.
#[derive(Debug, Clone, Default)]
pub struct Recall {
    /// By id. Each must exist.
    pub offers: Vec<String>,
    /// Every offer of this change.
    pub change_id: Option<String>,
}

impl Survey {
    /// What [`RepoState::absorb`] needs, since a pull request can be reopened at any time.
    pub fn recall(&self) -> Recall {
        Recall {
            offers: self.own.iter().map(|pull| pull.offer.clone()).collect(),
            change_id: None,
        }
    }
}

impl Offer {
    /// What [`RepoState::decide`] needs, to say why a past offer cannot be decided again.
    pub fn recall(&self) -> Recall {
        Recall {
            offers: vec![self.id.clone()],
            change_id: None,
        }
    }
}

impl Ending {
    /// What [`RepoState::conclude`] needs, since a change that was refused is never offered again.
    pub fn recall(&self) -> Recall {
        Recall {
            offers: Vec::new(),
            change_id: self.proposal.as_ref().map(|it| it.change_id.clone()),
        }
    }
}

impl RepoState {
    /// The heals whose records or files may yet be read.
    pub fn heals_in_use(&self) -> BTreeSet<&str> {
        let live = self.offers.iter().filter(|offer| offer.state.is_live());
        let offered = live.flat_map(|offer| [&*offer.id, &*offer.details.heal]);
        let open = (self.incidents.iter()).filter(|incident| match incident.state {
            IncidentState::Waiting | IncidentState::Running | IncidentState::Lapsed => true,
            IncidentState::Done(outcome) => outcome == Outcome::Error && !incident.is_resolved,
        });
        let started = open
            .flat_map(|incident| &incident.starts)
            .map(|start| &*start.heal);
        offered.chain(started).collect()
    }

    /// It has long been settled, and so has the pull request that it is part of.
    pub fn is_past(&self, offer: &Offer) -> bool {
        let is_old = |one: &Offer| !one.state.is_live() && one.changed_at < self.now - MEMORY_SECS;
        let first = offer.follows.as_ref().and_then(|id| self.offer(id));
        is_old(offer) && first.is_none_or(is_old)
    }

    /// Drops the texts from which a past offer's pull request was written. Its heal still has them.
    pub fn shorten_past(&mut self) {
        let is_past: Vec<_> = self.offers.iter().map(|one| self.is_past(one)).collect();
        for (offer, _) in (self.offers.iter_mut().zip(is_past)).filter(|(_, is_past)| *is_past) {
            offer.details.failure.clear();
            offer.details.summary.clear();
            offer.details.evidence.clear();
            offer.details.doubts.clear();
            if let Some((_, object)) = &mut offer.commit {
                object.clear();
            }
            // If its pull request is reopened, there is nothing to write that again from.
            offer.is_taken_over = true;
        }
    }
}
