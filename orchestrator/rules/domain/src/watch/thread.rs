//! healhost's conversation on one pull request: its one comment, and the commands that it has read.

use super::{Head, Incident, Offer, Person, RepoState, Rules, Survey};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// GitLab moves a pull request's time of change at most once a minute, and the others count whole
/// seconds. So comments are read for this long after that time has moved.
const SETTLE_SECS: i64 = 120;
const MAX_REPLIES: usize = 3;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Thread {
    pub head: Head,
    /// The red jobs on that head that cannot run here.
    pub unmapped: Vec<String>,
    /// The forge's id of healhost's comment, and the digest of the text that it was last given.
    pub comment: Option<u64>,
    pub comment_sha256: String,
    /// The offers whose patches that text shows.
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
}

impl Thread {
    /// Whether it may have comments that have not been read.
    pub fn may_have_news(&self) -> bool {
        self.updated_at.is_none() || self.read_at < self.changed_at + SETTLE_SECS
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
    /// Starts a thread on each pull request that is red or is healhost's own, and ends those of
    /// pull requests that are no longer healed. `is_wanted` picks the jobs worth a word.
    pub fn note_threads(&mut self, survey: &Survey, is_wanted: impl Fn(&str) -> bool) {
        let mut known = std::mem::take(&mut self.poll.threads);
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
            let Some(mut thread) = known.remove(&number).or(is_new.then(Thread::default)) else {
                continue;
            };
            if unmapped.is_some() || thread.head.commit != head.commit {
                thread.unmapped = unmapped.unwrap_or_default();
            }
            let updated_at = survey.updated_at.get(&number).copied();
            if thread.updated_at != updated_at {
                (thread.updated_at, thread.changed_at) = (updated_at, self.now);
            }
            thread.head = head.clone();
            self.poll.threads.insert(number, thread);
        }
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

    /// The offer that a command on the pull request `number` is about. Without a digest, that is
    /// the one patch that healhost's comment shows.
    pub fn offer_meant(&self, number: u64, sha256: Option<&str>) -> Result<&Offer, String> {
        let mut offers = self.offers_for(number);
        let Some(sha256) = sha256 else {
            let thread = self.poll.threads.get(&number);
            return match thread.map(|thread| &thread.shown[..]) {
                Some([id]) => offers.find(|offer| offer.id == *id),
                _ => None,
            }
            .ok_or_else(|| "say which patch, by its SHA-256".to_owned());
        };
        let offer = offers.rfind(|offer| offer.patch_sha256 == sha256);
        offer.ok_or_else(|| "no patch for this pull request has that SHA-256, in full".to_owned())
    }

    /// A retry that is asked for on the pull request `number`.
    pub fn retry_on(
        &mut self,
        number: u64,
        who: &Person,
        hint: Option<&str>,
        rules: &Rules,
    ) -> Result<(), String> {
        let head = self.poll.threads.get(&number).map(|thread| &thread.head);
        let waiting = self.offers_for(number).rfind(|offer| offer.is_undecided());
        let red = head.and_then(|head| {
            let unresolved = self.incidents_on(head).filter(|it| !it.is_resolved);
            unresolved.max_by_key(|it| it.starts.last().map(|start| start.at))
        });
        let draft = head.and_then(|head| self.incident_of(head.follows.as_ref()?));
        let id = (waiting.map(|offer| &offer.incident))
            .or(red.or(draft).map(|incident| &incident.id))
            .ok_or("healhost knows of no failure here that it could heal")?;
        self.retry(&id.clone(), who, hint, rules)
    }
}
