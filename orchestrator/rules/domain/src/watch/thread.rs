//! healhost's conversation on one pull request: its one comment, and the commands that it has read.

use super::{Head, Incident, IncidentState, Offer, OfferState, RepoState, Survey};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// GitLab moves a pull request's time of change at most once a minute, and the others count whole
/// seconds. So comments are read for this long after that time has moved.
const SETTLE_SECS: i64 = 120;
/// After a refusal, as when the key may not comment.
const BACK_OFF_SECS: i64 = 900;
const MAX_REPLIES: usize = 3;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Thread {
    pub head: Head,
    /// The red jobs on that head that cannot run here.
    pub unmapped: Vec<String>,
    /// The pull request is no longer watched, as when it has become a draft.
    is_skipped: bool,
    /// The forge's id of healhost's comment, and the digest of the text that it was last given.
    pub comment: Option<u64>,
    pub comment_sha256: String,
    /// The patches that this text shows, each by the heal whose evidence it gives.
    pub shown: Vec<String>,
    /// The offer that was last put forward as suggested changes, and whether the forge took them.
    pub suggested: Option<(String, bool)>,
    /// What became of the latest commands, oldest first: each one's author, and the answer.
    pub replies: Vec<(String, String)>,
    /// The newest comment that has been dealt with. Absent until the thread is first read.
    pub last_comment: Option<u64>,
    /// The reviews that have been dealt with. They are not submitted in the order of their ids.
    pub reviews: BTreeSet<u64>,
    /// The forge's time of the pull request's last change, and when this host saw that move.
    updated_at: Option<i64>,
    changed_at: i64,
    pub read_at: i64,
    refused_at: Option<i64>,
}

impl Thread {
    /// Whether it may have comments that have not been read.
    pub fn may_have_news(&self) -> bool {
        self.updated_at.is_none() || self.read_at < self.changed_at + SETTLE_SECS
    }

    /// Whether healhost may post there.
    pub fn is_welcome(&self) -> bool {
        !self.is_skipped && !self.head.is_opted_out
    }

    pub fn back_off(&mut self, now: i64) {
        self.refused_at = Some(now);
    }

    pub fn is_backing_off(&self, now: i64) -> bool {
        self.refused_at.is_some_and(|at| now < at + BACK_OFF_SECS)
    }

    /// Records that the comment with this id, and every earlier one, has been dealt with.
    pub fn note_comment(&mut self, id: u64) {
        self.last_comment = self.last_comment.max(Some(id));
    }

    pub fn reply(&mut self, login: &str, answer: String) {
        self.replies.push((login.to_owned(), answer));
        (self.replies).drain(..self.replies.len().saturating_sub(MAX_REPLIES));
    }
}

impl RepoState {
    /// Starts the thread of a draft that has just been opened, so that every command there counts.
    pub fn open_thread(&mut self, number: u64) {
        let thread = Thread {
            last_comment: Some(0),
            changed_at: self.now,
            ..Thread::default()
        };
        self.poll.threads.entry(number).or_insert(thread);
    }

    /// Starts a thread on each pull request that is red or is healhost's own, and ends those of
    /// pull requests that have ended. `is_wanted` picks the jobs worth a word.
    pub fn note_threads(&mut self, survey: &Survey, is_wanted: impl Fn(&str) -> bool) {
        let mut threads = std::mem::take(&mut self.poll.threads);
        threads.retain(|number, thread| {
            survey.open_pulls.contains_key(number)
                || thread.head == Head::default() && thread.changed_at >= survey.began_at
        });
        for head in &survey.heads {
            let Some((number, _)) = head.pull else {
                continue;
            };
            let examined = (survey.examined.iter()).find(|it| it.head.commit == head.commit);
            let unmapped = examined.map(|it| it.unmapped.iter().filter(|job| is_wanted(job)));
            let unmapped: Option<Vec<_>> = unmapped.map(|jobs| jobs.cloned().collect());
            let is_red = self.incidents_on(head).next().is_some()
                || unmapped.as_ref().is_some_and(|jobs| !jobs.is_empty());
            let is_new = head.follows.is_some() || (is_red && !head.is_opted_out);
            if !is_new && !threads.contains_key(&number) {
                continue;
            }
            let thread = threads.entry(number).or_default();
            if unmapped.is_some() || thread.head.commit != head.commit {
                thread.unmapped = unmapped.unwrap_or_default();
            }
            thread.head = head.clone();
        }
        for (number, thread) in &mut threads {
            let is_its_head = |head: &Head| head.pull.as_ref().is_some_and(|it| it.0 == *number);
            thread.is_skipped =
                survey.open_pulls.contains_key(number) && !survey.heads.iter().any(is_its_head);
            let updated_at = survey.open_pulls.get(number).copied().flatten();
            if thread.updated_at != updated_at {
                (thread.updated_at, thread.changed_at) = (updated_at, self.now);
            }
        }
        self.poll.threads = threads;
    }

