//! What a look at the forge found, and what follows from it.

use super::{Failure, Head, Incident, IncidentState, MEMORY_SECS, OfferState, RepoState};
use crate::Outcome;
use sha2::{Digest, Sha256};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Debug, Clone, Default)]
pub struct Survey {
    /// When it began. It says nothing of a case that another process has found since.
    pub began_at: i64,
    /// Every head that may be healed, the default branch's first.
    pub heads: Vec<Head>,
    /// Those whose CI was looked at.
    pub examined: Vec<Examined>,
    pub own: Vec<OwnPull>,
    /// Each thing that was passed over and is no case, with the reason.
    pub skips: BTreeMap<String, String>,
    pub cursor: u64,
}

#[derive(Debug, Clone, Default)]
pub struct Examined {
    pub head: Head,
    /// The checks that are red, and those that are green.
    pub red: Vec<String>,
    pub green: Vec<String>,
    /// The red ones that the docket did not know.
    pub new: Vec<Failure>,
    /// The failed jobs that stand for no check.
    pub unmapped: Vec<String>,
}

/// A pull request that healhost opened.
#[derive(Debug, Clone)]
pub struct OwnPull {
    pub offer: String,
    pub head: String,
    pub fate: Fate,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Fate {
    Open,
    Closed,
    /// With the commit that it became, if the forge says.
    Merged(Option<String>),
}

impl RepoState {
    pub fn absorb(&mut self, mut survey: Survey) {
        self.memo.cursor = survey.cursor;
        survey.own.iter().for_each(|pull| self.follow(pull));
        // The survey was made before it was known that a person has pushed.
        survey.heads.retain(|head| self.is_ours(head));
        (survey.examined).retain(|examined| self.is_ours(&examined.head));

        for Examined { head, unmapped, .. } in &survey.examined {
            survey.skips.extend(unmapped.iter().map(|job| {
                let subject = format!("the job {job:?} at {}", head.commit);
                (subject, "no configured check stands for it".to_owned())
            }));
        }
        self.note_skips(survey.skips, &survey.heads);
        (survey.examined.into_iter()).for_each(|examined| self.take_in(examined, survey.began_at));
        for place in 0..self.cases.len() {
            let case = &mut self.cases[place];
            let is_it = |head: &&Head| head.commit == case.head.commit;
            match survey.heads.iter().find(is_it) {
                _ if case.state != IncidentState::Waiting || case.seen_at > survey.began_at => {}
                _ if case.needs_a_test() => self.follow_default(place, survey.heads.first()),
                Some(head) => case.head = head.clone(),
                None => {
                    let reason = "it is no longer the head of a branch that may be healed";
                    self.pass_over(place, IncidentState::Lapsed, reason.to_owned());
                }
            }
        }
        self.supersede_orphans(&survey.heads, survey.began_at);
        self.resolve_the_quiet(&survey.heads);
        self.forget(&survey.heads);
    }

    /// False for the head of a pull request of healhost's that has ended, or that a person took over.
    pub(super) fn is_ours(&self, head: &Head) -> bool {
        let offer = head.follows.as_ref().and_then(|id| self.offer(id));
        offer.is_none_or(|offer| offer.state == OfferState::Open && !offer.is_taken_over)
    }

    /// No CI will ever pass on a pull request that has ended, so its patch would wait for ever.
    fn supersede_orphans(&mut self, heads: &[Head], began_at: i64) {
        let has_ended = |case: &Incident| {
            let is_its = |head: &Head| head.branch == case.head.branch;
            case.head.pull.is_some() && case.seen_at <= began_at && !heads.iter().any(is_its)
        };
        let orphans: Vec<_> = (self.offers.iter())
            .filter(|offer| offer.state.is_live() && !offer.is_on_the_forge())
            .filter(|offer| self.case(&offer.case).is_some_and(has_ended))
            .map(|offer| offer.id.clone())
            .collect();
        for id in orphans {
            let why = "the pull request that it mends has ended, or is no longer healed";
            drop(self.advance(&id, OfferState::Superseded, why));
        }
    }

