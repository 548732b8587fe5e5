//! What a docket still needs of its past, so that it does not grow with every heal.

use super::{IncidentState, MEMORY_SECS, Offer, RepoState};
use crate::Outcome;
use std::collections::BTreeSet;

/// How many offers stay listed once they are past. Refusals do not count, and never go.
const MAX_PAST: usize = 1000;

impl RepoState {
    /// The heals whose records or files may yet be read.
    pub fn heals_in_use(&self) -> BTreeSet<&str> {
        let live = self.offers.iter().filter(|offer| offer.state.is_live());
        let offered = live.flat_map(|offer| [&*offer.id, &*offer.story.heal]);
        let open = (self.cases.iter()).filter(|case| match case.state {
            IncidentState::Waiting | IncidentState::Running | IncidentState::Lapsed => true,
            IncidentState::Done(outcome) => outcome == Outcome::Error && !case.is_resolved,
        });
        let started = open.flat_map(|case| &case.starts).map(|start| &*start.heal);
        offered.chain(started).collect()
    }

    /// It has long been settled, and so has the pull request that it is part of.
    pub(super) fn is_past(&self, offer: &Offer) -> bool {
        let is_old = |one: &Offer| !one.state.is_live() && one.changed_at < self.now - MEMORY_SECS;
        let first = offer.follows.as_ref().and_then(|id| self.offer(id));
        is_old(offer) && first.is_none_or(is_old)
    }

    /// Drops the texts from which a pull request is written. The heal's own record has them.
    pub(super) fn shorten_past(&mut self) {
        let is_past: Vec<_> = self.offers.iter().map(|one| self.is_past(one)).collect();
        let (mut kept, mut past) = (Vec::new(), 0);
        for (mut offer, is_past) in self.offers.drain(..).zip(is_past).rev() {
            if is_past {
                let story = &mut offer.story;
                (story.failure, story.summary) = Default::default();
                (story.evidence, story.doubts) = Default::default();
                offer
                    .commit
                    .iter_mut()
                    .for_each(|(_, object)| object.clear());
                // If its pull request is reopened, there is nothing to write that again from.
                offer.is_taken_over = true;
            }
            let may_go = is_past && !offer.state.is_refusal();
            past += usize::from(may_go);
            if !may_go || past <= MAX_PAST {
                kept.push(offer);
            }
        }
        self.offers.extend(kept.into_iter().rev());
    }
}