    pub fn incidents_on<'a>(&'a self, head: &'a Head) -> impl Iterator<Item = &'a Incident> {
        (self.incidents.iter()).filter(|it| it.head.commit == head.commit && it.head.pull.is_some())
    }

    /// The offers that mend the pull request `number`, on any of its commits. Oldest first.
    pub fn offers_for(&self, number: u64) -> impl DoubleEndedIterator<Item = &Offer> {
        self.offers.iter().filter(move |offer| {
            let incident = self.incident(&offer.incident);
            incident.is_some_and(|it| it.head.pull.as_ref().is_some_and(|it| it.0 == number))
        })
    }

    /// Whether what is known of it may tell of an alert, and so of a flaw that is not yet public.
    /// That holds for every later commit on such a fix's pull request too.
    pub fn is_confidential(&self, incident: &Incident) -> bool {
        let first = incident.head.follows.as_ref();
        let first = first.and_then(|id| self.incident_of(id));
        incident.is_sender_defined() || first.is_some_and(Incident::is_sender_defined)
    }

    /// The undecided offer that a command on the pull request `number` is about. It must be what
    /// healhost's comment shows, so that nobody answers a patch or doubts that they have not seen.
    pub fn offer_meant(&self, number: u64, sha256: Option<&str>) -> Result<&Offer, String> {
        let thread = self.poll.threads.get(&number);
        let shown = thread.map(|thread| &thread.shown[..]).unwrap_or_default();
        let is_shown = |offer: &Offer| shown.contains(&offer.details.heal);
        let mut offers = self.offers_for(number);
        let offer = match sha256 {
            Some(sha256) => (offers.rfind(|offer| offer.patch_sha256 == sha256))
                .ok_or("no patch for this pull request has that digest, in full")?,
            None => (offers.find(|offer| shown.len() == 1 && is_shown(offer)))
                .ok_or("say which patch, by its digest")?,
        };
        self.require_undecided(&offer.id)?;
        if !is_shown(offer) {
            return Err("this comment did not show that patch as it now stands".to_owned());
        }
        Ok(offer)
    }

    /// The incident that a retry on the pull request `number` is about. Without a digest, a failure
    /// that has no patch comes first, so that a good patch for another is not withdrawn.
    pub fn incident_meant(&self, number: u64, sha256: Option<&str>) -> Result<String, String> {
        let waiting = || self.offers_for(number).filter(|it| it.is_undecided());
        let head = self.poll.threads.get(&number).map(|thread| &thread.head);
        let red = || {
            let on_head = head.into_iter().flat_map(|head| self.incidents_on(head));
            on_head.filter(|it| !it.is_resolved && it.state != IncidentState::Lapsed)
        };
        let has_patch = |incident: &Incident| {
            // A failure on a new head waits behind the patch for the same failure on an old one.
            let mut covered = waiting().flat_map(|offer| self.covered_by(offer));
            self.offer_of(incident).is_some_and(|it| it.state.is_live())
                || (incident.is_open() && covered.any(|it| it.key == incident.key))
        };
        let unmended = red().filter(|it| sha256.is_none() && !has_patch(it));
        if let Some(incident) = unmended.min_by_key(|it| (it.is_open(), self.attempts_made(it))) {
            Ok(incident.id.clone())
        } else if sha256.is_some() || waiting().next().is_some() {
            Ok(self.offer_meant(number, sha256)?.incident.clone())
        } else {
            // What is left is a draft: this pull request itself, or the one that mends it.
            let own = head.and_then(|head| self.incident_of(head.follows.as_ref()?));
            let none = "healhost knows of no failure here that it could heal again";
            Ok(own.or_else(|| red().next()).ok_or(none)?.id.clone())
        }
    }

    /// An offer that has not yet been put forward as suggested changes, and casts no doubt.
    pub fn offer_to_suggest(&self, number: u64) -> Option<&Offer> {
        let thread = self.poll.threads.get(&number)?;
        let is_clear = |offer: &&Offer| {
            let details = &offer.details;
            offer.state == OfferState::Awaiting
                && (details.base == thread.head.commit && offer.follows.is_none())
                && (details.doubts.is_empty() && details.unverified.is_none())
                && self
                    .incident(&offer.incident)
                    .is_some_and(|it| !self.is_confidential(it))
        };
        let is_new = |offer: &&Offer| thread.suggested.as_ref().is_none_or(|it| it.0 != offer.id);
        self.offers_for(number).rfind(is_clear).filter(is_new)
    }
}
