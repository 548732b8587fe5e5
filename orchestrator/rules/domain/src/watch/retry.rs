//! A person asks for another heal of a failure, perhaps with a hint.
//!
//! A retry skips the cooldown, and no other limit.

use super::{Head, Incident, IncidentState, Offer, OfferState, Person, RepoState, Rules};
use healhost_base::sha256;
use healhost_base::text::plain;
use healhost_secrets::scrub;
use serde::{Deserialize, Serialize};

pub const MAX_HINT_CHARS: usize = 4000;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retry {
    /// Untrusted text for the fixers.
    pub hint: Option<String>,
    /// The offer whose patch the person saw, and wants another in place of.
    pub instead_of: Option<String>,
    /// How many starts the incident had when it was asked for.
    after: usize,
}

impl Retry {
    /// Whether only a fixer that reads what it is told can do as the person asks.
    pub fn needs_a_reader(&self) -> bool {
        self.hint.is_some() || self.instead_of.is_some()
    }
}

impl Incident {
    /// A person has asked for a heal that has not begun.
    pub(super) fn awaits_retry(&self) -> bool {
        (self.retry.as_ref()).is_some_and(|retry| retry.after == self.starts.len())
    }

    /// The heals after its first that people have asked for: those that began after `time`, and one
    /// that waits.
    pub(super) fn retries_since(&self, time: i64) -> usize {
        if self.retry.is_none() || self.starts.is_empty() {
            return 0;
        }
        let later = self.starts.iter().skip(1);
        let begun = later.filter(|it| it.is_attempt && it.at > time);
        begun.count() + usize::from(self.awaits_retry())
    }

    /// It is no failure on its head, but a request for another patch on healhost's own draft.
    pub fn is_revision(&self) -> bool {
        self.revision_base.is_some()
    }

    pub(super) fn take_over(&mut self, retry: Retry) {
        let after = self.starts.len();
        self.retry = Some(Retry { after, ..retry });
        // CI's log blames the environment, and a person now says that it is worth a try.
        if self.failure.environment.take().is_some() {
            self.failure.log.clear();
        }
    }
}

impl RepoState {
    /// Has the failure of the incident `id` healed again. A patch that waits for it is withdrawn.
    /// If its patch is a draft already, the new one is offered as a further commit there.
    /// `per_day` is as for [`RepoState::escalate`].
    pub fn retry(
        &mut self,
        id: &str,
        who: &Person,
        hint: Option<&str>,
        rules: &Rules,
        per_day: u32,
    ) -> Result<(), String> {
        let hint = hint.map(checked_hint).transpose()?.flatten();
        let asked = self.incident(id);
        let asked = asked.ok_or_else(|| format!("there is no incident {id}"))?;
        let offer = self.offers.iter().rfind(|offer| {
            (offer.state.is_live() || offer.state == OfferState::Added)
                && self.covered_by(offer).any(|it| it.id == id)
        });
        let mut incident = match offer {
            Some(offer) if matches!(offer.state, OfferState::Open | OfferState::Added) => {
                self.revision_of(offer.follows.as_ref().unwrap_or(&offer.id))?
            }
            Some(offer) => {
                self.require_undecided(&offer.id)?;
                self.latest_like(self.incident(&offer.incident).unwrap_or(asked))?
            }
            None => self.latest_like(asked)?,
        };
        if self.attempts_made(&incident) >= rules.attempts as usize {
            return Err(super::admission::out_of_attempts(rules));
        }
        // An incident's first heal was counted when it was opened.
        if (incident.is_revision() || !incident.starts.is_empty())
            && let Some(why) = self.over_daily_limit(&incident.failure, per_day)
        {
            return Err(why);
        }
        let instead_of = self.patch_seen(asked, &incident);
        if let Some(waiting) = offer.filter(|it| it.is_undecided()).map(|it| it.id.clone()) {
            let why = format!("{who} asked for another patch");
            self.advance(&waiting, OfferState::Superseded, &why)?;
        }

        let words = hint.as_ref().map(|hint| format!(", with the hint: {hint}"));
        let words = words.unwrap_or_default();
        let detail = format!("{} is retried for {who}{words}", incident.describe());
        incident.take_over(Retry {
            hint,
            instead_of,
            after: 0,
        });
        (incident.state, incident.reason) = (IncidentState::Waiting, String::new());
        incident.resume = None;
        self.record("incident", None, detail);
        match self.incidents.iter_mut().find(|it| it.id == incident.id) {
            Some(earlier) => *earlier = incident,
            None => self.incidents.push(incident),
        }
        Ok(())
    }

    /// The incident whose latest heal this is.
    pub fn incident_of_heal(&self, heal: &str) -> Option<&Incident> {
        self.incidents.iter().find(|it| it.heal() == Some(heal))
    }

    /// The head that the heal of `incident` starts from. A revision starts where the draft did.
    pub fn head_to_heal(&self, incident: &Incident) -> Head {
        let follows = incident.head.follows.as_ref();
        let first = follows.and_then(|id| self.incident_of(id));
        match first.zip(incident.revision_base.as_ref()) {
            Some((first, base)) => Head {
                commit: base.clone(),
                ..first.head.clone()
            },
            None => incident.head.clone(),
        }
    }