    /// A skip at a commit is remembered for as long as that is a head, examined or not.
    fn note_skips(&mut self, skips: BTreeMap<String, String>, heads: &[Head]) {
        let mut known = std::mem::take(&mut self.memo.skips);
        for (subject, reason) in &skips {
            if known.get(subject) != Some(reason) {
                self.tell("skip", None, format!("{subject} is skipped: {reason}"));
            }
        }
        known.retain(|subject, _| heads.iter().any(|head| subject.ends_with(&head.commit)));
        known.extend(skips);
        self.memo.skips = known;
    }

    fn take_in(&mut self, examined: Examined, began_at: i64) {
        let Examined {
            head, red, green, ..
        } = &examined;
        for place in 0..self.cases.len() {
            let case = &mut self.cases[place];
            if case.seen_at > began_at || case.needs_a_test() {
                continue;
            }
            let check = &case.failure.check;
            // A dispatch comes from a job that is still running, or that stands for no check.
            let has_stopped_failing = case.head.commit == head.commit
                && match case.failure.reported {
                    Some(_) => green.contains(check),
                    None => !red.contains(check),
                };
            if case.head.branch == head.branch && green.contains(check) && !case.is_resolved {
                case.is_resolved = true;
            }
            if (case.state == IncidentState::Waiting || case.is_untried()) && has_stopped_failing {
                let reason = "CI no longer has it as failed".to_owned();
                self.pass_over(place, IncidentState::Lapsed, reason);
            }
        }
        self.supersede_resolved();
        (examined.new.into_iter()).for_each(|failure| self.open_case(&examined.head, failure));
    }

    pub(super) fn open_case(&mut self, head: &Head, failure: Failure) {
        if self.knows(&head.commit, &failure.check, &failure.job_ids) {
            return;
        }
        let (repo, commit, check) = (&self.repo, &head.commit, &failure.check);
        let first = head.follows.as_ref().and_then(|id| self.case_of(id));
        let key = first.map_or_else(|| failure.key(&head.branch), |first| first.key.clone());
        let lapsed = self.place_of(commit, check).map(|at| self.cases.remove(at));
        let (starts, resume) = lapsed.map(|case| (case.starts, case.resume)).unzip();
        let case = Incident {
            id: hex::encode(&Sha256::digest(format!("{repo}\0{commit}\0{check}"))[..6]),
            head: head.clone(),
            key,
            state: IncidentState::Waiting,
            reason: String::new(),
            is_resolved: false,
            seen_at: self.now,
            starts: starts.unwrap_or_default(),
            resume: resume.flatten(),
            failure,
        };
        let detail = format!("{}: {}", case.describe(), case.failure.cause());
        let cause = case.failure.environment.clone();
        self.tell("incident", None, detail);
        self.cases.push(case);
        if let Some(cause) = cause {
            let state = IncidentState::Done(Outcome::Environment);
            self.pass_over(self.cases.len() - 1, state, format!("in CI, {cause}"));
        }
    }

    /// Drops the logs that no heal will read, and the cases that no rule looks at any more.
    fn forget(&mut self, heads: &[Head]) {
        self.shorten_past();
        let current = self.offers.iter().filter(|offer| !self.is_past(offer));
        let offered: BTreeSet<_> = current.map(|offer| offer.case.clone()).collect();
        let since = self.now - MEMORY_SECS;
        // A survey with no head is of an archived repository, and says nothing of them.
        let is_head = |commit: &String| heads.iter().any(|head| head.commit == *commit);
        (self.memo.inherited).retain(|commit| heads.is_empty() || is_head(commit));
        self.cases.retain_mut(|case| {
            let is_settled = !case.is_open();
            if is_settled && case.state != IncidentState::Done(Outcome::Error) {
                case.failure.log.clear();
            }
            let last = case.starts.last().map_or(case.seen_at, |start| start.at);
            let is_current = is_head(&case.head.commit) && !case.needs_a_test();
            !is_settled || last > since || is_current || offered.contains(&case.id)
        });
    }
}
