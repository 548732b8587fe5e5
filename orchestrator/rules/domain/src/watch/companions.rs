//! One offer for a red commit. A heal takes along the other checks that CI failed there.

use super::{Host, Incident, IncidentState, Offer, OfferState, RepoState, Rules};
use crate::Outcome;

/// Each costs several runs. Any more get a heal of their own.
const MAX_COMPANIONS: usize = 8;

impl RepoState {
    /// The offer that waits for approval on the commit of `incident`, for other checks. A job that
    /// fails late is mended on top of that, and the new offer takes its place.
    pub(super) fn offer_to_extend(&self, incident: &Incident) -> Option<&Offer> {
        let is_open_to_change = |offer: &&Offer| {
            offer.state == OfferState::Awaiting && offer.details.unverified.is_none()
        };
        self.offers_beside(incident).find(is_open_to_change)
    }

    /// The ids of those that the heal of `incident` is to mend too.
    pub(super) fn companions_for(
        &self,
        incident: &Incident,
        rules: &Rules,
        host: &Host,
    ) -> Vec<String> {
        let extended = self.offer_to_extend(incident).into_iter();
        let mended = extended.flat_map(|offer| self.covered_by(offer));
        let waiting = self.incidents.iter().filter(|other| {
            other.state == IncidentState::Waiting
                && are_companions(incident, other)
                && self.objection(other, rules, host).is_none()
        });
        // Another patch must mend all that the last one did.
        let earlier = (self.companions_of(incident))
            .filter(|it| incident.retry.is_some() && matches!(it.state, IncidentState::Done(_)));
        let ids = mended
            .chain(earlier)
            .chain(waiting.take(MAX_COMPANIONS))
            .map(|it| it.id.clone());
        ids.collect()
    }

    /// The incidents that `offer` was verified against, its own first.
    pub(super) fn covered_by(&self, offer: &Offer) -> impl Iterator<Item = &Incident> {
        let own = self.incident(&offer.incident);
        let companions = own.into_iter().flat_map(|it| self.companions_of(it));
        own.into_iter().chain(companions)
    }

    pub fn companions_of<'a>(
        &'a self,
        incident: &'a Incident,
    ) -> impl Iterator<Item = &'a Incident> {
        (incident.companions.iter()).filter_map(|id| self.incident(id))
    }

    /// The live offers for other checks on the commit of `incident`.
    pub(super) fn offers_beside(&self, incident: &Incident) -> impl Iterator<Item = &Offer> {
        self.offers.iter().filter(move |offer| {
            let own = self.incident(&offer.incident);
            offer.state.is_live() && own.is_some_and(|own| are_companions(own, incident))
        })
    }

    /// Ends those companions of the running incident that its heal ran with its verified patch.
    /// `passes` says whether one did pass, or nothing if it was not run. Call it before `conclude`.
    pub fn settle_companions(
        &mut self,
        outcome: Outcome,
        passes: impl Fn(&Incident) -> Option<bool>,
    ) {
        let Some(running) = self
            .running()
            .filter(|it| self.is_extension_current(it))
            .cloned()
        else {
            return;
        };
        let heal = running.heal().unwrap_or_default();
        let mut mended = Vec::new();
        for place in 0..self.incidents.len() {
            let other = &self.incidents[place];
            let Some(is_green) = passes(other).filter(|_| running.companions.contains(&other.id))
            else {
                continue;
            };
            mended.extend(is_green.then(|| other.id.clone()));
            if other.state == IncidentState::Waiting {
                let (outcome, verb) = match is_green {
                    true => (outcome, "mended it too"),
                    false => (Outcome::Unverified, "could not mend it"),
                };
                self.pass_over(
                    place,
                    IncidentState::Done(outcome),
                    format!("heal {heal} {verb}"),
                );
            }
        }
        for incident in self.incidents.iter_mut().filter(|it| it.id == running.id) {
            incident.companions.clone_from(&mended);
        }
    }

    /// False if a person decided on the offer that its heal extends, while that heal ran.
    pub(super) fn is_extension_current(&self, incident: &Incident) -> bool {
        let extended = incident.extends.as_ref().map(|id| self.offer(id));
        extended.is_none_or(|offer| offer.is_some_and(|it| it.state == OfferState::Awaiting))
    }

    /// Withdraws the offer that the heal of the incident `id` extends, if there is one. Returns
    /// false, and leaves that offer, if the new patch does not do all that the old one did.
    pub(super) fn replace_extended_offer(&mut self, id: &str, heal: &str) -> bool {
        let incident = self.incident(id);
        let old = incident.and_then(|it| self.offer(it.extends.as_ref()?));
        let Some((incident, old)) = incident.zip(old) else {
            return true;
        };
        let is_whole = self
            .covered_by(old)
            .all(|it| incident.companions.contains(&it.id));
        let old = old.id.clone();
        if is_whole {
            let why = format!("the patch of heal {heal} is for more of the commit's jobs");
            drop(self.advance(&old, OfferState::Superseded, &why));
        } else {
            let detail =
                format!("its patch is not offered, since it mends less than that of {old}");
            self.record("skip", Some(heal), detail);
        }
        is_whole
    }
}

/// What a sender defined is never mixed with what the operator or CI did.
fn are_companions(one: &Incident, other: &Incident) -> bool {
    one.id != other.id
        && (&one.head.branch, &one.head.commit) == (&other.head.branch, &other.head.commit)
        && [one, other]
            .iter()
            .all(|it| !it.is_sender_defined() && !it.is_revision())
}