    /// Removes a retry that has not begun from an incident that another is about to succeed.
    pub(super) fn take_unstarted_retry(
        &mut self,
        is_it: impl Fn(&Incident) -> bool,
    ) -> Option<Retry> {
        let mut incidents = self.incidents.iter_mut();
        let found = incidents.rfind(|it| it.awaits_retry() && !it.is_revision() && is_it(it));
        found?.retry.take()
    }

    /// The offer whose patch someone does not want, who asks about `asked` and gets `retried`.
    fn patch_seen(&self, asked: &Incident, retried: &Incident) -> Option<String> {
        let draft = retried
            .head
            .follows
            .as_ref()
            .filter(|_| retried.is_revision());
        let on_draft = draft.and_then(|first| {
            let commits = self.commits_of(first);
            commits
                .filter(|it| it.id == *first || it.replaces.is_some())
                .last()
        });
        let own = self
            .offer_of(asked)
            .filter(|it| it.state != OfferState::Open || on_draft.is_none());
        let earlier = || asked.retry.as_ref()?.instead_of.clone();
        own.or(on_draft).map(|it| it.id.clone()).or_else(earlier)
    }

    /// A copy of the newest incident of the same failure on the same branch, which may have moved.
    fn latest_like(&self, asked: &Incident) -> Result<Incident, String> {
        let is_like = |it: &&Incident| {
            let kind =
                |it: &Incident| (it.is_revision(), it.needs_a_test().then(|| it.key.clone()));
            (&it.head.branch, &it.failure.check) == (&asked.head.branch, &asked.failure.check)
                && kind(it) == kind(asked)
        };
        let latest = self.incidents.iter().rfind(is_like).unwrap_or(asked);
        if latest.is_resolved {
            Err("CI has since passed on the branch".to_owned())
        } else if latest.state == IncidentState::Lapsed || !self.is_ours(&latest.head) {
            Err("that commit is no longer the red head of a branch that may be healed".to_owned())
        } else if latest.key != asked.key {
            Err("the branch has moved, and now fails in another way".to_owned())
        } else if latest.state == IncidentState::Running || latest.awaits_retry() {
            Err("a heal of this failure is already on its way".to_owned())
        } else if latest.id != asked.id && self.has_live_offer(latest) {
            Err("a later heal has a patch for this failure".to_owned())
        } else {
            Ok(latest.clone())
        }
    }

    fn has_live_offer(&self, incident: &Incident) -> bool {
        (self.offers.iter()).any(|offer| offer.incident == incident.id && offer.state.is_live())
    }

    /// A new incident on the head of the draft that the offer `first` opened.
    fn revision_of(&self, first: &str) -> Result<Incident, String> {
        let opened = self.offer(first).zip(self.incident_of(first));
        let is_ours =
            |(offer, _): &(&Offer, _)| offer.state == OfferState::Open && !offer.is_taken_over;
        let (offer, mended) = opened
            .filter(is_ours)
            .ok_or("its pull request has ended, or someone else has pushed to it")?;
        let mut on_draft =
            (self.incidents.iter()).filter(|it| it.head.follows.as_deref() == Some(first));
        if on_draft.clone().any(Incident::is_open) {
            return Err("a heal for this pull request is already on its way".to_owned());
        } else if on_draft.any(|it| self.has_live_offer(it)) {
            return Err("another patch for this pull request is waiting".to_owned());
        }
        let last = self.commits_of(first).last().and_then(Offer::commit_id);
        let unique = format!("{first}\0{}\0{}", self.now, self.incidents.len());
        let mut failure = mended.failure.clone();
        // CI did not fail again, so this must not be rerun or counted as a test's failure.
        (failure.job_ids, failure.tests) = (Vec::new(), Vec::new());
        Ok(Incident {
            id: sha256(unique.as_bytes())[..12].to_owned(),
            head: Head {
                branch: offer.head_branch.clone(),
                commit: last.unwrap_or_default().to_owned(),
                pull: Some((offer.number(), offer.details.base_branch.clone())),
                follows: Some(first.to_owned()),
                ..mended.head.clone()
            },
            failure,
            key: mended.key.clone(),
            seen_at: self.now,
            companions: mended.companions.clone(),
            revision_base: Some(offer.details.base.clone()),
            ..Incident::default()
        })
    }
}

/// The ledger keeps a hint and a guest reads it, so a secret that was pasted into it is removed.
fn checked_hint(hint: &str) -> Result<Option<String>, String> {
    // A browser counts a line's end as one character, and sends two.
    let hint = plain(hint);
    if hint.trim().chars().count() > MAX_HINT_CHARS {
        return Err(format!("a hint can have {MAX_HINT_CHARS} characters"));
    }
    let hint = scrub(hint.trim(), &[]);
    Ok(Some(hint).filter(|hint| !hint.is_empty()))
}
